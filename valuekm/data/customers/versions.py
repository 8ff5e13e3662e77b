"""Versions of one subscription, which replace each other and do not add up."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from valuekm.core.arrays import Floats, Ints, run_starts, summed
from valuekm.core.keywords import keyword
from valuekm.core.periods import LATEST_END, NEVER
from valuekm.data.customers.partition import Columns
from valuekm.data.reader.tables import Table
from valuekm.data.subjects.events import normalize_name

_ID_NAME = "(.* )?(subscription|sub|contract|policy)( ?(id|uuid|key|no|number))?|id|uuid"


def list_id_columns(names: Sequence[Any]) -> list[Any]:
    """List the columns whose names suggest a subscription's id."""
    return [name for name in names if re.fullmatch(_ID_NAME, normalize_name(name))]


def read_subscription_codes(table: Table, names: Sequence[Any], columns: Columns) -> Ints:
    """Return a code for each row's subscription, and refuse versions whose order is unknown.

    A row with an empty id is a subscription of its own.
    """
    ids = pd.DataFrame({index: table.id_codes(name) for index, name in enumerate(names)})
    codes: Ints = ids.groupby(list(ids), sort=False).ngroup().to_numpy().astype(np.int32)
    is_blank = (ids < 0).all(axis="columns").to_numpy()
    codes[is_blank] = -1 - np.arange(is_blank.sum())

    keys = ["code", "day", "customer"]
    rows = pd.DataFrame({"code": codes, "day": columns["day"], "value": columns["value"]})
    rows["time"] = columns.get("time", 0)
    is_lasting = (rows["value"].abs() > 0) & (columns["day"] < columns["end"])
    rows = rows[is_lasting & rows.duplicated(keys[:2], keep=False)]
    rows["customer"] = columns["ids"].take(rows.index.to_numpy()).to_pandas().array
    has_credit = rows.groupby(keys)["value"].transform("min") < 0
    amounts = rows.groupby([*keys, "time"])["value"]
    differs = amounts.transform("min") < amounts.transform("max")
    if (conflicts := rows.index[differs & ~has_credit]).size:
        fix = (
            "Their order is unknown. Give the date from which each version applies as "
            f"{keyword('start')}, or keep one version with {keyword('query')}. If they are items "
            f"that add up, name the item's column too, or give {keyword('subscription_id', [])}."
        )
        problem = "has versions with the same start and different amounts"
        raise table.refuse(names[0], conflicts.to_numpy(), problem, fix, subscription_id=[[]])
    return codes


def truncate_versions(
    customer_index: Ints, columns: Columns, rate: Floats, *, is_invoiced: bool
) -> Ints:
    """Return each row's end, moved back to the start of its subscription's next version.

    Of the versions that start on one day, the latest by `time` is kept. Failing that it is a paid
    one that lasts, with the latest end date: an empty end is an earlier state than a dated one.
    Adjustments add to the version before them. They are the lines that start together with a
    credit, and invoice lines for the rest of a term.
    """
    subscription, start, end = (columns[name] for name in ("subscription", "day", "end"))
    priorities = np.where(end >= LATEST_END, -1, end), rate != 0, start < end
    time = columns.get("time", start)
    order = np.lexsort((*priorities, time, subscription, customer_index))
    start, end = start.take(order), end.take(order)
    is_first = run_starts(customer_index.take(order)) | run_starts(subscription.take(order))
    is_new_day = is_first | run_starts(start)
    is_adjustment = rate.take(order) < 0
    if is_invoiced:
        is_adjustment |= is_new_day & ~is_first & ~run_starts(end)
    version = is_new_day.cumsum() - 1
    replaces = (summed(version, is_adjustment) == 0).take(version)
    # The row that is kept of a version is its last, so the others end as they start.
    offset = is_first.cumsum() << 32
    starts = offset + np.where(replaces, start, NEVER)
    next_start = np.minimum.accumulate(starts[::-1])[::-1][1:] - offset[:-1]
    end[:-1] = np.minimum(end[:-1], next_start)
    truncated = np.empty_like(end)
    truncated[order] = end
    return np.asarray(truncated)


def find_overlapping_rows(customer_index: Ints, columns: Columns) -> pd.DataFrame:
    """Return the rows of the customers who have overlapping rows. Rows are in order of day."""
    start, end = columns["day"], columns["end"]
    overlaps = (customer_index[1:] == customer_index[:-1]) & (start[1:] < end[:-1])
    index = np.flatnonzero(np.isin(customer_index, customer_index[1:][overlaps], kind="table"))
    rows = {name: columns[name].take(index) for name in ("row", "day", "end", "value")}
    # A customer's first row identifies them among all parts.
    owners = customer_index.take(index)
    return pd.DataFrame({"customer": rows["row"].take(owners.searchsorted(owners)), **rows})


def check_no_versions(
    table: Table, names: Sequence[Any], rows: pd.DataFrame, *, is_invoiced: bool
) -> None:
    """Refuse paid `rows` that overlap and share a value in one of the id columns `names`.

    Invoice lines that end together do add up, so those are refused only if they are duplicates.
    """
    rows = rows[(rows["value"].abs() > 0) & (rows["day"] < rows["end"])]
    for name in names if len(rows) else ():
        coded = rows.assign(id=table.take(rows["row"].to_numpy(np.intp)).id_codes(name))
        coded = coded[coded["id"] >= 0]
        has_credit = coded.groupby(["customer", "id", "day"])["value"].transform("min") < 0
        coded = coded[~has_credit]
        previous_end = coded.groupby(["customer", "id"])["end"].shift()
        is_version = coded["day"] < previous_end
        if is_invoiced:
            is_duplicate = coded.duplicated(["customer", "id", "day", "end", "value"])
            is_version &= (coded["end"] != previous_end) | is_duplicate
        if is_version.any():
            fix = (
                "They would be added up. If they are versions of one subscription, give "
                f"{keyword('subscription_id', name)}; if they do add up, "
                f"{keyword('subscription_id', [])}."
            )
            problem = "repeats in rows that overlap in time"
            repeated = np.sort(coded["row"][is_version].to_numpy(np.intp))
            raise table.refuse(name, repeated, problem, fix, subscription_id=[name, []])
