"""Checks that a table has one row for each subject.

Only the user knows which rows are meant. Naming such a column in `rows` or `query` settles it.
"""

import re
from collections.abc import Collection, Hashable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from valuekm.core.arrays import Ints
from valuekm.core.audit import Audit, AuditLine
from valuekm.core.keywords import in_flags, keyword
from valuekm.data.label_rules import ENDPOINT, LabelColumn, check_no_conflicts
from valuekm.data.reader.tables import Table
from valuekm.data.reader.text import MISSING_WORDS
from valuekm.data.subjects.events import normalize_name

#: Names of a subject's id, the surest first.
_IDS = (
    "usubjid",
    "subjid|(subject|patient|participant|person)( (id|no|number))?|.*patient barcode",
    "id",
    "(case|customer|user|account|client|member) ?id",
)
_PEOPLE = "(customer|user|visitor|household)( ?(id|key|no|number))?"
#: Names of who placed an order. Some may hold a label, such as "new" or which e-mail was sent.
_BUYER = "(customer|client|buyer|user|visitor) ?(id|key|no|number|email)?|e ?mail( address)?"
_MOST_LABELS = 50


def check_subjects(
    table: Table, grouped: Collection[Any], *, repeats: bool, advice: str = ""
) -> None:
    """Refuse rows that are not one for each subject, unless they are `grouped` or may repeat."""
    grouped = list(map(table.find, grouped))
    if ENDPOINT.list_columns(grouped):
        return
    columns = (LabelColumn(table, name) for name in ENDPOINT.list_columns(table.unsettled))
    check_no_conflicts(table, [c for column in columns if (c := column.find_conflict(ENDPOINT))])
    if not repeats and (name := id_column(table)) not in grouped:
        _check_ids(table, name, advice)


def repeated_events(table: Table, rows: Ints) -> Audit:
    """A line if one subject has several of some rows, which ended in the event."""
    if (name := id_column(table)) is None:
        return ()
    ids = table.values(name)
    count = 0 if ids.isin([0, 1]).all() else int((ids.iloc[rows].value_counts() > 1).sum())
    detail = (
        f'Going by "{name}", their rows are not independent, so intervals are too narrow. For '
        f"recurrent events use `vk.cox` with {keyword('id')}, or a log of them with "
        f"{keyword('until')}."
    )
    return (
        (AuditLine("subjects with several events", count, detail, notable=True),) if count else ()
    )


def check_people(table: Table, id: Hashable | None) -> None:
    """The same where rows are compared as independent, as an order log's would be by mistake."""
    check_subjects(table, [], repeats=True)
    if id is not None:
        _check_ids(table, table.find(id))
        return
    how = f"give {keyword('customer')} and {keyword('date')}" if in_flags() else "make a Panel"
    for_log = f"For an order log, {how}."
    _check_ids(table, surest := id_column(table, _PEOPLE), for_log)
    for name in table.names:  # an id that never repeats may be the order's own
        buyer = name != surest and re.fullmatch(_BUYER, normalize_name(name))
        if buyer and table.values(name).nunique() > _MOST_LABELS:
            _check_ids(table, name, for_log)


def id_column(table: Table, *more: str) -> Any:
    """The column whose name most surely says that it is a subject's id; None if none does."""
    patterns = (*_IDS, *more)
    return next(
        (n for ids in patterns for n in table.names if re.fullmatch(ids, normalize_name(n))), None
    )


def _check_ids(table: Table, name: Any, advice: str = "") -> None:
    if name is None or _all_differ(table.as_held(name)):
        return
    ids = table.values(name)
    again = np.flatnonzero(ids.duplicated() & ids.notna())
    repeated = ids.iloc[again]
    again = again[~repeated.astype(str).str.lower().isin(MISSING_WORDS).to_numpy()]
    if again.size and not ids.isin([0, 1]).all():  # that is a flag
        without = f'select * exclude ("{name}") from data'
        fix = (
            f"Each row counts as a subject. Choose one row for each with {keyword('rows')}. "
            f"{advice}{advice and ' '}If they are different subjects, leave the column out of the "
            f"file or query, as in {keyword('query', without)}."
        )
        raise table.refuse(name, again, "repeats a subject", fix, rows=(), query=[without])


def _all_differ(numbers: NDArray[Any] | None) -> bool:
    """Whether whole numbers are known to be distinct. Sorting shows it sooner than hashing."""
    if numbers is None or numbers.dtype.kind not in "iu":
        return False
    if (numbers[1:] > numbers[:-1]).all():
        return True
    # Numbers that are close together differ in their last 32 bits, which sort twice as quickly.
    short = int(numbers.max()) - int(numbers.min()) < 2**32
    numbers = numbers.astype(np.uint32 if short else numbers.dtype)
    numbers.sort()
    return bool((numbers[1:] != numbers[:-1]).all())
