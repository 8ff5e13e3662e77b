"""Where a report's files go, and what they must not replace."""

import hashlib
import html
import json
import os
import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from pathlib import Path

from valuekm.core.errors import DataError
from valuekm.core.keywords import keyword
from valuekm.core.options import Location
from valuekm.reporting.catalog import KEY
from valuekm.reporting.request import Request

#: The path of the "page", and of the "json", "notebook" and "figure" if they were asked for.
Files = dict[str, Path]

_COMPANIONS = {"json": [".json"], "notebook": [".ipynb"], "figure": [".svg", ".png", ".pdf"]}
_RESERVED = re.compile(r"|index|con|prn|aux|nul|com\d|lpt\d", re.IGNORECASE)
#: What every release has put in each kind of file that it writes.
_SIGNATURES = {
    ".html": r"<footer>Made with valuekm [^<]*</footer>\s*</main>",
    ".json": r'\A{\s*"format": \d+,\s*"valuekm": ',
    ".ipynb": rf'"{KEY}": {{\s*"executed": true',
}


def files_of(request: Request, stem: str | None = None) -> Files:
    """The files of a report. With `each` they are the index's, or those of the page `stem`."""
    options = request.options
    if options.each is None:
        page = Path(options.output or ".").expanduser()
        if os.path.isdir(page) or str(options.output).endswith(("/", os.sep)):  # noqa: PTH112
            page /= f"{request.name}.html"
    elif options.figure:
        raise DataError(
            f"{keyword('figure')} saves one chart, and {keyword('each')} makes many reports. "
            f"Choose one value with {keyword('rows')}."
        )
    elif options.notebook in (None, True, False):
        page = folder(options.output or f"{request.name}-reports") / f"{stem or 'index'}.html"
    else:
        raise DataError(
            f"With {keyword('each')}, every notebook goes beside its report. "
            f"Give {keyword('notebook', True)}, with no file."
        )

    _check(page, request.inputs)
    if page.suffix.lower() not in (".html", ".htm"):
        raise DataError(f'A report is a web page, and "{page}" does not end in .html. Rename it.')
    files = {"page": page}
    for kind, suffixes in _COMPANIONS.items():
        if asked := getattr(options, kind):
            beside = asked is True or stem is not None
            files[kind] = page.with_suffix(suffixes[0]) if beside else Path(asked).expanduser()
            _check(files[kind], request.inputs)
            if files[kind].suffix.lower() not in suffixes:
                ending = " or ".join(suffixes)
                raise DataError(f"{keyword(kind, asked)} does not end in {ending}. Rename it.")
    if options.each is not None:  # these names are not the user's choice
        check_ours(path for path in files.values() if path.with_suffix(".html") == page)
    return files


def check_ours(paths: Iterable[Path]) -> None:
    """Refuse to write over anything but an earlier report's files."""
    for path in paths:
        if os.path.exists(path) and not _our_text(path):  # noqa: PTH110
            raise DataError(f'"{path}" was not written by valuekm. Move it, or use another folder.')


def stale(request: Request, written: Collection[Path], kept: Collection[str]) -> list[Path]:
    """Earlier files that a run of `each` outdates. The pages named in `kept` stay as they were.

    They are the pages of other values of its column, and what lay beside those or the new pages.
    """
    place, column = files_of(request)["page"].parent, str(request.options.each)
    pages = [path for path in written if path.suffix == ".html"]
    pages += [p for p in place.glob("*.html") if p.name not in kept and _is_part(p, column)]
    inputs = [path for path in request.inputs if os.path.isfile(path)]  # noqa: PTH113
    files = {page.with_suffix(suffix) for page in pages for suffix in _SIGNATURES} - {*written}
    return [path for path in files if _our_text(path) and not any(map(path.samefile, inputs))]


def folder(output: Location) -> Path:
    """The place for several reports."""
    path = Path(output).expanduser()
    if path.is_file() or path.suffix.lower() == ".html":
        raise DataError(f'Several reports need a folder, and "{path}" is a file. Name a folder.')
    return path


def file_stems(labels: Sequence[str]) -> list[str]:
    """A name for each label that is safe and distinct on any file system.

    >>> file_stems(["United Kingdom", "../x", "a/b", "A B"])
    ['United-Kingdom', 'x', 'a-b-c14cdd', 'A-B-fea4c5']
    """
    words = (re.findall(r"[^\W_]+", unicodedata.normalize("NFKC", label)) for label in labels)
    stems = ["-".join(found)[:48] for found in words]
    uses, seen = Counter(stem.casefold() for stem in stems), Counter[str]()
    for place, (stem, label) in enumerate(zip(stems, labels, strict=True)):
        if uses[stem.casefold()] > 1 or _RESERVED.fullmatch(stem):
            # A digest, and not a count, so that a label keeps its file when others come and go.
            digest = hashlib.sha256((label + "\0" * seen[label]).encode(errors="replace"))
            stems[place] = f"{stem or 'value'}-{digest.hexdigest()[:6]}"
            seen[label] += 1
    return stems


def _check(target: Path, inputs: Iterable[Path]) -> None:
    """Refuse to write over an input, under any of its names, or over a user's notebook."""
    # Unlike Path's, these two accept any text, and any parameter may be among the inputs.
    if not os.path.exists(target):  # noqa: PTH110
        return
    if not target.is_file():
        raise DataError(f'"{target}" is not an ordinary file. Choose another name.')
    if any(os.path.isfile(path) and target.samefile(path) for path in inputs):  # noqa: PTH113
        raise DataError(f'"{target}" is an input of this report. Choose another name.')
    if _is_users_notebook(target):
        raise DataError(f'"{target}" is a notebook that no report wrote. Choose another name.')


def _our_text(path: Path) -> str:
    """The text of a file that valuekm wrote; of any other, nothing."""
    with suppress(OSError, UnicodeDecodeError):
        if path.is_file() and re.search(
            _SIGNATURES[path.suffix.lower()], text := path.read_bytes().decode()
        ):
            return text
    return ""


def _is_part(page: Path, column: str) -> bool:
    """Whether a page is about a value of the column. A copy under another name is the user's."""
    heading = re.search(r'<p class="part">([^<]*)</p>', _our_text(page))
    label = heading and re.match(rf"(?is){re.escape(column)}: (.*)", html.unescape(heading[1]))
    # Given twice, a label gets the names that it would have in a collision.
    return bool(label and page.stem in file_stems([label[1]]) + file_stems([label[1]] * 2))


def _is_users_notebook(path: Path) -> bool:
    try:
        notebook = json.loads(path.read_bytes()) if path.suffix == ".ipynb" else {}
        return "cells" in notebook and "executed" not in notebook["metadata"].get(KEY, {})
    except (OSError, ValueError, KeyError, TypeError):
        return False
