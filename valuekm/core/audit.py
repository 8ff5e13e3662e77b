"""The record of what was read, used and left out."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

import pandas as pd

from valuekm.core.measures import upper_first


@dataclass(frozen=True)
class AuditLine:
    """One fact about the input. Reports print these, so no line may hold an id or a path."""

    item: str
    count: float
    detail: str = ""
    #: The amount that the counted rows carry, where they carry one.
    money: float | None = None
    #: Whether it changes how the result should be read, and so is shown beside the result.
    notable: bool = False
    #: What it is about: the "clock", which counts nobody; the "rows" read, or the "fate" of some
    #: of them; the "season", or a customer's "sway" of a fit; a fault of a "model"; an "assumption"
    #: that randomisation would make true; rows that seem to be "absent"; or another "count".
    kind: Literal[
        "clock", "rows", "fate", "season", "sway", "model", "assumption", "absent", "count"
    ] = "count"
    #: Whether it holds only on customers' own clocks, and not in calendar time.
    of_own_periods: bool = False
    #: For rows or customers that a panel leaves out, the name of their `Fate`.
    fate: str = ""

    @property
    def explanation(self) -> str:
        """The detail, followed by the money."""
        worth = "" if self.money is None else f"Their value is {self.money:,.2f}."
        return f"{self.detail} {worth}".strip()

    def __str__(self) -> str:
        if self.kind in ("season", "sway", "model", "assumption", "absent"):
            return self.detail  # it is a whole statement
        head = f"{upper_first(self.item)}: {self.count:,.0f}."
        return f"{head} {self.explanation}".strip()


Audit = tuple[AuditLine, ...]


def audit_frame(lines: Iterable[AuditLine]) -> pd.DataFrame:
    """The table that users get as `.audit`."""
    rows = [(line.item, round(line.count), line.explanation) for line in lines]
    return pd.DataFrame(rows, columns=["item", "count", "detail"])
