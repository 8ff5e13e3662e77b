"""Columns of labels, as codes into a short ordered list."""

import unicodedata
from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from valuekm.core.arrays import Ints
from valuekm.core.errors import DataError
from valuekm.core.groups import MISSING
from valuekm.data.reader.columns import Column, as_arrow, as_numpy
from valuekm.data.reader.reading import Misread, Reading
from valuekm.data.reader.text import distinct, first_rows, is_text
from valuekm.data.reader.values import keeps_dtype, read_values, typed_text

#: Each row's position among the labels, and the labels.
Groups = tuple[Ints, tuple[Any, ...]]


def folded(label: object) -> str:
    """A label or a column's name, with its case, spaces and letter widths set aside."""
    return "".join(unicodedata.normalize("NFKC", str(label)).casefold().split())


def read_groups(column: Column, reading: Reading) -> Groups:
    """The labels in use, in category order or else sorted, with the missing ones last."""
    array = as_numpy(column)
    if array is not None and array.dtype.kind in "biu":
        return _of_whole_numbers(array)
    if array is None and _is_categorical(column):
        categories = read_values(column).array
        assert isinstance(categories, pd.Categorical)
        return _in_use(categories.codes, categories.categories.tolist())
    if isinstance(column, pa.ChunkedArray) and pa.types.is_string_view(column.type):
        return _of_text(column, reading)  # Polars' text, of which only the labels need converting
    if array is None or array.dtype.kind in "OUST":
        typed = isinstance(column, pd.Series) and keeps_dtype(column.dtype)
        if not typed and is_text(text := as_arrow(column)):
            return _of_text(text, reading)
    codes, labels = pd.factorize(read_values(column), sort=True)
    return _in_use(codes, labels.tolist())


def settled(text: "pd.Series[Any]", reading: Reading) -> "pd.Series[Any]":
    """Text as a Categorical, so that the choice made with `labels` travels with the values."""
    codes, labels = read_groups(text, reading)
    categories = pd.Categorical.from_codes(codes, dtype=pd.CategoricalDtype(list(labels)))
    return pd.Series(categories.remove_categories([MISSING] if MISSING in labels else []))


def crossed(parts: Sequence[Groups]) -> Groups:
    """The combinations of several columns' labels that occur, as "a / b"."""
    codes, labels = parts[0]
    for other_codes, others in parts[1:]:
        codes, pairs = _of_whole_numbers(codes.astype(np.int64) * len(others) + other_codes)
        labels = tuple(f"{labels[p // len(others)]} / {others[p % len(others)]}" for p in pairs)
    if len(parts) > 1 and len(set(labels)) < len(labels):
        raise DataError(
            'Two groups get the same name when their labels are joined with " / ". '
            "Rename the labels that hold a slash."
        )
    return codes, labels


def _is_categorical(column: Column) -> bool:
    if isinstance(column, pa.ChunkedArray):
        return bool(pa.types.is_dictionary(column.type))
    return isinstance(column.dtype, pd.CategoricalDtype)


def _of_whole_numbers(array: Any) -> Groups:
    if not array.size:
        return np.empty(0, np.intp), ()
    low, high = int(array.min()), int(array.max())
    if high - low > max(array.size, 1000) or high >= 2**63:
        codes, labels = pd.factorize(array, sort=True)
        return codes, tuple(labels.tolist())
    span = np.arange(low, high + 1, dtype=np.int64).astype(array.dtype)
    codes = np.subtract(array, low, dtype=np.intp, casting="unsafe")
    # The two ends are in use by definition.
    return (codes, tuple(span.tolist())) if span.size <= 2 else _in_use(codes, span.tolist())


def _in_use(codes: Ints, labels: list[Any]) -> Groups:
    """Drop the labels that no row has, and give the code -1 the last place, as MISSING."""
    codes = codes.astype(np.intp, copy=False)
    seen = np.zeros(len(labels) + 1, bool)
    seen[codes] = True
    if seen[:-1].all() and not seen[-1] and MISSING not in labels:
        return codes, tuple(labels)
    kept = [i for i in np.flatnonzero(seen[:-1]).tolist() if not _is_missing(labels[i])]
    places = np.full(seen.size, len(kept))
    places[kept] = np.arange(len(kept))
    missing = (MISSING,) if seen.sum() > len(kept) else ()
    return places[codes], (*(labels[i] for i in kept), *missing)


def _is_missing(label: object) -> bool:
    return label == MISSING if isinstance(label, str) else label != label


def _of_text(text: pa.ChunkedArray, reading: Reading) -> Groups:
    codes, spellings = distinct(text)
    labels = spellings.to_pylist()
    typed = typed_text(spellings, reading.decimal)
    labels = _spelled(labels, codes, reading.labels) if typed is None else typed.to_pylist()
    labels += [None] if text.null_count else []  # the last place is the one that code -1 reaches
    ordered = sorted({label for label in labels if label is not None} - {MISSING})
    place = {label: position for position, label in enumerate(ordered)}
    places = np.array([place.get(label, len(ordered)) for label in labels], np.intp)
    missing = [MISSING] if len(ordered) in places else []
    return places.take(codes), (*ordered, *missing)


def _spelled(written: list[str], codes: Ints, choice: str | None) -> list[str | None]:
    """The label that each spelling stands for; None if it is blank."""
    written = [unicodedata.normalize("NFC", label).strip() for label in written]
    alike: dict[str, list[int]] = {}
    for position, label in enumerate(written):
        alike.setdefault(folded(label), []).append(position)
    labels = [label or None for label in written]
    clashes = [same for key, same in alike.items() if key and len({written[i] for i in same}) > 1]
    if clashes and choice is None:
        raise Misread(
            first_rows(codes, sorted({written[i]: i for i in clashes[0][::-1]}.values())),
            "has labels that differ only in case or spaces",
            "Say whether they are one group.",
            labels=("merge", "keep"),
        )
    if clashes and choice == "merge":
        rows: Counter[str] = Counter()
        for label, count in zip(written, np.bincount(codes + 1)[1:].tolist(), strict=False):
            rows[label] += count
        for same in clashes:
            commonest = min((written[i] for i in same), key=lambda label: (-rows[label], label))
            for i in same:
                labels[i] = commonest
    return labels
