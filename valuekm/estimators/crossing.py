"""Where two curves change places."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from valuekm.core.arrays import Floats
from valuekm.estimators.contrasts import Contrast

#: A difference is looked at this many times, and as many again where it changes sign.
LOOKS = 20


class Crossing(NamedTuple):
    """The first time at which a group's curve passes the control's."""

    time: float
    #: Whether the group's is the higher one before then.
    above: bool
    #: Whether the difference is clear afterwards too, and whether it then changes sign again.
    clear: bool
    again: bool


def find_crossing(
    gap: Callable[[Floats], Contrast[Floats]],
    times: Floats,
    alpha: float,
    matters: Callable[[], bool],
) -> Crossing | None:
    """A change of sign between two times at which the difference is clear.

    Curves that run together cross by chance all the time, so no other counts. But the last of the
    times need not be clear if a reversal there `matters`, as when it goes against a verdict.
    """
    found = gap(times)
    sign, clear = np.sign(found.difference), found.p_value < alpha
    firm = np.flatnonzero(clear)
    if len(firm) and sign[-1] == -sign[firm[-1]] and matters():
        firm = np.append(firm, len(times) - 1)
    turns = np.flatnonzero(np.diff(sign[firm]))
    if not len(turns):
        return None
    before, after = firm[turns[0]], firm[turns[0] + 1]
    # Of several close crossings, take the one at which the gap in area is widest.
    between = np.linspace(times[before], times[after], LOOKS + 1)
    lead = np.cumsum(sign[before] * gap(between[:-1]).difference).argmax()
    time = float(between[lead : lead + 2].mean())
    return Crossing(time, bool(sign[before] > 0), bool(clear[after]), len(turns) > 1)
