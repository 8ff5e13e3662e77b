import doctest
import re
import shlex
from importlib import import_module
from pathlib import Path

import nbformat
import pytest
from IPython.core.interactiveshell import InteractiveShell

import valuekm as vk
from valuekm.cli import main

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
BLOCK = re.compile(r"^```(\w*)\n(.*?)^```", re.MULTILINE | re.DOTALL)
#: These set the project up, run this very suite, or take minutes.
NOT_RUN = re.compile(r"(python run\.py|pip install) |python -m benchmarks\.")


def text(page):
    return page.read_text(encoding="utf-8")


def run_commands(block):
    for line in block.replace("\\\n", "").splitlines():
        if not NOT_RUN.match(line):
            program, *arguments = shlex.split(line, comments=True)
            assert program == "valuekm"
            assert main(arguments) == 0, line


#: The recipes have tests of their own, which make their files.
RUNNABLE = [page for page in PAGES if BLOCK.search(text(page)) and page.name != "recipes.md"]


@pytest.mark.parametrize("page", RUNNABLE, ids=lambda page: page.name)
def test_every_snippet_runs(page, tmp_path, monkeypatch, request):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path / "ipython"))
    shell = InteractiveShell.instance()
    try:
        if page.name == "spark.md":
            shell.push({"spark": request.getfixturevalue("spark")})
        for language, block in BLOCK.findall(text(page)):
            if language == "sh":
                run_commands(block)
            elif language == "yaml":  # its first line is a comment with the file's name
                Path(re.match(r"# (\S+)\n", block)[1]).write_text(block, encoding="utf-8")
            else:
                assert language in ("python", "ipython")
                shell.run_cell(block).raise_error()
    finally:
        InteractiveShell.clear_instance()


@pytest.mark.parametrize(
    "module",
    [
        ".".join(path.relative_to(ROOT).with_suffix("").parts)
        for path in sorted(ROOT.glob("valuekm/**/*.py"))
        if ">>> " in text(path)
    ],
)
def test_every_docstring_example_holds(module, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    failed, attempted = doctest.testmod(import_module(module))
    assert attempted > 0
    assert failed == 0


def test_every_public_name_has_an_example():
    public = [getattr(vk, name) for name in vk.__all__ if name != "datasets"]
    public += [getattr(vk.datasets, name) for name in vk.datasets.__all__]
    public += [getattr(vk.Panel, name) for name in dir(vk.Panel) if name.startswith("from_")]
    examples = doctest.DocTestParser().get_examples
    assert [each.__qualname__ for each in public if not examples(each.__doc__ or "")] == []


def markdown(file):
    if file.suffix == ".md":
        return BLOCK.sub("", text(file))
    cells = nbformat.read(file, as_version=4).cells
    return "\n".join(cell.source for cell in cells if cell.cell_type == "markdown")


LINKING = [*PAGES, ROOT / "CHANGELOG.md", ROOT / "notebooks" / "README.md"]
LINKING += sorted([*ROOT.glob("notebooks/*.ipynb"), *ROOT.glob("templates/*.ipynb")])


@pytest.mark.parametrize("page", LINKING, ids=lambda page: page.relative_to(ROOT).as_posix())
def test_every_link_leads_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", markdown(page)):
        file = page.parent / target if target else page
        assert file.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", markdown(file), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]


def test_every_page_that_the_code_names_exists():
    code = [*ROOT.glob("valuekm/**/*.py"), *ROOT.glob("benchmarks/**/*.py")]
    named = {page for file in code for page in re.findall(r"docs/[\w-]+\.md", text(file))}
    assert {page for page in named if not (ROOT / page).exists()} == set()


def test_the_readme_links_to_every_page():
    linked = set(re.findall(r"\]\(docs/([\w-]+\.md)", text(ROOT / "README.md")))
    assert linked == {page.name for page in ROOT.glob("docs/*.md")}
