import shlex

import pytest

from valuekm import DataError
from valuekm.frontend.arguments import parse


def test_words_options_and_further_flags_are_told_apart():
    line = "a.ipynb -o r.html b.csv --as-of=2025-01-31 --cost -3 --no-final --top-n 007 --explore"
    given = parse(shlex.split(line), switches=["explore"])
    assert given.words == ("a.ipynb", "b.csv")
    assert (given.flags.pop("top_n"), given.flags.pop("explore")) == ("007", True)
    expected = {"output": "r.html", "as_of": "2025-01-31", "cost": -3, "final": False}
    assert given.options(list(expected), "") == expected


@pytest.mark.parametrize("text", ["None", "[1]", '{"a": 1}', "$x {y}", "ph.ecog", "", "1e3"])
def test_text_stays_as_it_was_typed(text):
    assert parse(["--title", text]).options(["title"], "").title == text


def test_json_and_notebook_take_a_file_or_nothing():
    given = parse(["--json", "--notebook", "n.ipynb"]).options(["json", "notebook"], "")
    assert (given.json, given.notebook) == (True, "n.ipynb")


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("--by", "--by requires an argument"),
        ("--by a --by b", "multiple times"),
        ("--finl --by a", 'Did you mean "final"'),
        ("--tiem days", 'Did you mean "time"'),
        ("--cost 3", "`cost` does not apply to %km"),
    ],
)
def test_a_mistake_is_a_data_error_and_not_an_exit(line, message):
    with pytest.raises(DataError, match=message):
        parse(line.split()).options(["time", "by"], "%km")
