"""The files of SAS, Stata and SPSS, whose numbers may stand for dates or labels."""

import io
import re
from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from valuekm.core.audit import AuditLine
from valuekm.core.errors import DataError, quoted
from valuekm.data.reader.reading import ambiguous
from valuekm.data.reader.sources import Source
from valuekm.data.reader.text import MISSING_WORDS

# How each file starts, by the name of pyreadstat's reader. Before version 13, Stata's has only
# its release, byte order and type.
_SIGNATURES = {
    "xport": rb"HEADER RECORD\*{7}LIB",
    "sas7bdat": rb"\0{12}\xc2\xea\x81\x60",
    "dta": rb"<stata_dta>|[\x68-\x73][\x01\x02]\x01",
    "sav": rb"\$FL[23]",
}
# pyreadstat knows the commonest formats of dates, and leaves the others as numbers.
_SAS_DATES = ["WORDDATE", "WORDDATX", "MONYY", "YYMON", "YYMM", "YYMMN", "NLDATE", "JULIAN"]
_STATA_DATE, _STATA_MOMENT = re.compile(r"%-?t?d"), re.compile(r"%-?t[cC]")


def labelled_format(raw: pa.Buffer) -> str | None:
    """Which of these formats a file has, if any."""
    start = raw[:32].to_pybytes()
    return next((kind for kind, mark in _SIGNATURES.items() if re.match(mark, start)), None)


def load_labelled(raw: pa.Buffer, kind: str, encoding: str | None) -> Source:
    """The table, with its dates as dates, and every kind of missing value as missing."""
    import pyreadstat

    read = partial(getattr(pyreadstat, f"read_{kind}"), encoding=encoding)
    content = raw.to_pybytes()
    try:
        _, about = read(io.BytesIO(content), metadataonly=True)
        formats = list(filter(None, about.original_variable_types.values()))
        table, about = read(
            io.BytesIO(content),
            extra_date_formats=[*_SAS_DATES, *filter(_STATA_DATE.match, formats)],
            extra_datetime_formats=list(filter(_STATA_MOMENT.match, formats)),
        )
    except UnicodeError:
        raise ambiguous(
            "The file's text is not UTF-8. Name its encoding.", encoding=("cp1252", "shift_jis")
        ) from None
    except (pyreadstat.ReadstatError, pyreadstat.PyreadstatError, OverflowError) as error:
        raise DataError(
            f"The file is from SAS, Stata or SPSS, but cannot be read ({error}). "
            "Check that it is complete, or save it as CSV."
        ) from None
    columns = {
        name: _typed(
            table[name].astype(np.float32) if stored == "float" else table[name],
            about.variable_value_labels.get(name, {}),
        )
        for name, stored in about.readstat_variable_types.items()
    }
    named = [name for name, column in columns.items() if column.dtype == "category"]
    line = AuditLine("labelled columns", len(named), f"Read by their labels: {quoted(named)}.")
    cells = list(columns.values())
    rows = pd.RangeIndex(1, len(table) + 1)
    return Source(
        list(columns), cells.__getitem__, len(rows), rows=rows, audit=(line,) if named else ()
    )


def _typed(column: "pd.Series[Any]", labels: Mapping[Any, str]) -> "pd.Series[Any]":
    """Labels in the order of their codes, if every value has one. Otherwise the values stay."""
    # A time of 999 may be labelled "Unknown" without being declared missing.
    unknown = [code for code, label in labels.items() if label.strip().lower() in MISSING_WORDS]
    used = set(column.dropna().unique()) - {""} if labels else set()
    if used - set(unknown) and used <= set(labels):
        names = {code: labels[code].strip() for code in sorted(used)}
        return column.map(names).astype(pd.CategoricalDtype(list(dict.fromkeys(names.values()))))
    if column.dtype.kind in "if" and unknown:
        column = column.mask(column.isin(unknown))
    # SAS and SPSS have no integers, and a group should be called 1, not 1.0.
    if column.dtype == np.float64 and ((known := column.dropna()).abs() < 1e15).all():
        return column.astype("Int64") if (known % 1 == 0).all() else column
    return column
