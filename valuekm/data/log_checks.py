"""Checks that the rows of a log of orders or subscriptions can be counted together.

Only the user knows which rows are meant. Naming a column in `rows` or `query` settles it.
"""

import re
from collections.abc import Callable, Collection, Iterator, Sequence
from functools import cache, partial
from typing import Any

import numpy as np

from valuekm.core.arrays import Bools
from valuekm.core.audit import Audit, AuditLine
from valuekm.core.errors import DataError, quoted
from valuekm.core.groups import MISSING
from valuekm.core.keywords import keyword
from valuekm.data import label_rules as rules
from valuekm.data.customers.clock import Layout
from valuekm.data.customers.ends import read_ends
from valuekm.data.customers.subscription_columns import list_trial_columns
from valuekm.data.label_rules import Conflict, LabelColumn, Rule
from valuekm.data.reader.sql import quote_identifier
from valuekm.data.reader.tables import Table
from valuekm.data.subjects.events import normalize_name

_ORDER_RULES = (rules.UNPAID_ORDER, rules.POSITIVE_REFUND, rules.EXPENSE, rules.COST, rules.DEBIT)
_SUBSCRIPTION_RULES = (rules.UNPAID_INVOICE, rules.NEVER_PAID, rules.TRIAL, rules.STOPPED)
#: Names of a column that may date the end of a stopped subscription, the likeliest first.
_STOP_DATE_NAMES = (
    r"(.* )?(ended|expire[sd]|paused?|suspended|churn(ed)?) (at|on|date)\b.*",
    r"(.* )?(cancell?ed|cancell?ation|cancel) (at|on|date)\b(?! period).*",
    r"(.* )?current (period|term) start.*",
)
#: An end outside this range is a placeholder for "none".
_FIRST_END, _LAST_END = np.datetime64("1970-01-02"), np.datetime64("2098-12-31")


def list_label_columns(names: Sequence[Any], layout: Layout) -> list[Any]:
    """List the columns, other than that of currencies, whose labels `check_log` reads."""
    applied = _ORDER_RULES if layout.end is None else _SUBSCRIPTION_RULES
    return list(dict.fromkeys(name for rule in applied for name in rule.list_columns(names)))


def list_date_columns(names: Sequence[Any], layout: Layout) -> list[Any]:
    """List the columns in which `check_log` looks for empty dates."""
    return [] if layout.end is None else [layout.end, *_list_trial_ends(names, layout)]


def check_log(
    table: Table, layout: Layout, currency_column: Any, unsettled: Collection[Any]
) -> list[Conflict]:
    """Refuse rows whose labels in the `unsettled` columns say that they may not belong.

    Return the stopped subscriptions with no end that the user has chosen to count.
    """
    checker = _LogChecker(table, layout, unsettled)
    conflicts = list(checker.find_excluded_rows(currency_column))
    stopped = list(checker.find_stopped_rows())
    if refused := [conflict for conflict in stopped if conflict.column in unsettled]:
        raise _build_stopped_error(table, layout, refused, conflicts)
    rules.check_no_conflicts(table, conflicts)
    return stopped


def describe_stopped_rows(stopped: Sequence[Conflict], row_counts: Any = 1) -> Audit:
    """Return a caution for each of `stopped`. Each table row stands for `row_counts` rows."""
    return tuple(
        AuditLine(
            "stopped subscriptions with no end",
            int(np.sum(conflict.mask * row_counts)),
            f'Their "{conflict.column}" is {quoted(conflict.suspects)}, and they count as revenue. '
            "If they no longer pay, give them an end date.",
            notable=True,
        )
        for conflict in stopped
    )


class _LogChecker:
    """Applies the rules to one table, reading each column at most once."""

    def __init__(self, table: Table, layout: Layout, unsettled: Collection[Any]) -> None:
        self.table, self.layout, self.unsettled = table, layout, unsettled
        self.get_column = cache(partial(LabelColumn, table))
        self.get_amounts = cache(
            lambda: np.ones(len(table)) if layout.value is None else table.numbers(layout.value)
        )

    def find_excluded_rows(self, currency_column: Any) -> Iterator[Conflict]:
        if currency_column in self.unsettled:
            yield from self._apply_rule(rules.CURRENCY, self._filter_nonzero, [currency_column])
        if self.layout.end is not None:
            # The credit lines of a void invoice are as void as its charges.
            yield from self._apply_rule(rules.UNPAID_INVOICE, self._filter_nonzero)
            yield from self._apply_rule(rules.NEVER_PAID, self._filter_nonzero)
            trial_ends = _list_trial_ends(self.table.names, self.layout)
            problem = f"{rules.TRIAL.problem} unless {keyword('trial_end')} dates its end"
            trial_rule = rules.TRIAL._replace(problem=problem)
            yield from self._apply_rule(trial_rule, partial(self._filter_undated, trial_ends))
            return
        # A refund that is entered as a negative amount is right as it is.
        yield from self._apply_rule(rules.UNPAID_ORDER, self._filter_positive)
        yield from self._apply_rule(rules.POSITIVE_REFUND, self._filter_positive)
        yield from self._apply_rule(rules.EXPENSE, self._filter_nonzero)
        for name in rules.COST.list_columns(self.unsettled):
            yield from self._apply_rule(
                rules.COST, partial(self._filter_never_positive, name), [name]
            )
        for name in rules.DEBIT.list_columns(self.unsettled):
            yield from self._find_ledger_side(name)

    def find_stopped_rows(self) -> Iterator[Conflict]:
        if self.layout.end is not None:
            names = rules.STOPPED.list_columns(self.table.names)
            filter_rows = partial(self._filter_undated, [self.layout.end])
            yield from self._apply_rule(rules.STOPPED, filter_rows, names)

    def _find_ledger_side(self, name: Any) -> Iterator[Conflict]:
        """Yield the side of a credit and debit column that holds no sales, unless it is refunds."""
        debit, credit = (
            self.get_column(name).find_conflict(rule, self._filter_nonzero)
            for rule in (rules.DEBIT, rules.CREDIT)
        )
        if debit is None or credit is None:
            return
        outgoing = debit if self._filter_positive(credit.mask).any() else credit
        # A second column of kinds tells refunds from expenses, and has rules of its own.
        has_kinds = any(other != name for other in rules.EXPENSE.list_columns(self.table.names))
        if self._filter_positive(outgoing.mask).any() or not has_kinds:
            yield outgoing

    def _apply_rule(
        self, rule: Rule, filter_rows: Callable[[Bools], Bools], names: Sequence[Any] | None = None
    ) -> Iterator[Conflict]:
        for name in rule.list_columns(self.unsettled) if names is None else names:
            if conflict := self.get_column(name).find_conflict(rule, filter_rows):
                yield conflict

    def _filter_positive(self, mask: Bools) -> Bools:
        return np.asarray(mask & (self.get_amounts() > 0))

    def _filter_nonzero(self, mask: Bools) -> Bools:
        return np.asarray(mask & (np.abs(self.get_amounts()) > 0))

    def _filter_never_positive(self, name: Any, mask: Bools) -> Bools:
        codes = self.get_column(name).codes
        return self._filter_nonzero(mask) & ~np.isin(codes, codes[self._filter_positive(mask)])

    def _filter_undated(self, names: Sequence[Any], mask: Bools) -> Bools:
        """Narrow `mask` to the rows with a positive amount and no date in any of `names`."""
        mask = self._filter_positive(mask)
        for name in names:
            if mask.any():
                mask[mask] = ~_has_date(self.table.take(mask), name, self.layout)
        return mask


def _list_trial_ends(names: Sequence[Any], layout: Layout) -> list[Any]:
    """List the columns of trial ends. The reader refuses one that `trial_end` does not name."""
    return list_trial_columns(names) if layout.trial_end is None else list(layout.trial_end)


def _has_date(table: Table, name: Any, layout: Layout) -> Bools:
    try:
        days = read_ends(table, name).astype("datetime64[D]")
    except DataError:
        # The reader refuses these cells, with a better message, if an option names their column.
        return np.asarray(table.values(name).notna() & (name in layout.columns))
    return np.asarray((days >= _FIRST_END) & (days <= _LAST_END))


def _build_stopped_error(
    table: Table, layout: Layout, stopped: Sequence[Conflict], excluded: Sequence[Conflict]
) -> DataError:
    """Return the error for stopped subscriptions with no end. Its fixes settle `excluded` too."""
    # Leaving the stopped rows out is no fix: it would hide their churn.
    rows = rules.suggest_rows([*excluded, *(each._replace(suspects=[]) for each in stopped)])
    query = _suggest_end_query(table, layout, stopped, rules.suggest_rows(excluded))
    problems = [
        f'Column "{each.column}" holds {quoted(each.suspects, 8)} in rows with no date in '
        f'"{table.find(layout.end)}", so {each.rule.problem}.'
        for each in stopped
    ]
    example = f", as in {keyword('query', query)}" if query else ""
    message = (
        f"{' '.join([*problems, rules.describe_conflicts(excluded)]).strip()} Give the stopped "
        f"subscriptions the date on which they stopped paying{example}. Leaving them out would "
        f"hide their churn. If they do still pay, list them, as in {keyword('rows', rows)}."
    )
    options: dict[str, list[Any]] = {"query": [query]} if query else {}
    row_numbers = rules.list_row_numbers(table, [*stopped, *excluded])
    return DataError(message, options | {"rows": [rows]}, row_numbers)


def _suggest_end_query(
    table: Table, layout: Layout, stopped: Sequence[Conflict], kept: dict[Any, list[Any]]
) -> str | None:
    """Return a query that dates the `stopped` rows from other columns; None if those cannot."""
    end = table.find(layout.end)
    rows = table.take(np.any([each.mask for each in stopped], axis=0))
    if rows.values(end).notna().any():  # `coalesce` does not replace a placeholder
        return None
    sources, is_dated = [], np.zeros(len(rows), bool)
    for pattern in _STOP_DATE_NAMES:
        for name in (name for name in table.names if re.fullmatch(pattern, normalize_name(name))):
            if ((has_date := _has_date(rows, name, layout)) & ~is_dated).any():
                sources.append(quote_identifier(name))
                is_dated |= has_date
    if not is_dated.all():
        return None
    is_stopped = " or ".join(_format_condition(each.column, each.suspects) for each in stopped)
    stop_date = sources[0] if len(sources) == 1 else f"coalesce({', '.join(sources)})"
    filled = f"coalesce({quote_identifier(end)}, case when {is_stopped} then {stop_date} end)"
    where = " and ".join(_format_condition(name, labels) for name, labels in kept.items())
    query = f"select * replace ({filled} as {quote_identifier(end)}) from data"
    return f"{query} where {where}" if where else query


def _format_condition(name: Any, labels: Sequence[Any]) -> str:
    """Return SQL that matches `labels` in the column `name`, in any case, as `rows` does."""
    texts = ["" if label == MISSING else str(label).strip().lower() for label in labels]
    literals = ", ".join("'" + text.replace("'", "''") + "'" for text in texts)
    column = f"lower({quote_identifier(name)}::text)"
    return f"coalesce({column}, '') in ({literals})" if "" in texts else f"{column} in ({literals})"
