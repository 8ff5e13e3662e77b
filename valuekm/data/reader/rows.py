"""`rows`: keeping a table's rows by their values."""

from collections.abc import Mapping
from difflib import get_close_matches
from typing import Any

import numpy as np
import pandas as pd

from valuekm.core.arrays import Bools
from valuekm.core.audit import Audit, AuditLine
from valuekm.core.errors import DataError, quoted, spelling, unknown
from valuekm.core.groups import MISSING
from valuekm.core.keywords import keyword
from valuekm.core.options import listed
from valuekm.data.reader.tables import Table

#: A column with more values than this may hold ids: they look alike, and no audit gives them.
_MOST_LABELS = 20


def check_rows(rows: object) -> Mapping[Any, Any]:
    if not isinstance(rows, Mapping):
        example = keyword("rows", {"Status": ["Paid"]})
        raise DataError(f"Name each column with its values to keep, as in {example}.", {"rows": ()})
    return rows


def wanted_labels(name: Any, labels: list[Any], wanted: Any) -> tuple[list[bool], list[Any]]:
    """Which of a column's labels are wanted, in any case, and the wanted ones that it lacks.

    A value may be absent from this month's export. One that is near another is taken for a slip.
    """
    have = [MISSING if pd.isna(label) else spelling(label) for label in labels]
    asked = {
        MISSING if v is None or v == "" else spelling(v): v for v in listed(wanted) or [wanted]
    }
    absent = {text: value for text, value in asked.items() if text not in have}
    others = [text for text in have if text not in asked and len(have) <= _MOST_LABELS]
    for text, value in absent.items():
        rivals = [other for other in others if f"un{text}" != other and f"un{other}" != text]
        near = not text[-1:].isdigit() and get_close_matches(text, rivals, cutoff=0.85)
        if near or len(absent) == len(asked):
            present = [MISSING if pd.isna(label) else label for label in labels]
            raise DataError(f'In column "{name}": {unknown("value", value, present)}', {"rows": ()})
    return [text in asked for text in have], list(absent.values())


def chosen(table: Table, rows: Mapping[Any, Any]) -> tuple[Bools, Audit]:
    """The rows that have one of the wanted values in every named column, and the audit's lines."""
    kept, lines = np.ones(len(table), bool), []
    for name, wanted in rows.items():
        codes, found = pd.factorize(table.values(name), use_na_sentinel=False)
        labels = found.tolist()
        wanted_at, absent = wanted_labels(name, labels, wanted)
        detail = f'Only some values of "{table.find(name)}" are kept.'
        if len(labels) <= min(_MOST_LABELS, len(table) / 2):
            values = [
                MISSING if pd.isna(v) else v for v, w in zip(labels, wanted_at, strict=True) if w
            ]
            detail = f'Only those where "{table.find(name)}" is {quoted(values, 8)} are kept.'
            detail += f" None has {quoted(absent)}." if absent else ""
        here = np.array(wanted_at).take(codes)
        lines.append(
            AuditLine(f"rows not chosen by {table.find(name)}", int((kept & ~here).sum()), detail)
        )
        kept &= here
    if not kept.any():
        raise DataError(f"No row has the wanted values in all of {quoted(rows)}.", {"rows": ()})
    return kept, tuple(lines)
