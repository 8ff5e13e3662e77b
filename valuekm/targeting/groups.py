"""The four groups that a yes-or-no outcome under two arms makes, and what can be known of them."""

import numpy as np

from valuekm.core.arrays import Floats, Ints

#: A good outcome only if treated; either way; neither way; only if not treated.
GROUPS = ("helped", "fine anyway", "not helped", "harmed")


def group_limits(control: Floats, treated: Floats) -> dict[str, tuple[Floats, Floats]]:
    """Each group's least and greatest chance, given that of a good outcome under each arm.

    These are the Fréchet bounds. No trial shows how the two outcomes go together in one subject.

    >>> np.round(group_limits(np.array(0.4), np.array(0.5))["helped"], 2).tolist()
    [0.1, 0.5]
    """
    pairs = (
        (1 - control, treated),
        (control, treated),
        (1 - control, 1 - treated),
        (control, 1 - treated),
    )
    return {
        group: (np.maximum(a + b - 1, 0), np.minimum(a, b))
        for group, (a, b) in zip(GROUPS, pairs, strict=True)
    }


def likelier_group(control: Floats, treated: Floats) -> Ints:
    """The place in GROUPS of the likelier outcome under each arm."""
    return np.where(treated > 0.5, np.where(control > 0.5, 1, 0), np.where(control > 0.5, 3, 2))
