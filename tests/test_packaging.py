"""A wheel holds only what pyproject.toml lists, though a checkout runs without the list."""

import tomllib
from pathlib import Path

ROOT = Path(__file__).parents[1]


def test_every_package_and_data_file_is_listed():
    listed = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["tool"]["setuptools"]
    patterns, packages = ["*.py", *listed["package-data"]["*"]], set()
    for top, folder in listed["package-dir"].items():
        for path in (ROOT / folder).rglob("*"):
            parts = path.relative_to(ROOT / folder).parts
            if path.is_file() and not any(part.startswith((".", "__pycache__")) for part in parts):
                assert any(map(path.match, patterns)), path
                packages.add(".".join([top, *parts[:-1]]))
    assert packages == set(listed["packages"])
