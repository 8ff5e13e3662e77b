"""What the parsers of text columns share."""

from collections.abc import Callable
from string import ascii_lowercase
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from valuekm.core.arrays import Bools, Ints
from valuekm.core.threads import WORKERS, on_threads
from valuekm.data.reader.reading import Misread

_PHRASES = (
    "blank,null,missing,unknown,unk,no data,not available,not applicable,not assessed,"
    "not collected,not done,not evaluated,not known,not recorded,not reported"
)
#: These are no amounts, but "Unknown" is a label like any other beside grades 1 and 2.
LABEL_WORDS = _PHRASES.replace("null,", "").replace(",", "|")
#: How programs write "no value", in lower case. Among labels or text ids these can be real.
MISSING_WORDS = frozenset(
    {"na", "n/a", "n.a.", "#n/a", "#nv", "<na>", "nan", "nat", "none", "\\n", ".", "-", "–", "—"}
    | {"--", "'--", "0000-00-00", "[na]", "[n/a]", "[discrepancy]", "[pending]", "[completed]"}
    | {form.format(words) for words in _PHRASES.split(",") for form in ("{}", "[{}]", "({})")}
    | {f".{letter}" for letter in ascii_lowercase}  # SAS's and Stata's kinds of missing
)
T = TypeVar("T")
_SAMPLE = 200
_WORTH_THREADS = 200_000


def is_text(column: pa.ChunkedArray) -> bool:
    return bool(pa.types.is_string(column.type) or pa.types.is_large_string(column.type))


def in_parallel(function: Callable[[Any], Any], column: pa.ChunkedArray) -> pa.ChunkedArray:
    """Run a cell-by-cell Arrow function on several cores. Arrow itself would use one."""
    if len(column) < _WORTH_THREADS:
        return function(column)
    step = -(-len(column) // WORKERS)
    parts = on_threads(function, [column.slice(at, step) for at in range(0, len(column), step)])
    return pa.chunked_array([chunk for part in parts for chunk in part.chunks], parts[0].type)


def cast(column: pa.ChunkedArray, kind: pa.DataType) -> pa.ChunkedArray:
    """Arrow's strict conversion, which raises ArrowInvalid on any cell that does not fit."""
    # A cast that fails still visits every cell of a chunk, so let it fail early.
    if len(column) > 10 * _SAMPLE:
        column.slice(0, _SAMPLE).cast(kind)
    return in_parallel(lambda part: part.cast(kind), column)


def sample(text: pa.ChunkedArray) -> pa.ChunkedArray:
    """The first cells that hold something."""
    head = text.slice(0, _SAMPLE).drop_null()
    return head if len(head) else text.drop_null().slice(0, _SAMPLE)


def matches(text: Any, pattern: str) -> Bools:
    """Which cells match a regular expression in full."""
    return flags(pc.match_substring_regex(text, f"^(?:{pattern})$"))


def flags(mask: Any) -> Bools:
    """An Arrow mask for NumPy, with null as false."""
    return np.asarray(mask.fill_null(False), dtype=bool)


def blank(text: Any, mask: Any) -> Any:
    """The column with nulls where the mask is true."""
    return pc.if_else(mask, None, text) if pc.any(mask).as_py() else text


def trimmed(text: pa.ChunkedArray) -> pa.ChunkedArray:
    """Text without the spaces around it, and null where nothing is left."""
    text = in_parallel(pc.utf8_trim_whitespace, text)
    return blank(text, pc.equal(pc.binary_length(text), 0))


def says_missing(text: pa.ChunkedArray) -> pa.ChunkedArray:
    """Which cells of trimmed text are one of the words for "no value"."""
    words = pa.array(sorted(MISSING_WORDS), text.type)
    return in_parallel(lambda part: pc.is_in(pc.ascii_lower(part), words), text)


def filled(text: pa.ChunkedArray) -> pa.ChunkedArray:
    """Trimmed text, with null for every way of writing "no value"."""
    text = trimmed(text)
    return blank(text, says_missing(text))


def strictly(text: pa.ChunkedArray, convert: Callable[[pa.ChunkedArray], T]) -> T:
    """Run one of Arrow's conversions, a second time without spaces and "NA" if that could help."""
    try:
        return convert(text)
    except pa.ArrowInvalid:
        convert(filled(sample(text)))
        return convert(filled(text))


def plain_dictionary(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """A dictionary column in the types that pandas and Arrow's kernels take."""
    kind = column.type
    words = pa.large_string() if pa.types.is_string_view(kind.value_type) else kind.value_type
    return column.cast(pa.dictionary(pa.int32(), words, kind.ordered))


def distinct(column: pa.ChunkedArray) -> tuple[Ints, pa.ChunkedArray]:
    """Each cell's position among the distinct values, -1 for null, and those values."""
    encoded = in_parallel(lambda part: plain_dictionary(part.dictionary_encode()), column)
    encoded = encoded.unify_dictionaries()
    if not encoded.num_chunks:
        return np.empty(0, np.int32), column
    codes = pa.chunked_array([chunk.indices for chunk in encoded.chunks])
    codes = codes.fill_null(-1) if codes.null_count else codes
    return codes.to_numpy(), pa.chunked_array([encoded.chunks[-1].dictionary])


def by_distinct(
    text: pa.ChunkedArray, parse: Callable[[pa.ChunkedArray], NDArray[Any]], missing: Any
) -> NDArray[Any]:
    """Parse each distinct value once. `parse` sees only trimmed text that holds a value."""
    codes, values = distinct(text)
    values = filled(values)
    present = np.flatnonzero(flags(values.is_valid()))
    parsed = np.full(len(values) + 1, missing)
    try:
        if present.size:
            parsed[present] = parse(values.drop_null())
    except Misread as misread:
        misread.rows = first_rows(codes, present[np.asarray(misread.rows)])
        raise
    return parsed[codes]


def first_rows(codes: Ints, wanted: Any) -> list[int]:
    """Where the first three of the wanted codes first stand."""
    return [int(np.argmax(codes == code)) for code in wanted[:3]]
