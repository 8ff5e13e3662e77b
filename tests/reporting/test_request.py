"""Parameter files, and what a template declares."""

from pathlib import Path

import pytest

from tests.reporting.conftest import write_template
from valuekm import DataError
from valuekm.core.options import OPTIONS
from valuekm.reporting.catalog import EXAMPLES, load_template, templates
from valuekm.reporting.request import resolve


@pytest.fixture
def params(tmp_path):
    def written(text):
        (tmp_path / "p.yaml").write_text(text, encoding="utf-8")
        return tmp_path / "p.yaml"

    return written


def test_yaml_does_not_retype_values(params):
    file = params("control: 007\nby: NO\nas_of: 2025-01-31\ntitle: 1:30\nhorizon: 010\nvalue: ~")
    values = resolve("retention", "o.csv", {"params": file}).values
    expected = {"control": "007", "by": "NO", "as_of": "2025-01-31", "title": "1:30", "horizon": 10}
    assert values == expected | {"params": file}


def test_keywords_override_the_file_which_overrides_the_example(params):
    file = params("horizon: 3\ncost: 2\nfinal: true")
    values = resolve(
        "ecommerce-experiment", None, {"params": file, "cost": 0, "final": False}
    ).values
    assert [values[name] for name in ("arm", "horizon", "cost", "final")] == ["arm", 3, 0, False]


def test_paths_in_a_file_are_relative_to_it(params, tmp_path):
    file = params("template: experiment\ndata: o.csv\nroster: in/r.csv\njson: yes\noutput: r.html")
    request = resolve(file, None, {})
    assert Path(request.data) == tmp_path / "o.csv"
    assert Path(request.values["roster"]) == tmp_path / "in" / "r.csv"
    assert (Path(request.values["output"]), request.values["json"]) == (tmp_path / "r.html", True)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("custmer: id", 'No option "custmer". Did you mean "customer"?'),
        ("features: a", '`features` does not apply to the template "retention"'),
        ("by: a\nby: b", 'gives "by" twice'),
        ("- by", "a line per option"),
        ("by: [a", "is not YAML"),
        ("format: 2", "Upgrade valuekm"),
        ("horizon: soon", "Give a number"),
        ("params: other.yaml", "cannot name another"),
    ],
)
def test_a_faulty_file_is_refused(params, text, message):
    with pytest.raises(DataError, match=message):
        resolve("retention", "o.csv", {"params": params(text)})


@pytest.mark.parametrize(
    ("source", "data", "message"),
    [
        ("retension", "o.csv", 'Did you mean "retention"'),
        ("retention", None, "needs data"),
        ("mouse", "o.csv", 'example with its own data. For yours, name a template, such as "surv'),
        ("missing.ipynb", "o.csv", "Cannot read"),
    ],
)
def test_a_faulty_template_name_or_data_is_refused(source, data, message):
    with pytest.raises(DataError, match=message):
        resolve(source, data, {})


def test_a_template_s_own_parameters_are_read_as_their_defaults_are_typed(tmp_path):
    cell = "top: int = 5\nshare = 0.5\nbrief = False\ncode = '1'\nmonths = [1]\nanything = None"
    template = write_template(tmp_path / "t.ipynb", parameters=cell)
    given = dict.fromkeys(("top", "share", "code", "months", "anything"), "007") | {"brief": "yes"}
    expected = {
        "top": 7,
        "share": 7,
        "code": "007",
        "months": [7],
        "anything": "007",
        "brief": True,
    }
    assert resolve(template, None, given).values == expected
    with pytest.raises(DataError, match='Did you mean "months"'):
        resolve(template, None, {"month": "1"})


@pytest.mark.parametrize("name", templates())
def test_our_templates_preset_no_data_and_no_column(name):
    defaults = load_template(name).defaults
    named = ["data", *(n for n, option in OPTIONS.items() if option.kind != "plain")]
    assert [n for n in named if defaults.get(n) is not None] == []


@pytest.mark.parametrize("name", EXAMPLES)
def test_every_example_has_a_title_and_says_where_its_data_come_from(name):
    request = resolve(name, None, {})
    assert request.title
    assert request.options.note
