"""The account of a log: where every row, and its money, went."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from operator import add

from valuekm.core.arrays import Floats
from valuekm.core.audit import Audit, AuditLine
from valuekm.core.errors import DataError
from valuekm.core.keywords import keyword
from valuekm.core.periods import Period, day_text
from valuekm.data.customers.clock import Clock, Layout
from valuekm.data.customers.netting import CUSTOMERS, MONEY, ROWS, Fate
from valuekm.data.customers.roster import Listing
from valuekm.data.customers.subscription_profiles import TimelineCounts

#: At a churn of only 1% a month, so many months pass without a cancellation once in 400 logs.
_MIN_MONTHS_WITHOUT_CHURN = 600
_NO_VALUE = "They count as 0. That is right if an order's total stands on another of its rows."
_NEVER_JUDGED = (
    "A subscription counts only if it is running on the day on which a period is measured. These "
    "ended before any such day, as trials do, or began after the last, or were replaced."
)
# fate: (the reason, what it means, whether it is a fault in the data that readers should see)
_REASONS = {
    Fate.NO_CUSTOMER: (
        "no customer",
        "Without a customer id, they belong to no one's history.",
        True,
    ),
    Fate.NO_DATE: ("no date", "Without a date, they belong to no period.", True),
    Fate.NO_VALUE: ("no value", _NO_VALUE, True),
    Fate.AFTER_AS_OF: ("after the last day covered", "", False),
    Fate.NOT_IN_ROSTER: ("not in the roster", "", False),
    Fate.NO_ORIGIN: ("no origin", "The roster gives no date for them.", True),
    Fate.NOT_NEW: ("first seen before new_since", "", False),
    Fate.NEVER_PAID: (
        "no positive value",
        "They never paid, so there is no start to count from.",
        False,
    ),
    Fate.NO_FINISHED_PERIOD: ("no finished period", "They are too recent.", False),
    Fate.TOO_EARLY: ("before the clock starts", "", False),
    Fate.UNFINISHED: ("in an unfinished period", "", False),
    Fate.AFTER_FOLLOW_UP: ("after the end of follow-up", "", True),
    Fate.NEVER_JUDGED: ("not active on any day judged", _NEVER_JUDGED, False),
}
_OFF_THE_CLOCK = (Fate.NO_FINISHED_PERIOD, Fate.TOO_EARLY, Fate.UNFINISHED, Fate.NEVER_JUDGED)


@dataclass(frozen=True)
class Account:
    """Counts that add across customers."""

    tally: Floats
    roster: Listing | None = None
    #: Spellings of ids that were merged with another.
    twins: int = 0
    timeline: TimelineCounts = field(default_factory=TimelineCounts)

    def __add__(self, other: "Account") -> "Account":
        roster = self.roster and other.roster and self.roster + other.roster
        timeline = TimelineCounts._make(map(add, self.timeline, other.timeline))
        return Account(self.tally + other.tally, roster, self.twins + other.twins, timeline)

    @property
    def has_all_customers(self) -> bool:
        """Whether no option has left out a customer of the log."""
        return not self.tally[CUSTOMERS, [Fate.NOT_IN_ROSTER, Fate.NO_ORIGIN, Fate.NOT_NEW]].any()

    def lines(self, layout: Layout, clock: Clock) -> Audit:
        """The audit, or a DataError if the counts show that nothing can be estimated."""
        rows, customers = self.tally[ROWS], self.tally[CUSTOMERS]
        strangers = int(customers[Fate.NOT_IN_ROSTER])
        listing = self.roster.lines(layout.customer, strangers) if self.roster else ()
        if not customers[Fate.USED]:
            raise self._why_nobody(layout, clock)

        def money(amount: float) -> float | None:
            return None if layout.value is None else float(amount)

        counting = "Each counts 1." if layout.value is None else ""
        read, used = money(self.tally[MONEY].sum()), money(self.tally[MONEY, Fate.USED])
        lines = [
            AuditLine("rows read", rows.sum(), counting, read, kind="rows"),
            AuditLine("rows used", rows[Fate.USED], "", used, kind="fate", of_own_periods=True),
        ]
        for fate, (reason, meaning, notable) in _REASONS.items():
            amount = None if fate == Fate.NO_VALUE else money(self.tally[MONEY, fate])
            if rows[fate]:
                line = AuditLine(f"rows left out: {reason}", rows[fate], meaning, amount, notable)
                is_off_clock = fate in _OFF_THE_CLOCK
                lines.append(
                    replace(line, kind="fate", of_own_periods=is_off_clock, fate=fate.name)
                )
        lines += listing
        if self.twins:
            detail = (
                "Each differs from another only in case, and is taken for the same customer. "
                f"{keyword('id_case', 'keep')} keeps them apart."
            )
            lines.append(AuditLine("ids merged", self.twins, detail, notable=True))
        lines.append(AuditLine("customers used", customers[Fate.USED], of_own_periods=True))
        lines += [
            AuditLine(
                f"customers left out: {reason}",
                customers[fate],
                meaning,
                notable=notable,
                of_own_periods=fate in _OFF_THE_CLOCK,
                fate=fate.name,
            )
            for fate, (reason, meaning, notable) in _REASONS.items()
            if customers[fate]
        ]
        return (*lines, *self._describe_timeline())

    def _describe_timeline(self) -> Iterator[AuditLine]:
        if count := self.timeline.replaced_count:
            yield AuditLine("rows replaced by a later version", count)
        if count := self.timeline.overcredited_count:
            detail = "For that time their recurring revenue is 0, and not negative."
            item = "customers credited for more than they paid"
            yield AuditLine(item, count, detail, notable=True)
        months = self.timeline.days_at_risk / Period("month").days
        if not self.timeline.cancellations and months >= _MIN_MONTHS_WITHOUT_CHURN:
            detail = (
                f"No subscription has ended in {months:,.0f} customer-months, so cancelled rows "
                "seem to be missing. Billing systems often export only active ones: export all."
            )
            yield AuditLine("subscriptions ended", 0, detail, notable=True, kind="absent")

    def _why_nobody(self, layout: Layout, clock: Clock) -> DataError:
        rows, customers = self.tally[ROWS], self.tally[CUSTOMERS]
        if customers[Fate.NO_FINISHED_PERIOD] or (rows[Fate.AFTER_AS_OF] and not customers.any()):
            return DataError(
                f"Nobody has a finished period: no customer's first {clock.period.name} is over by "
                f"{day_text(clock.as_of)}. Use a shorter period, or a later {keyword('as_of')} if "
                "the data cover it.",
                {"as_of": ()},
            )
        if customers[Fate.NOT_NEW]:
            since, day = keyword("new_since"), day_text(clock.new_since or 0)
            return DataError(
                f"Everyone was first seen before {day}. Move {since} earlier.",
                {"new_since": ()},
            )
        if customers[Fate.NEVER_PAID] and layout.end is not None:
            return DataError(
                f'No row has a positive amount and lasts a day or more from "{layout.date}" to '
                f'"{layout.end}", after any trial. Check those columns, and the amounts\' sign.'
            )
        if customers[Fate.NEVER_PAID]:
            return DataError(
                "No customer has a row with a positive value, so nobody has a first purchase. "
                "If sales are recorded as negative amounts, change their sign."
            )
        return DataError(
            "No row has a customer, a date and a value together. "
            "Check that those options name the right columns."
        )
