"""An analysis that valuekm knows nothing of: the size of the larger customers."""

from dataclasses import dataclass
from typing import Literal

import pandas as pd

from valuekm.results.display import Grid, Text
from valuekm.results.result import Result


@dataclass(frozen=True, repr=False)
class Largest(Result):
    value: float
    lines: tuple

    @property
    def headline(self):
        return f"The largest come to {self.value:g}."

    def blocks(self):
        table = pd.DataFrame({"Figure": ["size"], "Amount": [f"{self.value:g}"]})
        return [Text(self.headline, "headline"), Grid(table)]


def largest(
    panel, *, top: int = 1, how: Literal["sum", "mean"] = "sum", doubled: bool = False
) -> Largest:
    """What the largest customers brought."""
    value = panel.customers()["value"].nlargest(top).agg(how)
    return Largest(2 * value if doubled else value, panel.lines)
