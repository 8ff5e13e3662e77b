"""How results show themselves: as blocks, in a notebook, in a report or as plain text."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from html import escape
from numbers import Integral, Real
from typing import Any, Literal

import pandas as pd
import pyarrow as pa

from valuekm.charts.output import mimebundle, needs_picture
from valuekm.core.errors import DataError
from valuekm.core.measures import number

# MathJax reads the page after entities are decoded, so escaping "$" would not stop it from
# typesetting "$5 to $10". These are the classes that its versions 2 and 3 leave alone.
_NO_MATH = "tex2jax_ignore mathjax_ignore"
#: What a browser would break in two: "< 0.001", "-£3", "2025-01-31", "12 points" and "p-value".
_FIGURE = re.compile(
    r"((?<![^ (])(?:[<>≤≥] [\d.,]+|\d{4}(?:-\d\d){1,2}|p-value"
    r"|(?:to )?[-+][^\w\s]?\d[\d.,]*(?: points| [A-Z]{3}\b)?|[\d.,]+ (?:points|[A-Z]{3})\b))"
)
_TAGS = {"plain": "span", "headline": "strong", "note": "em"}


@dataclass(frozen=True)
class Text:
    """A paragraph. It is never read as markup."""

    text: str
    tone: Literal["plain", "headline", "note"] = "plain"


@dataclass(frozen=True)
class Figure:
    """A chart, whose Vega-Lite spec is built only if it is shown."""

    make_spec: Callable[[], dict[str, Any]]

    def _ipython_display_(self) -> None:
        show(self)


@dataclass(frozen=True, eq=False)
class Grid:
    """A small table, shown whole and without its index."""

    frame: pd.DataFrame
    caption: str = ""
    #: A line under the table.
    footnote: str = ""


Block = Text | Figure | Grid


class Shown:
    """Something that shows its `blocks` when typed into a cell, and their text when printed."""

    def blocks(self) -> list[Block]:
        """What to show, in order."""
        raise NotImplementedError

    def _ipython_display_(self) -> None:
        show(*self.blocks())

    def __repr__(self) -> str:
        return "\n\n".join(plain(block) for block in self.blocks() if not isinstance(block, Figure))


def as_block(part: Any) -> Block:
    """Text, a table or a Series as a block. A table has the labels and digits that pandas shows."""
    if isinstance(part, Block):
        return part
    if isinstance(part, str):
        return Text(part)
    if hasattr(part, "__arrow_c_stream__") and not isinstance(part, pd.DataFrame | pd.Series):
        table = pa.table(part.to_frame() if hasattr(part, "to_frame") else part)
        # A gap in a column must not turn the year 2010 into 2010.0.
        part = table.to_pandas(integer_object_nulls=True)
    if not isinstance(part, pd.DataFrame | pd.Series):
        raise DataError(
            f"A {type(part).__name__} cannot be shown. Give text, a table, a Series, or a "
            "result's .figure() or .grid()."
        )
    frame = (
        part
        if isinstance(part, pd.DataFrame)
        else part.to_frame("" if part.name is None else part.name)
    )
    rows, names = _levels(frame.index), [str(name or "") for name in frame.index.names]
    if frame is part and names == [""] and frame.index.equals(pd.RangeIndex(len(frame))):
        rows, names = [], []  # mere row numbers
    names += [" / ".join(filter(None, each)) for each in zip(*_levels(frame.columns), strict=True)]
    cells = pd.DataFrame([*rows, *(_texts(values) for _, values in frame.items())], index=names).T
    across = " / ".join(str(name) for name in frame.columns.names if name is not None)
    return Grid(cells, f"Columns: {across}." if across else "")


def _levels(index: pd.Index) -> list[list[str]]:
    places = list(range(index.nlevels))
    return [_texts(labels) for _, labels in index.set_names(places).to_frame().items()]


def _texts(values: pd.Series) -> list[str]:
    lines = values.to_frame().to_string(index=False, header=False).split("\n")
    cells = zip(lines, values.isna(), strict=False)  # with no rows, pandas writes a notice
    return ["n/a" if missing else line.strip() for line, missing in cells]


def show(*blocks: Block) -> None:
    """Display blocks in a notebook or a report."""
    from IPython.display import display

    for block in blocks:
        if isinstance(block, Figure):
            data, metadata = mimebundle(block.make_spec(), picture=needs_picture())
        else:
            data, metadata = {"text/html": html(block), "text/plain": plain(block)}, {}
        display(data, metadata=metadata, raw=True)


def html(block: Text | Grid) -> str:
    """A block as HTML, all of its text escaped. It sets no colours, and so suits any theme."""
    if isinstance(block, Text):
        tag = _TAGS[block.tone]
        return f'<p class="vk-{block.tone} {_NO_MATH}"><{tag}>{escape(block.text)}</{tag}></p>'
    columns = _columns(block.frame)

    def row(tag: str, place: int) -> str:
        # With its heading on each cell, a narrow page can stack a row.
        cells = (
            f'<{tag} style="text-align:{side}" data-label="{escape(texts[0])}">'
            f"{_unbroken(texts[place])}</{tag}>"
            for texts, side in columns
        )
        return f"<tr>{''.join(cells)}</tr>"

    caption, footnote = (
        text and f'<p class="vk-caption">{escape(text)}</p>'
        for text in (block.caption, block.footnote)
    )
    body = "".join(row("td", place + 1) for place in range(len(block.frame)))
    return (
        f'<div class="vk-grid {_NO_MATH}" style="overflow-x:auto">{caption}'
        f'<table class="dataframe"><thead>{row("th", 0)}</thead><tbody>{body}</tbody></table>'
        f"{footnote}</div>"
    )


def _unbroken(cell: str) -> str:
    """A cell's text, in which no line ends inside a figure."""
    return "".join(
        f'<span style="white-space:nowrap">{escape(part)}</span>' if place % 2 else escape(part)
        for place, part in enumerate(_FIGURE.split(cell))
    )


def plain(block: Text | Grid) -> str:
    """A block as plain text."""
    if isinstance(block, Text):
        return block.text
    padded = []
    for texts, side in _columns(block.frame):
        pad, width = str.ljust if side == "left" else str.rjust, max(map(len, texts))
        padded.append([pad(text, width) for text in texts])
    rows = ["  ".join(cells).rstrip() for cells in zip(*padded, strict=True)]
    return "\n".join([block.caption, *rows, block.footnote]).strip("\n")


def _columns(frame: pd.DataFrame) -> list[tuple[list[str], str]]:
    """Each column's heading and cells, and the side to align them on: right, for figures."""
    columns: list[tuple[list[str], str]] = []
    for name, values in frame.items():
        cells = [_cell(value) for value in values]
        figures = [bool(re.match(r"\W*\d", cell)) for cell in cells if cell not in ("", "n/a")]
        side = "right" if columns and 2 * sum(figures) >= max(len(figures), 1) else "left"
        columns.append(([str(name), *cells], side))
    return columns


def _cell(value: object) -> str:
    if value is None or value is pd.NA or value is pd.NaT:
        return "n/a"
    if isinstance(value, bool) or not isinstance(value, Real):
        return str(value)
    return f"{int(value):,}" if isinstance(value, Integral) else number(float(value))
