"""Redraw the manual's pictures, each from the example above it: python -m docs.draw [PAGE ...]

A page's Python blocks run in order. Where a picture follows one, it shows that block's value: a
chart as it is saved, and a report or the explorer as Chromium shows it.
"""

import re
import shutil
import sys
from contextlib import chdir, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from IPython.core.interactiveshell import InteractiveShell
from IPython.utils.capture import capture_output
from PIL import Image, ImageOps
from playwright.sync_api import sync_playwright

from tests.browser import assert_charts_drawn
from tests.notebook import lab
from valuekm.notebook.explorer import Explorer

DOCS = Path(__file__).resolve().parent
EXAMPLE = re.compile(r"^```python\n(.*?)^```\n(?:\n!\[[^\n]*\]\((\S+)\))?", re.M | re.S)
SCALE = 1.5


@contextmanager
def browser_page(width, height):
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        yield browser.new_page(
            viewport={"width": width, "height": height}, device_scale_factor=SCALE
        )


def draw_report(report, picture):
    with browser_page(900, 1010) as page:
        page.goto(report.resolve().as_uri())
        assert_charts_drawn(page)
        page.screenshot(path=picture)


def draw_explorer(code, picture):
    folder = Path.cwd()
    lab.write_notebook(folder / "explorer.ipynb", code.strip())
    with lab.serve(folder) as address, browser_page(1400, 1400) as page:
        page.goto(address("lab/tree/explorer.ipynb"), timeout=120_000)
        lab.run_all(page)
        page.locator(lab.CHART).wait_for()
        page.locator(".vk-explorer").screenshot(path=picture)


def draw(value, code, picture):
    if isinstance(value, Path):
        draw_report(value, picture)
    elif isinstance(value, Explorer):
        draw_explorer(code, picture)
    else:
        value.save(picture, scale_factor=SCALE)
    image = ImageOps.expand(Image.open(picture).convert("RGB"), border=16, fill="white")
    # A palette keeps the file small.
    image.quantize(method=Image.Quantize.MAXCOVERAGE, dither=Image.Dither.NONE).save(
        picture, optimize=True
    )


def main(names):
    shell = InteractiveShell.instance()
    for page in [DOCS / f"{name}.md" for name in names] or sorted(DOCS.glob("*.md")):
        examples = EXAMPLE.findall(page.read_text(encoding="utf-8"))
        while examples and not examples[-1][1]:
            examples.pop()
        shell.reset()
        with TemporaryDirectory() as folder, chdir(folder):
            for code, picture in examples:
                with capture_output(display=False):
                    ran = shell.run_cell(code)
                ran.raise_error()
                if picture:
                    draw(ran.result, code, DOCS / picture)
                    print(picture)


if __name__ == "__main__":
    main(sys.argv[1:])
