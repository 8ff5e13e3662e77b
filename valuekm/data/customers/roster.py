"""The roster: who is in the study, and what is known of them."""

import re
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass
from statistics import median_high, mode
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from valuekm.core.arrays import Bools, Ints, Times
from valuekm.core.audit import Audit, AuditLine
from valuekm.core.errors import DataError, quoted
from valuekm.core.periods import NEVER, latest_today
from valuekm.data.customers.clock import Layout
from valuekm.data.customers.partition import numbered
from valuekm.data.reader.tables import Table
from valuekm.data.reader.twins import Twins
from valuekm.data.subjects.events import normalize_name

#: A roster that shares less than this with the log may be another list, or misspelt.
_LEAST_MATCH = 0.02
_SAMPLE = 200
_ARM_NAME = (
    "((test|experiment|exp|ab|treatment|assigned) )?"
    "(arm|variant|variation|treatment|group|bucket|condition)( id| name| key)?"
)


class Roster(NamedTuple):
    """Every array has an entry per row of the user's table."""

    ids: pa.ChunkedArray
    #: The rows that count: one for each customer.
    wanted: Bools
    #: Each row's origin, where that is a column; NEVER where it is empty.
    origin: Ints | None
    attributes: pd.DataFrame
    table: Table
    #: Each row's last day of follow-up, where that is a column; NEVER where it is empty.
    until: Ints | None = None
    #: How many rows are a customer's later exposures, and the other columns in which they differ.
    later: int = 0
    varying: frozenset[Any] = frozenset()


def read_roster(
    table: Table, layout: Layout, origin: str | None, twins: Twins | None = None
) -> Roster:
    """Read a roster. A customer's first exposure counts, and one who is in two arms is an error."""
    customer = layout.customer
    ids = twins.merged(table.ids(customer)) if twins else table.ids(customer)
    names = [name for name in table.names if name != table.find(customer)]
    columns = {name: table.values(name) for name in names}
    attributes = pd.DataFrame(columns, index=pd.RangeIndex(len(table)), copy=False)
    days, until = (None if name is None else _days(table, name) for name in (origin, layout.until))
    if days is not None and until is not None and (early := (until < days) & (days != NEVER)).any():
        fix = "Correct those dates, or remove the rows."
        raise table.refuse(layout.until, np.flatnonzero(early), f'is before "{origin}"', fix)
    wanted = np.asarray(ids.is_valid().to_numpy())
    roster = Roster(ids, wanted, days, attributes, table, until)
    if len(numbered(ids.drop_null().combine_chunks())[0]) < wanted.sum():
        return _first_exposures(roster, customer, origin)
    return roster


def _days(table: Table, name: str) -> Ints:
    dates = table.dates(name).astype("datetime64[D]")
    return np.where(np.isnat(dates), NEVER, dates.astype(np.int64)).astype(np.int32)


class Enrolment(NamedTuple):
    """What a roster tells the clock. Those of different customers merge."""

    #: The earliest origin, if they are listed.
    origin: int | None
    #: How many customers' follow-up ends on each day, if that is listed.
    ends: Counter[int]

    @classmethod
    def of(cls, roster: Roster | None) -> "Enrolment":
        first, ends = None, Counter[int]()
        if roster is not None and roster.origin is not None:
            first = int(roster.origin.min(initial=NEVER, where=roster.wanted))
        if roster is not None and roster.until is not None:
            ends.update(roster.until[roster.wanted].tolist())
        return cls(first, ends)

    def merged(self, other: "Enrolment") -> "Enrolment":
        origins = [each.origin for each in (self, other) if each.origin is not None]
        return Enrolment(min(origins, default=None), self.ends + other.ends)

    @property
    def last_seen(self) -> int | None:
        """The latest end of follow-up that is not still to come."""
        today = latest_today()
        return max((day for day in self.ends if day <= today), default=None)

    @property
    def half_gone(self) -> int:
        """The day on which half have left follow-up. After it, a log is bound to grow quiet."""
        return median_high(self.ends.elements()) if self.ends else int(NEVER)


def _first_exposures(roster: Roster, customer: str, origin: str | None) -> Roster:
    """The roster with only each customer's earliest row wanted."""
    table, details = roster.table, roster.attributes
    who = pc.dictionary_encode(roster.ids.combine_chunks()).indices.fill_null(-1).to_numpy()
    repeats = details.set_index(who).reset_index(allow_duplicates=True).duplicated().to_numpy()
    wanted = roster.wanted & ~repeats
    rows = np.flatnonzero(wanted)
    rows = rows[pd.Series(who[rows]).duplicated(keep=False).to_numpy()]
    if not rows.size:
        return roster._replace(wanted=wanted)
    differs = details.take(rows).groupby(who[rows]).transform("nunique", dropna=False) > 1
    changed = [name for name in details if differs[name].any()]
    times = _times(table.take(rows), changed)
    if origin is not None:
        times = {table.find(origin): table.dates(origin)[rows]} | times
    varying = [name for name in changed if name not in times]
    # The arm is not chosen yet. Unless a column is named as one, any of them may be it.
    arms = [name for name in details if re.fullmatch(_ARM_NAME, normalize_name(name))]
    if clashing := [name for name in varying if name in arms or not (arms and times)]:
        clash = rows[differs[clashing].any(axis=1).to_numpy()]
        raise table.refuse(
            customer,
            clash[np.argsort(who[clash], kind="stable")],
            f"lists a customer twice in the roster, with a different {quoted(clashing)}",
            "Keep one row for each customer. Of several assignments to one arm that is the "
            "earliest; someone who was in two arms is best left out.",
        )
    rows = rows[np.argsort(next(iter(times.values())), kind="stable")]  # an empty time sorts last
    later = rows[pd.Series(who[rows]).duplicated().to_numpy()]
    wanted[later] = False
    return roster._replace(wanted=wanted, later=len(later), varying=frozenset(varying))


def _times(table: Table, names: list[Any]) -> dict[Any, Times]:
    """Those of some columns that hold dates."""
    found = {}
    for name in names:
        if table.values(name).dtype.kind not in "biuf":
            with suppress(DataError):
                found[name] = table.dates(name)
    return found


@dataclass(frozen=True)
class Listing:
    """What became of a roster's rows. Those of different customers add."""

    rows: int
    blank: int
    later: int
    varying: frozenset[Any]
    #: Customers with rows in the log, and without.
    matched: int
    silent: int
    #: A few ids as text: those in both tables, in the log only, and in the roster only.
    samples: tuple[list[str], ...]

    @classmethod
    def of(cls, roster: Roster, both: pa.Array, strangers: pa.Array, silent: pa.Array) -> "Listing":
        samples = tuple(
            ids.take(np.arange(0, len(ids), _step(ids))).cast(pa.string()).to_pylist()
            for ids in (both, strangers, silent)
        )
        counts = len(roster.ids), roster.ids.null_count, roster.later
        return cls(*counts, roster.varying, len(both), len(silent), samples)

    def __add__(self, other: "Listing") -> "Listing":
        joined = (ours + theirs for ours, theirs in zip(self.samples, other.samples, strict=True))
        return Listing(
            self.rows + other.rows,
            self.blank + other.blank,
            self.later + other.later,
            self.varying | other.varying,
            self.matched + other.matched,
            self.silent + other.silent,
            tuple(ids[:: _step(ids)] for ids in joined),
        )

    def lines(self, customer: str, strangers: int) -> Audit:
        """The audit, or a DataError if the ids fail to match: everyone would count as zeros."""
        listed = self.matched + self.silent
        few = self.matched < _LEAST_MATCH * (self.matched + min(strangers, self.silent))
        share = f"Only {self.matched:,} of the roster's {listed:,} customers are among the log's"
        share += f" {self.matched + strangers:,}."
        check = f'Check that "{customer}" holds the same kind of id in both.'
        if few and not _alike(*self.samples):
            fix = "If so few really bought, filter the log to the roster's customers first."
            raise DataError(f"{share} {check} {fix}")
        first = "Each customer's first counts."
        if self.varying:
            first += f" These differ from it in {quoted(sorted(map(str, self.varying)))}."
        repeats = self.rows - self.blank - self.later - listed
        lines = (
            AuditLine("roster rows read", self.rows),
            AuditLine("roster rows left out: no customer", self.blank, notable=True),
            AuditLine("roster rows left out: exact repeats", repeats),
            AuditLine(
                "roster rows left out: later exposures",
                self.later,
                first,
                notable=bool(self.varying),
            ),
            AuditLine(
                "roster customers with no rows in the log",
                self.silent,
                f"{share} {check} If it does, few bought." if few else "",
                notable=few,
            ),
        )
        return tuple(line for line in lines if line.count)


def _step(ids: Any) -> int:
    return 1 + len(ids) // _SAMPLE


def _alike(both: list[str], strangers: list[str], silent: list[str]) -> bool:
    """Whether a few matches look like the buyers in a roster, and not like an accident.

    Buyers come from all over it, where two numberings meet only at their ends. And the ids that
    do not match are written alike in the two tables.
    """

    def order(name: str) -> tuple[int, str]:
        return len(name), name

    def usual_form(ids: list[str]) -> frozenset[str]:
        """The marks in most ids, with "a" for any letter."""
        return mode(
            frozenset("a" if c.isalpha() else c for c in name if not c.isdigit()) for name in ids
        )

    if not both:
        return False
    low, high = min(map(order, both)), max(map(order, both))
    between = sum(low < order(name) < high for name in silent)
    return 4 * between > len(silent) and usual_form(strangers) == usual_form(silent)


def check_spelling(customer: str, matched: int, strangers: pa.Array, silent: pa.Array) -> None:
    """Refuse ids that fail to match only through case, or the zeros that a spreadsheet drops."""
    if pa.types.is_integer(strangers.type):
        return
    in_log, in_roster = (pc.utf8_ltrim(pc.utf8_lower(ids), "0") for ids in (strangers, silent))
    twins = pc.index_in(in_log, value_set=in_roster)
    count = len(twins) - twins.null_count
    if count > _LEAST_MATCH / 2 * matched:
        raise DataError(
            f'{count:,} ids in "{customer}" differ only in case or leading zeros between the log '
            f"({quoted(strangers.filter(twins.is_valid())[:3].to_pylist())}) and the roster "
            f"({quoted(silent.take(twins.drop_null()[:3]).to_pylist())}). "
            "Write them the same way in both: export the column as text."
        )
