"""Ids that differ only in case. Ann@shop.com is ann@shop.com, but a0B need not be a0b."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from valuekm.data.reader.reading import ambiguous
from valuekm.data.reader.text import distinct, in_parallel, is_text, matches


class Twins(NamedTuple):
    """Some spellings of ids, and the spelling that each gives way to."""

    written: pa.Array
    chosen: pa.Array

    def merged(self, ids: pa.ChunkedArray) -> pa.ChunkedArray:
        """The ids, each in its chosen spelling."""

        def respell(part: pa.ChunkedArray) -> pa.ChunkedArray:
            return pc.coalesce(pc.take(self.chosen, pc.index_in(part, self.written)), part)

        return in_parallel(respell, ids) if is_text(ids) else ids


def find_twins(name: object, ids: pa.ChunkedArray, id_case: str | None) -> Twins | None:
    """The spellings to merge among some distinct ids, or None if there are none."""
    if id_case == "keep" or not is_text(ids):
        return None
    lower = in_parallel(pc.utf8_lower, ids)
    # Most ids are all in one case, which is far quicker to see than a repeat.
    if lower.equals(ids) or in_parallel(pc.utf8_upper, ids).equals(ids):
        return None
    codes, owners = distinct(lower)
    if len(owners) == len(ids):
        return None
    shared = np.bincount(codes)[codes] > 1
    ids, codes = ids.filter(shared), codes[shared]
    # Small letters sort last, so each id's plainest spelling comes first.
    order = pc.array_sort_indices(ids, order="descending").to_numpy()
    _, first, owner = np.unique(codes[order], return_index=True, return_inverse=True)
    ids = ids.take(order).combine_chunks()
    others = np.delete(np.arange(len(ids)), first)
    twins = Twins(ids.take(others), ids.take(first[owner[others]]))
    doubtful = np.flatnonzero(~matches(twins.written, r"[^@]+@[^@]+\.[^@]+"))
    if doubtful.size and id_case is None:
        pair = " and ".join(f'"{side[doubtful[0]]}"' for side in twins)
        raise ambiguous(
            f'Column "{name}" has ids that differ from another only in case ({doubtful.size:,}), '
            f"such as {pair}. Say whether those are one id.",
            id_case=("merge", "keep"),
        )
    return twins
