"""A subject's plain outcome: an amount, or a yes or no."""

from collections.abc import Hashable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from valuekm.core.errors import DataError
from valuekm.core.keywords import keyword
from valuekm.data.reader.tables import Table
from valuekm.data.subjects.events import yes_or_no


class Values(NamedTuple):
    """A column of outcomes. It may be the user's own memory, in any numeric type."""

    numbers: NDArray[Any]
    #: Whether each is 0 or 1, so that a mean is a rate.
    rate: bool


def read_outcome(table: Table, name: Hashable) -> Values:
    """Numbers, or yes and no in any spelling. An empty cell is refused: it may be a 0, or not."""
    numbers = _numbers(table, name)
    low, high = numbers.min(), numbers.max()
    if not np.isfinite([low, high]).all():
        own = table.find(name)
        zeros = f'select * replace (coalesce("{own}", 0) as "{own}") from data'
        known = f'select * from data where "{own}" is not null'
        raise table.refuse(
            name,
            np.isnan(table.numbers(name) if np.isinf(numbers).any() else numbers),
            "has subjects with no outcome",
            f"If an empty cell means none, fill in 0, as {keyword('query', zeros)} does. If it is "
            "unknown, leave those rows out, which is fair only if the arm had no part in it.",
            query=[zeros, known],
        )
    whole = numbers.dtype.kind != "f"
    rate = low >= 0 and high <= 1 and (whole or ((numbers == 0) | (numbers == 1)).all())
    return Values(numbers, bool(rate))


def _numbers(table: Table, name: Hashable) -> NDArray[Any]:
    if (numbers := table.as_held(name)) is not None:
        return numbers
    try:
        return table.numbers(name)
    except DataError:
        codes, labels = pd.factorize(table.values(name))
        answers = yes_or_no(labels)
        if None in answers:
            raise
        return np.array([*answers, np.nan], float).take(codes)
