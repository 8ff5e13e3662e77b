"""What all results have in common."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from valuekm.core.audit import Audit, audit_frame
from valuekm.core.options import Options
from valuekm.results.display import Shown, Text


class View(NamedTuple):
    """One of a result's charts: the method that draws it, its keywords and its options."""

    method: str = "chart"
    keywords: Mapping[str, Any] = {}
    options: tuple[str, ...] = ()


class Result(Shown):
    """Something a user holds. It shows itself, and accounts for its input."""

    lines: Audit

    @property
    def headline(self) -> str:
        """The finding, in a sentence."""
        raise NotImplementedError

    @property
    def all_lines(self) -> Audit:
        """The input's lines, and any that the fit adds."""
        return self.lines

    @property
    def audit(self) -> pd.DataFrame:
        """What was read, used and left out, and why: `item`, `count`, `detail`."""
        return audit_frame(self.all_lines)

    @property
    def cautions(self) -> Audit:
        """The audit lines that change how the result should be read."""
        return tuple(line for line in self.all_lines if line.notable)

    @property
    def views(self) -> dict[str, View]:
        """The charts that the explorer offers, the usual one first. With none, it shows its own."""
        return {}

    @property
    def settled(self) -> dict[str, Any]:
        """The options whose defaults depend on the data, as they turned out."""
        return {}

    def check_shareable(self, options: Options) -> None:
        """Refuse to have its blocks passed on as they are, if they would give anybody away."""

    def notes(self) -> list[Text]:
        return [Text(str(line), tone="note") for line in self.cautions]


def label_column(labels: Iterable[Any], repeats: Sequence[int] | int = 1) -> Any:
    """Labels, each repeated, as a column that keeps their own types."""
    labels = list(labels)
    column = pd.Index(labels, dtype=object, tupleize_cols=False).infer_objects()
    if isinstance(column.dtype, pd.StringDtype):  # several times quicker than `repeat`
        counts = np.broadcast_to(repeats, len(labels)).tolist()
        runs = [
            pa.repeat(pa.scalar(a, pa.large_string()), n)
            for a, n in zip(labels, counts, strict=True)
        ]
        return pd.array(pa.chunked_array(runs), dtype=column.dtype)
    if column.dtype == object and len(labels) == 1:  # and so is filling
        filled = np.empty(np.sum(repeats), object)
        filled.fill(labels[0])
        return pd.Index(filled, dtype=object, copy=False)
    return column.repeat(repeats)
