"""Ids such as 0 and "guest", under which a shop files the orders of everyone it does not know."""

import re
from collections.abc import Mapping
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from valuekm.core.audit import Audit, AuditLine
from valuekm.core.errors import quoted
from valuekm.data.reader.columns import cell_text
from valuekm.data.reader.ids import read_ids
from valuekm.data.reader.text import blank

#: Ids are judged on about this many rows, among this many of the busiest.
SAMPLE, BUSIEST = 100_000, 100
_FEWEST_ROWS, _TOWERING = 10, 3
_WORDS = (
    "guest|gast|anon|anonymous|anonym|unknown|undefined|unidentified|unregistered|unassigned|"
    "missing|deleted|redacted|default|dummy|none|null|nil|nan|na|nobody|no|noreply|not ?set|"
    "walk ?in|cash|visitor"
)
#: In small letters, with a space for any punctuation.
_NAMED = rf"({_WORDS}) ?(customer|user|client|checkout|account|order|sale|id|e ?mail|reply)?"
_NUMBERED = r"0[0.-]*|-\d+(\.0)?|9{4,}(\.0)?|\?+"


def among(rows: Mapping[Any, int]) -> list[Any]:
    """The placeholders among the busiest ids, given each one's rows.

    Customer 0 may be real, so an id must both look like nobody's and tower over the others.
    """
    suspects = [name for name in rows if _looks_like_nobody(name)]
    others = sorted((n for name, n in rows.items() if name not in suspects), reverse=True)
    if not others:
        return []
    # The top tenth is passed over, so that a few wholesalers cannot hide a placeholder.
    usual = others[len(others) // 10]
    return [name for name in suspects if rows[name] >= max(_FEWEST_ROWS, _TOWERING * usual)]


def without(ids: pa.ChunkedArray) -> tuple[pa.ChunkedArray, Audit]:
    """The ids with placeholders made missing, and the audit's line."""
    sample = _sample(ids).drop_null()
    if pa.types.is_integer(ids.type):  # sorting numbers is ten times as fast as hashing them
        distinct, counts = np.unique(sample.to_numpy(), return_counts=True)
    else:
        distinct, counts = sample.value_counts().flatten()
    top = np.argsort(-np.asarray(counts))[:BUSIEST]
    found = among(dict(zip(distinct.take(top).tolist(), counts.take(top).tolist(), strict=True)))
    if not found:
        return ids, ()
    known = read_ids(blank(ids, pc.is_in(ids, pa.array(found, ids.type))))
    return known, lines(found, known.null_count - ids.null_count)


def lines(found: list[Any], rows: int) -> Audit:
    detail = (
        f"{quoted(sorted(str(cell_text(name)).strip() for name in found))} looks like a "
        "placeholder and has far more rows than other ids, so those rows count as having no "
        "customer. "
        "If it is a real customer, give them another id."
    )
    return (AuditLine("rows with a placeholder id", rows, detail, notable=True, kind="count"),)


def _looks_like_nobody(name: object) -> bool:
    text = str(cell_text(name)).strip().lower()
    words = " ".join(re.findall(r"[^\W_]+", text.partition("@")[0]))
    return bool(re.fullmatch(_NUMBERED, text) or re.fullmatch(_NAMED, words))


def _sample(ids: pa.ChunkedArray) -> pa.ChunkedArray:
    """Counting every id would slow a large log, and one that towers shows in a sample."""
    if len(ids) <= SAMPLE:
        return ids
    rng, share = np.random.default_rng(0), SAMPLE / len(ids)
    parts = [
        part.take(rng.choice(len(part), rng.binomial(len(part), share), replace=False))
        for part in ids.chunks
    ]
    return pa.chunked_array(parts, ids.type)
