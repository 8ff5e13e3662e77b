"""Arrays given one by one, gathered into a dict of columns, which the reader then checks."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import is_list_like

from valuekm.core.errors import DataError
from valuekm.core.keywords import keyword

#: The options that may hold several columns, and what to call a column that has no name.
SEVERAL = {"by": "group", "strata": "stratum", "features": "feature", "adjust": "covariate"}


def gather(arrays: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """Columns by name, and for each option the name or names that now stand for its arrays."""
    columns: dict[str, Any] = {}
    names: dict[str, Any] = {}
    for option, given in arrays.items():
        if given is None:
            names[option] = None
        elif option not in SEVERAL:
            # Arithmetic keeps a Series' name, so a name says nothing sure about its unit or
            # coding. It is kept only for an event, where it can only lead to a question.
            own = getattr(given, "name", None) if option == "event" else None
            names[option] = f"{option} ({own})" if own and own != option else option
            columns[names[option]] = _array(option, given)
        else:
            names[option] = []
            for part in _parts(given):
                name = str(getattr(part, "name", None) or SEVERAL[option])
                while name in columns or name in arrays:
                    name += "'"
                columns[name] = _array(option, part)
                names[option].append(name)
    return columns, names


def _parts(given: Any) -> list[Any]:
    if isinstance(given, np.ndarray) and given.ndim == 2:
        given = pd.DataFrame(given).rename(columns=lambda place: f"x{place}")
    if isinstance(given, pd.DataFrame):
        return [column for _, column in given.items()]
    nested = isinstance(given, list | tuple) and given and is_list_like(given[0])
    return list(given) if nested and not isinstance(given[0], tuple) else [given]


def _array(option: str, given: Any) -> Any:
    if isinstance(given, str):
        raise DataError(
            f'{keyword(option)} names the column "{given}", but there is no table. '
            f"Pass the table first, or give {keyword(option)} as an array."
        )
    return given
