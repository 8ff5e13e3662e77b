"""A log's rows as arrays: what analyses in calendar time work from."""

from collections.abc import Mapping
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from valuekm.core.arrays import Bools, Floats, Ints, summed


class Contracts(NamedTuple):
    """Days in each subscriber's history that the timeline does not show, or NEVER."""

    #: The first day, and the day after the last, of the free time before any payment.
    trial_start: Ints
    trial_end: Ints
    #: The end, after `as_of`, of the term that they have paid for or signed.
    term_end: Ints
    #: The length in days of that term, and of their longest paid row that has ended; or 0.
    term_days: Ints
    longest_finished_days: Ints


class Rows(NamedTuple):
    """Orders up to `as_of`, or the segments of a subscription timeline, in order of customer.

    Days count from 1970.
    """

    customers: int
    #: Each row's customer, from 0.
    who: Ints
    #: The day of an order or refund, or the day on which a subscription starts.
    day: Ints
    #: The amount; for a subscription, what it is worth in one period.
    value: Floats
    #: A subscription's first day without; past `as_of` if it still runs. None for orders.
    end: Ints | None = None
    #: Under an origin, the log's kept columns of numbers.
    amounts: Mapping[str, Floats] = {}

    def added(self, amount: Floats | Bools) -> Floats:
        """Each customer's total of something that every row has."""
        return summed(self.who, amount, self.customers)

    def take(self, which: Ints | Bools | slice) -> "Rows":
        """Some of the rows. Customers keep their numbers."""
        end = None if self.end is None else self.end[which]
        own = self.who[which], self.day[which], self.value[which]
        return Rows(self.customers, *own, end, {n: a[which] for n, a in self.amounts.items()})

    def runs(self, rows: int) -> list[slice]:
        """Runs of customers with about so many rows each. There is always one."""
        firsts = np.unique(np.append(0, self.who[rows::rows])).tolist()
        return [slice(*span) for span in pairwise([*firsts, self.customers])]

    def of(self, run: slice) -> "Rows":
        """The rows of a run of customers, numbered anew."""
        ends = np.searchsorted(self.who, np.array([run.start, run.stop], self.who.dtype))
        own = self.take(slice(*ends))
        who = np.subtract(own.who, run.start, dtype=np.intp)
        return own._replace(customers=run.stop - run.start, who=who)

    def only(self, wanted: Bools) -> "Rows":
        """The rows of some of the customers, numbered anew."""
        who = (wanted.cumsum(dtype=np.int32) - 1).take(self.who)
        return self._replace(customers=int(wanted.sum()), who=who).take(wanted.take(self.who))
