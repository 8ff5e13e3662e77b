"""Whether a subscription's end is its last day, and whether a customer resumes soon after one."""

from collections import Counter
from operator import add
from typing import Literal, NamedTuple, get_args

import numpy as np
import pandas as pd
import pyarrow as pa

from valuekm.core.arrays import Bools, Ints, Times
from valuekm.core.audit import Audit, AuditLine
from valuekm.core.errors import DataError, one_of
from valuekm.core.keywords import keyword
from valuekm.core.periods import LATEST_END, Period
from valuekm.core.threads import on_threads
from valuekm.data.customers import partition
from valuekm.data.customers.ordering import sort_rows
from valuekm.data.reader.tables import Table

_MIN_EVE_COUNT = 3

Ends = Literal["inclusive", "exclusive"]


class Handovers(NamedTuple):
    """Counts of ends by the start that follows them. Those of different customers add."""

    #: Followed by a start of the same customer's on the next day.
    inclusive: int = 0
    #: Followed by a start on any other day, or falling on a monthly anniversary of their own.
    exclusive: int = 0
    #: Followed by a start on the same day or the next, as recurring invoices are.
    renewed: int = 0
    #: On the eve of a monthly anniversary, with no start on that day or the next.
    on_eve: int = 0
    total: int = 0
    #: With a grace period: the ends followed by a start within it, by the days between.
    resumed_by_gap: Counter[int] = Counter()  # noqa: RUF012
    #: With a grace period: the other ends, by day.
    lapsed_by_day: Counter[int] = Counter()  # noqa: RUF012

    def merged(self, other: "Handovers") -> "Handovers":
        return Handovers._make(map(add, self, other))

    def count_open_gap_days(self, grace_days: int, as_of: int) -> int:
        """Return the longest gap after which this log's customers mostly resumed in time."""
        lapsed = sum(n for day, n in self.lapsed_by_day.items() if day + grace_days <= as_of)
        resumed = 0
        for days in range(grace_days, 0, -1):
            resumed += self.resumed_by_gap[days]
            if resumed >= lapsed:
                return days
        return 0


def read_ends(table: Table, name: str) -> Times:
    """The ends, with 1970 for a 0 or −1: how a system with no empty cells says "none"."""
    try:
        return table.dates(name)
    except DataError:
        codes, cells = pd.factorize(table.values(name))
        zeros = cells.astype(str).str.fullmatch(r"\s*(0[0:.]*|-1(\.0)?)\s*")
        dated = ~np.isin(codes, np.flatnonzero(zeros))
        if dated.all():
            raise
    times = np.zeros(len(table), "datetime64[us]")
    if dated.any():
        times[dated] = table.take(dated).dates(name)
    return times


def find_handovers(
    ids: pa.ChunkedArray, start: Ints, end: Ints, is_paid: Bools, grace_days: int
) -> tuple[Bools, Handovers]:
    """Return which ends are inclusive by their customer's paid rows, and count the evidence."""
    columns = {"ids": ids, "day": start, "end": end, "row": np.arange(len(end), dtype=np.uint32)}
    usable = is_paid & (start < LATEST_END)
    if ids.null_count:
        usable &= ids.is_valid().to_numpy()
    part_count = partition.part_count(len(end))
    parts = partition.deal(columns, part_count, None if usable.all() else usable)
    is_inclusive = np.zeros(len(end), bool)

    def count_part(index: int) -> Handovers:
        part = parts.part(index)
        customer_index = sort_rows(part, None).who
        day, end, rows = (part.columns[name] for name in ("day", "end", "row"))
        inclusive, counts = _count_handovers(customer_index, day, end, grace_days)
        is_inclusive[rows.take(inclusive)] = True
        return counts

    total = Handovers()
    for counts in on_threads(count_part, range(part_count)):
        total = total.merged(counts)
    return is_inclusive, total


def _count_handovers(
    customer_index: Ints, start: Ints, end: Ints, grace_days: int
) -> tuple[Ints, Handovers]:
    """Return the indices of inclusive ends, for rows sorted by customer and start."""
    offset = customer_index.astype(np.int64) << 32
    start_keys = np.append(offset + start, np.iinfo(np.int64).max)
    ended = np.flatnonzero(end < LATEST_END)
    customer_index, start, end = customer_index.take(ended), start.take(ended), end.take(ended)
    end_keys = offset.take(ended) + end
    following = start_keys.searchsorted(end_keys)
    following += following == ended  # a subscription of a single day does not follow itself
    gap = start_keys.take(following) - end_keys
    month = Period("month")

    def is_anniversary(day: Ints) -> Bools:
        return np.asarray(month.elapsed(start, day) > month.elapsed(start, day - 1))

    supports = gap == 1
    on_anniversary = is_anniversary(end)
    # Beside a term that ends on its anniversary, one that ends on such an eve is a prorated part.
    is_exclusive = np.bincount(customer_index, on_anniversary).take(customer_index) > 0
    on_eve = is_anniversary(end + 1) & (gap > 1) & ~is_exclusive
    opposes = ~supports & ((gap < LATEST_END) | on_anniversary)
    lead = np.bincount(customer_index, supports.astype(float) - opposes).take(customer_index)
    masks = (supports, opposes, gap <= 1, on_eve)
    inclusive, exclusive, renewed, eve_count = (int(mask.sum()) for mask in masks)
    counts = Handovers(inclusive, exclusive, renewed, eve_count, len(end))
    if grace_days:
        # After an inclusive end, a start on the next day leaves no gap.
        resumed, lapsed = gap[(gap > 1) & (gap <= grace_days)], end[gap > grace_days]
        counts = counts._replace(
            resumed_by_gap=Counter(resumed.tolist()), lapsed_by_day=Counter(lapsed.tolist())
        )
    return ended[supports | (~opposes & (lead > 0))], counts


def reading(ends: str | None, counts: Handovers, *, is_invoiced: bool) -> tuple[bool, Audit]:
    """Whether all ends are inclusive, as given or as the handovers show, and the audit's line."""
    if ends is not None:
        return one_of("ends", ends, get_args(Ends)) == "inclusive", ()
    # One end in 30 falls on such an eve by chance, unless each row is a whole term.
    has_whole_terms = 2 * (counts.inclusive + counts.on_eve) > counts.total
    has_whole_terms &= is_invoiced or counts.on_eve >= _MIN_EVE_COUNT
    inclusive = has_whole_terms or counts.inclusive > counts.exclusive
    if not (inclusive or counts.inclusive):
        return False, ()
    whose = "Every end is" if inclusive else "The ends of those customers are"
    detail = (
        f"{whose} taken as the last day paid for. "
        f"{keyword('ends', 'exclusive')} takes each as the first day without."
    )
    item = (
        "ends followed by a start a day later" if counts.inclusive else "ends on a term's last day"
    )
    return inclusive, (AuditLine(item, counts.inclusive or counts.on_eve, detail),)
