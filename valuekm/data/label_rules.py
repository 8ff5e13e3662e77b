"""Rules for labels that show that some rows do not belong, and the error that names them.

A column's name selects the rules to apply. Its labels, and the amounts beside them, decide.
"""

import re
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from valuekm.core.arrays import Bools
from valuekm.core.errors import DataError, quoted, spelling
from valuekm.core.groups import MISSING
from valuekm.core.keywords import keyword
from valuekm.data.reader.tables import Table
from valuekm.data.reader.text import MISSING_WORDS
from valuekm.data.subjects.events import normalize_name


class Rule(NamedTuple):
    """Patterns for a column's name and its suspect labels, both as lower-case words."""

    name_pattern: str
    #: None if every label but the most frequent one is suspect.
    label_pattern: str | None
    problem: str

    def list_columns(self, names: Iterable[Any]) -> list[Any]:
        return [name for name in names if re.fullmatch(self.name_pattern, normalize_name(name))]


_TYPE_NAME = "((transaction|record|entry|document|ledger) ?)?(type|kind)|reporting category"
_LEDGER_NAME = f"{_TYPE_NAME}|((transaction|entry|ledger) )?category"
_SUBSCRIPTION_STATUS_NAME = (
    "((subscriptions?|sub|billing|contract|policy|plan|membership|account|customer) ?)?"
    "(status|state)"
)
_NO_REFUNDS = "those include outgoing payments, which are neither sales nor refunds"

CURRENCY = Rule(
    "(.* )?(currency|ccy|waehrung|devise|moneda)( (code|iso|iso code|id|name|symbol))?"
    "|(currency|ccy)code",
    None,
    "currencies do not add",
)
ENDPOINT = Rule("paramcd|param", None, "each endpoint needs its own curve")
UNPAID_ORDER = Rule(
    "((financial|payment|order|charge|invoice|transaction|post) ?)?(status|state)",
    r"(?!(not?|non) (?!paid))(.* )?(fail|declin|cancel|void|refund(ed|s)?\b|return(ed)?\b|"
    "revers|reject|denied|pending|unpaid|not paid|expired|draft|abandon|charge ?back|disput|"
    "uncollect|on hold|incomplete|error|block|fraud|trash).*",
    "not all of those were paid for",
)
UNPAID_INVOICE = UNPAID_ORDER._replace(
    name_pattern="(financial|payment|charge|invoices?|transaction) ?(status|state)"
)
POSITIVE_REFUND = Rule(
    _TYPE_NAME,
    "(payment |partial )?refund|return|credit (note|memo)|fee|charge ?back|void",
    "not all of those are sales, though their amounts are positive",
)
EXPENSE = Rule(
    _LEDGER_NAME,
    "(.* )?(expenses?|expenditures?|payouts?|withdrawals?|disbursements?|payroll|balance transfer)"
    "|(host|(payment )?processor|stripe|paypal) fee.*|(vendor|supplier|bill) payment",
    _NO_REFUNDS,
)
#: These may also be charged to a customer, so they are suspect only if never positive.
COST = Rule(_LEDGER_NAME, "(.* )?(fees?|costs?|tax|transfer|salary|salaries|rent)", _NO_REFUNDS)
DEBIT = Rule(
    f"{_TYPE_NAME}|direction|credit (or )?debit|debit (or )?credit|dr cr|cr dr",
    "debit|dr",
    "a ledger's two sides may hold expenses and payments as well as sales and refunds",
)
CREDIT = DEBIT._replace(label_pattern="credit|cr")
NEVER_PAID = Rule(
    _SUBSCRIPTION_STATUS_NAME,
    "incomplete.*|draft|pending|void(ed)?|uncollect[ai]ble|written off|failed|not paid|refunded",
    "not all of those were paid for",
)
TRIAL = Rule(
    _SUBSCRIPTION_STATUS_NAME,
    "(in |on |free )?trial(l?ing)?",
    "a trial would count as revenue",
)
STOPPED = Rule(
    _SUBSCRIPTION_STATUS_NAME,
    "(wc )?(unpaid|paused|on hold|suspended|frozen|cancell?ed|expired|ended|terminated|churned"
    "|inactive|lapsed|deleted|closed|deactivated|stopped)",
    "they would count as revenue indefinitely",
)


class Conflict(NamedTuple):
    """The labels of one column that break a rule."""

    column: Any
    rule: Rule
    #: One label for each spelling in the column, the most frequent first.
    labels: list[Any]
    suspects: list[Any]
    has_blanks: bool
    #: The rows that break the rule.
    mask: Bools


class LabelColumn:
    """A column's labels, factorized once for all the rules that apply to it."""

    def __init__(self, table: Table, name: Any) -> None:
        codes, distinct = pd.factorize(table.values(name))
        # `rows` ignores case, so labels that differ only in case are one label here too.
        merged, _ = pd.factorize(np.array([spelling(label) for label in distinct], object))
        if merged.max(initial=-1) + 1 < len(distinct):
            codes = np.append(merged, -1).take(codes)
        self.name, self.codes = name, codes
        self.labels = distinct.take(np.unique(merged, return_index=True)[1]).tolist()

    def find_conflict(
        self, rule: Rule, filter_rows: Callable[[Bools], Bools] = lambda mask: mask
    ) -> Conflict | None:
        """Apply `rule`. `filter_rows` narrows a mask of rows to those whose label matters."""
        is_suspect = np.array([_is_suspect(rule, label) for label in self.labels] + [False])
        if is_suspect.sum() <= (rule.label_pattern is None):
            return None
        mask = filter_rows(is_suspect.take(self.codes))
        if not mask.any():
            return None
        counts = np.bincount(self.codes + 1, minlength=len(is_suspect))
        order = np.argsort(-counts[1:], kind="stable")
        is_present = np.bincount(self.codes[mask], minlength=len(self.labels)) > 0
        suspects = order[is_present[order]][int(rule.label_pattern is None) :]
        if not suspects.size:
            return None
        labels, suspect_labels = ([self.labels[i] for i in each] for each in (order, suspects))
        mask = mask & np.isin(self.codes, suspects)
        return Conflict(self.name, rule, labels, suspect_labels, bool(counts[0]), mask)


def _is_suspect(rule: Rule, label: Any) -> bool:
    if rule.label_pattern is None:
        return str(label).strip().casefold() not in MISSING_WORDS
    return bool(re.fullmatch(rule.label_pattern, normalize_name(label)))


def suggest_rows(conflicts: Sequence[Conflict]) -> dict[Any, list[Any]]:
    """Return the value of `rows` that leaves out every suspect label, unless no other is left."""
    kept: dict[Any, list[Any]] = {}
    for conflict in conflicts:
        labels = kept.get(conflict.column, conflict.labels + [MISSING] * conflict.has_blanks)
        kept[conflict.column] = [x for x in labels if x not in conflict.suspects] or labels
    return kept


def describe_conflicts(conflicts: Sequence[Conflict]) -> str:
    """Return a sentence for each column of `conflicts`."""
    sentences = []
    for column, labels in {each.column: each.labels for each in conflicts}.items():
        problems = dict.fromkeys(each.rule.problem for each in conflicts if each.column == column)
        sentences.append(f'Column "{column}" holds {quoted(labels, 8)}, and {"; ".join(problems)}.')
    return " ".join(sentences)


def list_row_numbers(table: Table, conflicts: Sequence[Conflict]) -> list[Any]:
    return table.row_numbers(np.flatnonzero(np.any([each.mask for each in conflicts], axis=0)))


def check_no_conflicts(table: Table, conflicts: Sequence[Conflict]) -> None:
    """Refuse all `conflicts` at once, so that one value of `rows` settles them."""
    if not conflicts:
        return
    rows = suggest_rows(conflicts)
    beside = ", beside any already chosen" if len(table.unsettled) < len(table.names) else ""
    raise DataError(
        f"{describe_conflicts(conflicts)} Say which rows count, as in {keyword('rows', rows)}"
        f"{beside}. Listing every value says that they belong together.",
        {"rows": [rows]},
        list_row_numbers(table, conflicts),
    )
