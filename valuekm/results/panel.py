"""`Panel`: each customer's value, period by period, on their own clock."""

import math
import operator
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import date as Date
from datetime import timedelta
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from valuekm.charts.chart import as_chart
from valuekm.charts.cohorts import cohorts_spec, customers_spec, movements_spec
from valuekm.core.arrays import Bools
from valuekm.core.audit import Audit, AuditLine
from valuekm.core.errors import DataError, find_label, unknown
from valuekm.core.keywords import keyword
from valuekm.core.measures import Measure, upper_first
from valuekm.core.options import listed
from valuekm.core.periods import Period, Rhythm, day_date, day_text, parse_day_count, whole_periods
from valuekm.data.customers import customer_tables, histories
from valuekm.data.customers.assembly import load
from valuekm.data.customers.baselines import from_first_orders
from valuekm.data.customers.cells import COHORT, Cells
from valuekm.data.customers.clock import Align, Clock, Layout
from valuekm.data.customers.cohorts import (
    FirstCohort,
    cohort_table,
    outsized_first_cohort,
    second_cohort_day,
)
from valuekm.data.customers.ends import Ends
from valuekm.data.customers.matrix import load_matrix
from valuekm.data.customers.store import Grouping, MemoryStore, Store, entries, select_by_label
from valuekm.data.customers.subscription_cells import count_months, sample_cells
from valuekm.data.reader.sources import on_spark
from valuekm.data.screening import screened
from valuekm.estimators.value import Method
from valuekm.results import privacy
from valuekm.results.display import Block, Figure, Text
from valuekm.results.result import Result

if TYPE_CHECKING:
    import altair as alt

Day = str | Date | np.datetime64
Names = str | Sequence[str] | None


@dataclass(frozen=True, eq=False, repr=False)
class Panel(Result):
    """Customers' value by period. Make one with a `from_` method, and fit curves to it.

    >>> panel = Panel.from_matrix([[10, 30], [90, 45]])
    >>> panel.to_frame()["value"].tolist()
    [10.0, 30.0, 90.0, 45.0]
    """

    store: Store
    #: None for a matrix, which has no dates.
    clock: Clock | None
    lines: Audit
    #: The columns that curves can be grouped by.
    attributes: tuple[Any, ...]
    #: The name of one period, such as "month".
    period: str
    #: What starts a clock, in words.
    since: str = "the start"
    #: What is counted if the log has no amounts, such as "orders".
    counting: str = ""
    first_cohort: FirstCohort | None = None
    #: The step that its value curves take, unless they are told another.
    method: Method = "regression"
    #: How it was made from a log; None for a matrix.
    layout: Layout | None = None
    #: The sign or code of its money, if that is known.
    currency: str = ""

    @classmethod
    def from_transactions(
        cls,
        data: object,
        *,
        customer: str,
        date: str,
        value: str | None = None,
        period: str = "month",
        as_of: Day | None = None,
        keep: Names = None,
        roster: object = None,
        new_since: Day | None = None,
        origin: Day | None = None,
        until: str | None = None,
        baseline: int | None = None,
        align: Align = "customer",
        closed: Day | Sequence[Day] | bool | None = None,
        currency: str | None = None,
        rows: Mapping[Any, Any] | None = None,
        query: str | None = None,
    ) -> "Panel":
        """A panel from a log with a row per order or refund.

        Args:
            data: A table, a path, a database, or a Spark DataFrame.
            customer: The column of customer ids.
            date: The column of dates.
            value: The column of amounts, refunds being negative. Without it each row counts 1.
            period: day, week, month, quarter, year, or a count of them such as "28 days".
            as_of: The last day that the data cover fully. By default the log's last date, or the
                day before if any row has a time of day. It can be "last month end in the log".
            keep: Columns to carry as attributes, from each customer's earliest row.
            roster: A table with a row per customer in the study. Its columns become attributes.
            new_since: Leave out customers who first bought before this date, as `origin` gives one.
            origin: Start clocks on this date, or on the date in this column of the roster.
                Without it, a clock starts with the customer's first positive row. A date can be
                relative: "12 months before as_of", or "-12 months".
            until: The roster's column of each customer's last day of follow-up; empty for one who
                is still followed. On a log of events, `customer_value` is then the mean cumulative
                count.
            baseline: How many periods before the origin make period 0. By default, all that the
                log covers, up to 12. Those before a customer's first order do not count.
            align: "calendar" for calendar periods instead of each customer's anniversaries.
            closed: A day in each long stretch for which the shop was shut, or True for all of
                them. Any other such stretch is taken for a gap in the export, and refused.
            currency: Its sign or code, such as "$" or "EUR". By default, what the log says.
            rows: The values to keep in some columns, such as {"Status": "Paid"}. See `read`.
            query: One SELECT, on a database or on `data`. See `read`.

        >>> log = {"id": [1, 1], "on": ["2025-01-05", "2025-02-09"], "x": [9, 5]}
        >>> columns = {"customer": "id", "date": "on", "value": "x"}
        >>> Panel.from_transactions(log, **columns, as_of="2025-03-04").to_frame()["value"].tolist()
        [9.0, 5.0]
        """
        clocks = (period, as_of, tuple(listed(keep)), new_since, origin, baseline, align)
        layout = Layout(customer, date, None, value, *clocks, closed=closed, until=until)
        return cls._screened(data, roster, layout, currency, rows, query)

    @classmethod
    def from_subscriptions(
        cls,
        data: object,
        *,
        customer: str,
        start: str,
        end: str,
        value: str | None = None,
        period: str = "month",
        as_of: Day | None = None,
        keep: Names = None,
        roster: object = None,
        new_since: Day | None = None,
        origin: Day | None = None,
        until: str | None = None,
        baseline: int | None = None,
        align: Align = "customer",
        per: str | None = None,
        ends: Ends | None = None,
        closed: Day | Sequence[Day] | bool | None = None,
        currency: str | None = None,
        rows: Mapping[Any, Any] | None = None,
        query: str | None = None,
        trial_end: Names = None,
        grace_period: str | int | timedelta | None = None,
        subscription_id: Names = None,
    ) -> "Panel":
        """A panel from a table with a row per subscription, invoice or invoice line.

        The rows become a timeline of each customer's rate and attributes, which all analyses read.
        `as_of` is required, and `baseline` is 1 by default. Other arguments are as in
        `from_transactions`.

        Args:
            start: The column of first days.
            end: The column of first days without. An empty end, or 0, still runs.
            value: The column of amounts: MRR, unless `per` says otherwise. Rows worth 0 are free.
            per: What an amount pays for: "month", "year" and so on; a column of such intervals; or
                "service_period", for its own start to end, as on invoices and prorated lines.
            ends: "inclusive" if an end is the last day paid for, or "exclusive". By default ends
                are inclusive where the next start is a day later.
            keep: Columns to carry as attributes. The bridge follows them through time. Other
                analyses read the subscription that is paid for as the clock starts.
            trial_end: The column of days before which there is no revenue. [] says there is none.
            grace_period: A gap of up to this long, such as "14 days", is not churn.
            subscription_id: The column, or columns, that versions of one subscription share. Each
                version replaces the one before. [] says that all rows add up.

        >>> plans = {"id": [1], "from": ["2025-01-01"], "to": ["2025-03-01"], "mrr": [30]}
        >>> columns = {"customer": "id", "start": "from", "end": "to", "value": "mrr"}
        >>> panel = Panel.from_subscriptions(plans, **columns, as_of="2025-03-31")
        >>> panel.to_frame()["value"].tolist()
        [30.0, 30.0, 0.0]
        """
        if as_of is None:
            raise DataError(
                f"Subscriptions need {keyword('as_of')}, the date of the export: their own dates "
                "cannot tell it, since contracts end in the future.",
                {"as_of": ()},
            )
        if end is None:
            raise DataError(
                f"Subscriptions need {keyword('end')}, the column of end dates. It may be empty."
            )
        if per is not None and value is None:
            raise DataError(f"{keyword('per')} describes amounts. Give {keyword('value')} too.")
        clocks = (period, as_of, tuple(listed(keep)), new_since, origin, baseline, align)
        trial_columns, id_columns = map(_list_columns, (trial_end, subscription_id))
        if len(trial_columns or ()) > 1:
            raise DataError(f"{keyword('trial_end', trial_end)} must name one column, or none.")
        billing = (trial_columns, id_columns, parse_day_count("grace_period", grace_period or 0))
        layout = Layout(customer, start, end, value, *clocks, per, ends, closed, until, *billing)
        return cls._screened(data, roster, layout, currency, rows, query)

    @classmethod
    def _screened(
        cls, data: object, roster: object, layout: Layout, currency: str | None, *choice: Any
    ) -> "Panel":
        if isinstance(data, NettedLog):
            return data.panel_for(layout)
        if layout.until is not None and roster is None:
            raise DataError(
                f"{keyword('until')} is a column of the {keyword('roster')}. Give one, with a row "
                "for each customer, those with no rows in the log included.",
                {"roster": ()},
            )
        log, lines, found = screened(data, layout, *choice)
        panel = cls._from_log(log, roster, layout)
        panel = replace(panel, lines=panel.lines + lines, currency=str(currency or found))
        if panel.clock is None or panel.origin:
            return panel
        return panel._with_first_cohort(outsized_first_cohort(*panel._entries, panel.clock.period))

    @classmethod
    def from_matrix(
        cls, values: Any, roster: object = None, *, period: str | None = None
    ) -> "Panel":
        """A panel from a row per customer and a column per period, from 0. NaN is not yet observed.

        A dataframe's index gives the ids. `roster` has a row of attributes for each row.
        `period` says what a column is, such as "month", for labels.

        >>> Panel.from_matrix([[10, 8, 6], [20, 0, None]]).to_frame()["value"].tolist()
        [10.0, 8.0, 6.0, 20.0, 0.0]
        """
        cells, lines = load_matrix(values, roster)
        name = "period" if period is None else Period.parse(period).name
        return cls(MemoryStore(cells), None, lines, _with_cohort(cells.attributes.columns), name)

    @classmethod
    def _from_log(cls, data: object, roster: object, layout: Layout) -> "Panel":
        store: Store
        if on_spark(data):
            from valuekm.data.customers.spark import load_spark  # an optional extra

            store, clock, lines, columns = load_spark(data, roster, layout)
        else:
            cells, clock, lines = load(data, roster, layout)
            store, columns = MemoryStore(cells), list(cells.attributes.columns)
        if clock.first:
            store, rebased = from_first_orders(store, clock, orders=layout.end is None)
            lines += rebased
            if roster is None:
                detail = "Without one, customers who have no row in the log are not counted at all."
                lines += (AuditLine("roster rows read", 0, detail),)
            since = "the origin"
        else:
            since = "first purchase" if layout.end is None else "first subscribing"
        method: Method
        if layout.end is not None:
            rows, method = "subscriptions", "regression"
        else:
            rows, method = ("orders", "seasonal") if layout.until is None else ("events", "mean")
        counting = rows if layout.value is None else ""
        panel = cls(store, clock, lines, _with_cohort(columns), clock.period.name, since, counting)
        return replace(panel, method=method, layout=layout)

    @property
    def as_of(self) -> Date | None:
        """The last day that the data cover."""
        return day_date(self.clock.as_of) if self.clock else None

    @property
    def origin(self) -> bool:
        """Whether clocks start at an origin, with period 0 the baseline before it."""
        return bool(self.clock and self.clock.first)

    @property
    def existing_until(self) -> str | None:
        """If the first cohort is outsized, the `new_since` date that leaves it out."""
        return day_text(self.first_cohort.until) if self.first_cohort else None

    @cached_property
    def size(self) -> int:
        """How many customers have a finished period."""
        return int(self.store.reduce(lambda cells: (cells.last >= 0).sum(), operator.add))

    @cached_property
    def periods(self) -> int:
        """How many periods the longest history has, period 0 included."""
        return 1 + self.store.reduce(lambda cells: int(cells.last.max(initial=-1)), max)

    def collect(self) -> "Panel":
        """A panel on Spark, brought into memory: each customer's cells, and none of the log's rows.

        Any other panel is there already.
        """
        return replace(self, store=self.store.collected())

    def to_frame(self) -> pd.DataFrame:
        """`customer`, `period` and `value` for every observed period, zeros included."""
        return customer_tables.dense(self.store.cells("to_frame"))

    def customers(self, horizon: int | None = None) -> pd.DataFrame:
        """A row per customer: `customer`, `last_period`, `baseline`, `value` and the attributes.

        `value` is the total over the `horizon` periods that an area would sum, and NaN for one who
        has not finished them. With no horizon it is the total so far.
        """
        if horizon is not None:
            horizon = whole_periods("horizon", horizon)
        cells = self.store.cells("customers")
        return customer_tables.totals(cells, self.attributes, int(self.origin), horizon)

    def contributions(self, period: int) -> pd.DataFrame:
        """The customers with value in a period, largest first, and each one's share of it."""
        period = whole_periods("period", period, least=0)
        cells = self.store.cells("contributions")
        return customer_tables.contributions(cells, self.attributes, period)

    def lapses(self, after: int = 2) -> pd.DataFrame:
        """The classical inactivity rule, as `customer`, `time`, `event` and the attributes.

        The event falls at the first period of the first run of `after` periods without positive
        value, whatever comes later. The table is ready for `kaplan_meier`.
        """
        after = whole_periods("after", after)
        frame = customer_tables.lapses(self.store.cells("lapses"), self.attributes, after)
        rule = f"Kaplan-Meier, lost after {self.measure().span(after)} idle"
        measure = replace(self.measure(rule, "Share of customers not yet lost"), steps=True)
        frame.attrs = {"unit": self.period}
        frame.attrs["measure"] = measure
        return frame

    def cohorts(self) -> pd.DataFrame:
        """The cohort triangle as observed, a row per cohort and period.

        `customers` were observed, `active` had value, and `retention` is their `value` over their
        own period 0, counting under an origin only those who had one. `complete` is False where
        only a cohort's earlier joiners have got so far.
        """
        return cohort_table(self.sampled().store, self.grouping([COHORT]), self.origin)

    def movements(self) -> pd.DataFrame:
        """How value changed in each period, among the `customers` observed in it.

        `before` + `grown` + `shrunk` + `lost` + `returned` + `new` = `after`; losses are negative.
        Value is `new` if its customer had none before, as can happen under an origin.
        """
        periods = self.periods
        store = self.sampled().store
        table = store.reduce(lambda cells: histories.movements(cells, periods), operator.add)
        frame = pd.DataFrame(table, columns=list(histories.MOVEMENTS)).astype({"customers": int})
        return frame.rename_axis("period").reset_index().iloc[1:].reset_index(drop=True)

    def select(self, labels: Mapping[str, Any]) -> "Panel":
        """The customers with given attributes, as in `select({"country": ["France", "Spain"]})`.

        Their clocks and `as_of` stay those of the whole log.
        """
        if not isinstance(labels, Mapping):
            raise DataError('`select` takes a dict, such as {"country": ["France", "Spain"]}.')
        panel = self
        for name, wanted in labels.items():
            grouping = panel.grouping([name])
            places = [find_label(name, label, grouping.labels) for label in listed(wanted)]
            select = partial(select_by_label, grouping, places, panel.attribute(name))
            panel = panel._with_selection(select, f'Chosen by "{name}"')
            if not panel.size:
                raise DataError(f'Nobody with a finished period has that "{name}". Choose another.')
        first = self.first_cohort
        if first is None:
            return panel
        days, counts = panel._entries
        early = int(counts[days < first.until].sum())
        mixed = first._replace(line=replace(first.line, count=early))
        return panel._with_first_cohort(mixed if 0 < early < counts.sum() else None)

    def existing_and_new(self) -> "tuple[Panel | None, Panel]":
        """An outsized first cohort, if there is one, and the customers who came after it."""
        if self.first_cohort is None:
            return None, self
        until, whole = self.first_cohort.until, self._with_first_cohort(None)
        existing = whole.only(lambda cells: cells.start < until, "The first cohort")
        new = whole.only(lambda cells: cells.start >= until, "Those after the first cohort")
        return (existing, new) if new.size else (None, self)

    @property
    def parts_safely(self) -> bool:
        """Whether it has both existing and new customers, and enough of each for a report."""
        existing, new = self.existing_and_new()
        return existing is not None and not privacy.tiny(existing.size, new.size)

    def active_at_start(self) -> "Panel":
        """The customers with value in period 0: under an origin, those who can be retained."""
        chosen = self.only(lambda cells: cells.baseline > 0, "Those with value in period 0")
        if not chosen.size:
            raise DataError(
                "Nobody has a positive value in period 0, so there is nothing to retain. Choose "
                f"a later {keyword('origin')}, or a longer {keyword('baseline')}."
            )
        return chosen

    def chart(self, customers: Sequence[Any] | None = None, after: int = 2) -> "alt.LayerChart":
        """Single customers' value over time, with the inactivity rule's reading of each.

        By default it shows the four who have been worth the most.
        """
        cells = self.store.cells("chart")
        after = whole_periods("after", after)
        frame = customer_tables.readings(cells, customers, after)
        return as_chart(customers_spec(frame, self.measure(), after=after))

    def cohorts_figure(self) -> Figure:
        """The cohort triangle, as a block for `show`."""
        return Figure(lambda: cohorts_spec(self.cohorts(), self.measure()))

    def movements_figure(self) -> Figure:
        """Value lost and come back, as a block for `show`."""
        return Figure(lambda: movements_spec(self.movements(), self.measure()))

    @property
    def caution(self) -> str:
        """What a reader must know before any curve from this panel."""
        return str(self.first_cohort.line) if self.first_cohort else ""

    @property
    def headline(self) -> str:
        """The panel in a sentence."""
        until = f", up to {self.as_of}" if self.clock else ""
        longest = self.measure().span(self.periods - self.origin)
        members = f"{self.size:,} {self.measure().members}"
        return f"{members}, followed for up to {longest} since {self.since}{until}."

    def blocks(self) -> list[Block]:
        return [Text(self.headline, tone="headline"), *self.notes(), self.cohorts_figure()]

    # For the analyses.

    def measure(
        self, name: str = "Panel", quantity: str = "{value}", share: bool = True
    ) -> Measure:
        """The axes of a curve from this panel. A count must not pass for {value} or {revenue}."""
        name = name.format(revenue=self.counting.removesuffix("s") or "revenue")
        words = {word: self.counting or word for word in ("value", "revenue")}
        member = "subject" if self.counts_events else "customer"
        quantity = quantity.format(**words, customer=member).capitalize()
        clock = f"{upper_first(self.period)}s since {self.since}"
        currency = "" if self.counting else self.currency
        return Measure(
            name, quantity, clock, self.period, share, False, f"{member}s", currency=currency
        )

    @property
    def recurring(self) -> bool:
        """Whether it was made from subscriptions."""
        return self.layout is not None and self.layout.end is not None

    def sampled(self) -> "Panel":
        """Return the panel with subscriptions' rates read on one day of each period.

        That is what retention compares. The stored value of a quarter or year adds up its months.
        """
        if self.clock is None or not self.recurring or count_months(self.clock) == 1:
            return self
        return replace(self, store=self.store.changed(partial(sample_cells, clock=self.clock)))

    @property
    def caveat(self) -> str:
        """A clause that every finding must carry, if the export seems to lack some rows."""
        if any(line.kind == "absent" for line in self.lines):
            return "no subscription has ended, so cancelled rows seem to be missing"
        return ""

    @property
    def own_ends(self) -> bool:
        """Whether each customer's follow-up has an end of its own."""
        return self.layout is not None and self.layout.until is not None

    @property
    def counts_events(self) -> bool:
        """Whether it is a log of recurrent events: with such ends, and no amounts."""
        return self.own_ends and bool(self.counting) and not self.recurring

    @property
    def calendar_lines(self) -> Audit:
        """The audit without what is about customers' own periods, which calendar time ignores."""
        return tuple(line for line in self.lines if not line.of_own_periods)

    def grouping(self, by: Sequence[Any]) -> Grouping:
        """Group the customers by some attributes."""
        return self.store.grouping([self.attribute(name) for name in by])

    @property
    def shared_until(self) -> float:
        """The last period that more than one cohort has reached."""
        if self.clock is None or self.origin:
            return math.inf
        day = second_cohort_day(*self._entries, self.clock.period)
        return 0 if day is None else max(int(self.clock.last(day)), 0)

    @property
    def rhythm(self) -> Rhythm | None:
        """How its periods lie on the calendar; None unless all are followed to the same day."""
        return self.clock.rhythm(*self._entries) if self.clock and not self.own_ends else None

    @cached_property
    def _entries(self) -> tuple[Any, Any]:
        days, counts = entries(self.store)
        return days, counts[:, 0]

    def _with_first_cohort(self, first: FirstCohort | None) -> "Panel":
        if first is None and self.first_cohort is None:
            return self
        lines = self.lines[1:] if self.first_cohort else self.lines
        return replace(self, first_cohort=first, lines=(first.line, *lines) if first else lines)

    def only(self, wanted: Callable[[Cells], Bools], why: str) -> "Panel":
        """Some of the customers, with a line in the audit to say which."""
        return self._with_selection(lambda cells: cells.only(wanted(cells)), why)

    def _with_selection(self, select: Callable[[Cells], Cells], why: str) -> "Panel":
        chosen = replace(self, store=self.store.changed(select))
        detail = f"{why}, from {self.size:,}. The lines above count them all."
        line = AuditLine("customers selected", chosen.size, detail)
        return replace(chosen, lines=(*self.lines, line))

    def alone(self) -> "Panel":
        """Customers selected from a log, with an audit that counts nobody else."""
        own = [self.first_cohort.line] if self.first_cohort else []
        return replace(self, lines=privacy.own_lines(self.lines, self.size, own))

    def attribute(self, name: Any) -> Any:
        """An attribute's name as the panel spells it."""
        try:
            return self.attributes[find_label("attribute", name, self.attributes)]
        except DataError:
            raise DataError(
                f"{unknown('attribute', name, self.attributes)} To group by a column of the log, "
                f"build the panel with {keyword('keep', [name])}."
            ) from None


@dataclass(frozen=True, eq=False)
class NettedLog:
    """Stands in for a Spark log in a process that has no session, such as a report's."""

    panel: Panel

    def panel_for(self, layout: Layout) -> Panel:
        if layout != self.panel.layout:
            raise DataError(
                "A Spark log is read once, with the report's options, and this template asks for "
                "it with others. Build the Panel yourself, and give the report that."
            )
        return self.panel


def _list_columns(names: Names) -> tuple[str, ...] | None:
    """Return an option's columns as a tuple. On a command line, "" stands for none."""
    return None if names is None else tuple(name for name in listed(names) if name != "")


def _with_cohort(columns: Iterable[Any]) -> tuple[Any, ...]:
    return tuple(dict.fromkeys([COHORT, *columns]))
