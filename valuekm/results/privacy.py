"""What a page must not give away: ids, the figures of one or two people, or others' totals."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import pandas as pd

from valuekm.core.audit import Audit, AuditLine
from valuekm.core.errors import DataError
from valuekm.core.groups import GROUPS_SHOWN, OTHER, unlabelled
from valuekm.core.keywords import keyword
from valuekm.core.options import Options

#: The figures of fewer members than this give away what each of them did.
FEWEST = 3


def tiny(*sizes: float) -> bool:
    """Whether any of some groups is too small to be named, or to have its figures shown."""
    return min(sizes) < FEWEST


def check_size(size: float, subject: str, fix: str) -> None:
    """Refuse a page about too few."""
    if tiny(size):
        raise DataError(f"{subject}, and a report gives no figures for fewer than {FEWEST}. {fix}")


def check_not_ids(
    option: str, columns: Sequence[Any], groups: int, members: float, options: Options
) -> None:
    """Refuse groups that are single people: a report would print their ids as labels."""
    ids = {str(name).strip().casefold() for name in options.given(["id", "customer"]).values()}
    named = any(str(column).strip().casefold() in ids for column in columns)
    if named or (groups > GROUPS_SHOWN and 2 * groups > members):
        given = keyword(option, columns[0] if len(columns) == 1 else columns)
        raise DataError(
            f"{given} gives {groups:,} groups among {members:,.0f}, as ids would, and a report "
            "holds no ids. Choose a column with a few values, such as a region.",
            {option: ()},
        )


class Withholding(NamedTuple):
    """The groups that are too small to show, and what becomes of them."""

    groups: list[Any]
    members: float
    #: Whether they are shown as one. If not, they are left out.
    pooled: bool
    #: A group that joins them, as they are too few even together.
    host: list[Any]


def withholding(
    sizes: Mapping[Any, float], least: int = FEWEST, keep: Any = None, *, subtractable: bool = False
) -> Withholding:
    """Groups of fewer than `least` are pooled, or left out if they are too few even together.

    Where that would let them be had by subtraction, the next smallest but `keep` joins them.
    """
    small = [group for group, size in sizes.items() if size < least]
    others, members = [g for g in sizes if g not in small], sum(sizes[g] for g in small)
    if members >= least or not others:
        return Withholding(small, members, True, [])
    if not (subtractable and small):
        return Withholding(small, members, False, [])
    host = min(others, key=lambda g: (g == keep, unlabelled(g), g != OTHER, sizes[g]))
    return Withholding(small, members, True, [host])


def enough_behind(table: pd.DataFrame, everyone: float = FEWEST) -> pd.DataFrame:
    """The rows with enough `customers`, or with `everyone` where there are no more than that."""
    return table[table["customers"] >= min(FEWEST, everyone)]


def own_lines(lines: Audit, size: int, own: Iterable[AuditLine]) -> Audit:
    """The audit of some customers from a log, which counts nobody else."""
    kept = [*own, *(line for line in lines if line.kind == "clock" or not line.count)]
    faults = [line.item for line in lines if line.notable and line not in kept]
    detail = "They are part of a larger log, whose audit is not on this page."
    if faults:
        detail += f" That audit warns of {'; '.join(faults)}."
    return (*kept, AuditLine("customers used", size, detail, notable=bool(faults)))
