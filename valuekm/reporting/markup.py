"""A template's Markdown and HTML, made fit for a page that may fetch nothing."""

import base64
import mimetypes
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from urllib.parse import unquote

import mistune
from bs4 import BeautifulSoup

from valuekm.core.errors import DataError

#: A cell's pasted images: each name's data, in base 64, by type.
Attachments = Mapping[str, Mapping[str, str]]


def from_markdown(text: str) -> str:
    """Markdown as HTML. A page typesets no maths, so unlike in nbconvert, "$" is only a sign."""
    renderer = mistune.HTMLRenderer(escape=False, allow_harmful_protocols=True)
    plugins = ["strikethrough", "table", "url", "task_lists", "def_list"]
    return str(mistune.create_markdown(renderer=renderer, plugins=plugins)(text))


def with_images(
    markup: str, folders: Sequence[Path], attachments: Attachments | None = None
) -> str:
    """HTML with its pasted and local images inside it, and a link for each one on the web."""
    if "<img" not in markup.lower():
        return markup
    soup = BeautifulSoup(markup, "html.parser")
    for image in soup.select("img[src]:not([src^='data:'])"):
        source = str(image["src"])
        if re.match(r"(?i)(https?:)?//", source):
            text = str(image.get("alt") or source)
            link = soup.new_tag("a", href=source, string=text)
            image.replace_with(text if image.find_parent("a") else link)
        else:
            image["src"] = _data_url(unquote(source), folders, attachments or {})
    return str(soup)


def _data_url(source: str, folders: Sequence[Path], attachments: Attachments) -> str:
    for name, bundle in attachments.items():
        if source == f"attachment:{unquote(name)}" and bundle:
            return "data:{};base64,{}".format(*next(iter(bundle.items())))
    name = source.removeprefix("file://").partition("?")[0]
    kind = mimetypes.guess_type(name, strict=False)[0] or ""
    for path in (folder / name for folder in folders):
        if kind.startswith("image/") and path.is_file():
            return f"data:{kind};base64,{base64.b64encode(path.read_bytes()).decode()}"
    raise DataError(f'The template shows "{source}", and no such image is in it or beside it.')
