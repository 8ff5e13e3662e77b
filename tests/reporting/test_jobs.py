"""Users' own templates, the kinds of data, `each`, and the files written beside a report."""

import json
from pathlib import Path

import duckdb
import nbformat
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import valuekm as vk
from tests.browser import assert_charts_drawn
from tests.reporting.conftest import LOG, Made, shop, trial, write_template
from valuekm.core.keywords import as_flags
from valuekm.frontend.arguments import parse
from valuekm.reporting.catalog import load_template
from valuekm.reporting.errors import ReportError
from valuekm.reporting.formats import FIRST_OPTIONS
from valuekm.reporting.template import Report

START = "import valuekm as vk\nfrom valuekm.reporting.template import Report\nr = Report(globals())"
PLAN = {"origin": "2024-06-01", "arm": "country", "control": "Spain", "horizon": 3}
PLAN["roster"] = shop()[["customer", "country"]].drop_duplicates()


def test_a_template_and_a_parameter_file_in_format_1_still_work(make):
    made = make(Path(__file__).parent / "format_1" / "monthly.yaml")
    # February's 5 + 15 against January's 80.
    assert (made.summary["finding"], made.summary["decision"]) == ("NO kept 25.0%.", True)
    expected = {"customers": 4, "kept": 0.25, "market": "NO", "target": 0.25, "control": "007"}
    assert made.summary["figures"] == expected | {"rows": 2}
    assert (made.soup.h1.text, made.headings) == ("Monthly review", ["Stores", "Audit"])
    assert "Never edit" not in made.text
    assert [row.td.text for row in made.soup.select("tbody tr")][:2] == ["(other)"] * 2
    assert "010" not in made.text  # each store has two customers


@pytest.mark.parametrize(
    ("name", "data", "options"),
    [
        ("survival", trial(), {"time": "days", "event": "died", "by": "arm"}),
        ("retention", shop(existing=200), {**LOG, "by": "country"}),
        ("experiment", shop(), {**LOG, **PLAN, "by": "cohort"}),
        ("uplift", shop(), {**LOG, **PLAN, "features": "baseline", "model": "tree", "splits": 2}),
    ],
)
@pytest.mark.parametrize("stored", ["format_1", "format_2"])
def test_a_copy_of_a_released_template_finds_what_today_s_does(make, stored, name, data, options):
    copy = make(Path(__file__).parent / stored / "released" / f"{name}.ipynb", data, **options)
    today = make(name, data, **options)
    assert copy.summary["decision"] == today.summary["decision"]
    assert copy.summary["figures"].items() <= today.summary["figures"].items()
    assert copy.headings[-3:] == ["Audit", "Method", "To reproduce"]


def test_what_a_template_stored_from_an_earlier_run_is_not_shown(make, tmp_path):
    template = write_template(tmp_path / "t.ipynb", "print('new')", "")
    notebook = nbformat.read(template, 4)
    notebook.cells[0].metadata.tags.append("skip-execution")
    for cell in notebook.cells:
        cell.outputs = [nbformat.v4.new_output("stream", text="stale")]
    nbformat.write(notebook, template)
    assert [pre.text for pre in make(template, trial()).soup.select("pre")] == ["new\n"]


def test_errors_and_notes_from_the_kernel_name_options_as_the_caller_does(make):
    data = trial().assign(died=["`by` as_of=1", "alive"] * 60)
    with as_flags():
        with pytest.raises(vk.DataError, match="--event-value") as refusal:
            make("survival", data, time="days", event="died")
        assert "--new-since 2024-02-01" in make("retention", shop(existing=200), **LOG).text
    assert '"`by` as_of=1"' in str(refusal.value)
    assert 'new_since="2024-02-01"' in make("retention", shop(existing=200), **LOG).text


def test_a_plain_notebook_shows_its_outputs_but_not_its_code_or_warnings(make, visit, tmp_path):
    template = write_template(
        tmp_path / "plain.ipynb",
        "import warnings; import pandas as pd; warnings.warn('careful')  # a secret",
        "print(greeting, len(pd.read_csv(data)))",
        "pd.DataFrame({'total': [42]})",
        "import valuekm as vk; vk.kaplan_meier(data, time='days', event='died').chart()",
        "import altair as alt; alt.Chart(pd.DataFrame({'x': [1]})).mark_bar().encode(x='x')",
        parameters="data = None\ngreeting = 'Hello'",
    )
    trial().to_csv(tmp_path / "trial.csv")
    made = make(template, tmp_path / "trial.csv", greeting="<b>007</b>")
    assert "<b>007</b> 120" in made.text
    assert made.soup.td.text == "42"
    assert not [word for word in ("careful", "secret") if word in made.soup.main.decode()]
    seen = visit(made.path)
    assert_charts_drawn(seen.page, at_least=2)
    assert seen.errors == seen.requests == []


@pytest.mark.parametrize(
    "convert", [pl.from_pandas, duckdb.from_df, lambda frame: frame.to_dict("list")]
)
def test_any_table_can_be_the_data(make, tmp_path, convert):
    cell = "r.record(n=vk.kaplan_meier(data, time='days', event='died').summary()['n'][0])"
    made = make(write_template(tmp_path / "t.ipynb", START, cell), convert(trial()))
    assert made.summary["figures"] == {"n": 120}


def test_the_options_for_reading_reach_the_data(make, tmp_path):
    (tmp_path / "t.csv").write_text("days;died\n1.250;1\n2.500;1\n")
    made = make("survival", tmp_path / "t.csv", time="days", event="died", decimal=",")
    assert made.summary["figures"]["follow_up"] == 2500


def test_the_code_at_the_end_includes_the_template_s_own_defaults(make, tmp_path):
    defaults = "data = None\ntime = 'days'\nevent = None"
    template = write_template(
        tmp_path / "t.ipynb", START, "r.code('survival')", parameters=defaults
    )
    code = make(template, trial(), event="died").code
    assert 'vk.kaplan_meier(data, time="days", event="died")' in code
    assert 'vk.report("t.ipynb", data, event="died")' in code


def test_json_holds_no_nan(make, tmp_path):
    cell = "r.record(a=np.nan, b={1: [np.inf, np.int8(2)]}, c=np.datetime64('2025'))"
    made = make(write_template(tmp_path / "t.ipynb", START, "import numpy as np", cell), trial())
    assert made.summary["figures"] == {"a": None, "b": {"1": [None, 2]}, "c": "2025"}


def test_the_kept_notebook_runs_again_beside_the_data(make, tmp_path, monkeypatch):
    trial().to_csv(tmp_path / "trial.csv")
    options = {"time": "days", "event": "died", "notebook": True, "output": tmp_path / "r.html"}
    make("survival", tmp_path / "trial.csv", **options)
    made = make("survival", tmp_path / "trial.csv", **options)  # it may replace its own notebook
    notebook = nbformat.read(tmp_path / "r.ipynb", 4)
    nbformat.validate(notebook)
    code = [cell for cell in notebook.cells if cell.cell_type == "code"]
    assert any(cell.outputs for cell in code)
    monkeypatch.chdir(tmp_path)
    exec("\n".join(cell.source for cell in code), variables := {})
    assert variables["page"].curves.headline == made.summary["finding"]


def test_a_data_error_in_the_kernel_is_a_data_error_and_spares_the_earlier_report(make, tmp_path):
    (tmp_path / "r.html").write_text("earlier")
    with pytest.raises(vk.DataError, match=r'^No column "ammount". Did you mean "amount"\?$'):
        make("retention", shop(), **LOG | {"value": "ammount"}, output=tmp_path / "r.html")
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"r.html": "earlier"}


@pytest.mark.parametrize(
    ("cell", "error"),
    [("1 / 0", "ZeroDivisionError"), ("raise SystemExit(0)", "SystemExit"), ("input()", "Stdin")],
)
def test_a_template_that_stops_early_writes_nothing(make, tmp_path, cell, error):
    template = write_template(tmp_path / "t.ipynb", cell, "print('the rest')", parameters="")
    with pytest.raises(ReportError, match=f"Cell 2 of the template raised {error}"):
        make(template, output=tmp_path / "r.html")
    assert list(tmp_path.iterdir()) == [template]


def test_each_splits_a_log_by_customer_and_keeps_the_whole_log_s_clock(make, tmp_path):
    orders = pd.DataFrame(
        [
            ("a", "2024-01-01", 10, "France"),
            ("a", "2024-02-01", 4, "Spain"),  # still France's customer
            ("b", "2024-01-01", 20, "Spain"),
            ("c", "2024-01-01", 30, "Italy/../x"),
            ("c", "2024-03-31", 3, "Italy/../x"),
        ],
        columns=["customer", "date", "amount", "country"],
    )
    orders = pd.concat(orders.assign(customer=orders["customer"] + twin) for twin in "123")
    cells = (
        "assert 'values' not in globals()",
        "values = list(vk.customer_value(r.panel()).to_frame().estimate); r.record(values=values)",
    )
    defaults = "data = None\ncustomer = 'CUSTOMER'.lower()\ndate = 'date'\nvalue = None"
    template = write_template(tmp_path / "t.ipynb", START, *cells, parameters=defaults)
    index = make(template, orders, value="amount", each="country", output=tmp_path / "out")
    links = {link.text: link["href"] for link in index.soup.select("a")}
    assert links == {"France": "France.html", "Italy/../x": "Italy-x.html", "Spain": "Spain.html"}
    values = [Made(tmp_path / "out" / file).summary["figures"]["values"] for file in links.values()]
    assert values == [[10, 4, 0], [30, 0, 3], [20, 0, 0]]


def test_each_runs_our_templates_on_parts_of_a_log_and_of_a_file(make, tmp_path):
    orders = shop(existing=200)
    trial().to_csv(tmp_path / "trial.csv")
    index = make("retention", orders, **LOG, each="country")
    new = vk.Panel.from_transactions(orders, **LOG, keep="country", new_since="2024-02-01")
    spain = vk.revenue_retention(new.select({"country": "Spain"}))
    assert index.summary["reports"][1]["finding"] == spain.headline

    index = make("survival", tmp_path / "trial.csv", time="days", event="died", each="arm")
    arm_b = vk.kaplan_meier(trial().query("arm == 'B'"), time="days", event="died")
    assert arm_b.headline == index.summary["reports"][1]["finding"]
    assert "arm: B" in Made(index.path.with_name("B.html")).text


def test_the_index_quotes_every_page_at_one_time(make):
    lasts = {"A": 3, "B": 12, "C": 24}
    data = pd.DataFrame([(a, t, 1) for a, t in lasts.items()] * 5, columns=["arm", "t", "died"])
    index = make("survival", data, time="t", event="died", unit="month", each="arm")
    short, middle, long = (line.text for line in index.soup.select(".index p"))
    assert short.startswith("After 12 months, an estimated 0.0% of the 5 subjects have not died")
    assert middle.startswith("After 12 months")
    assert long.startswith("After 12 months")
    assert index.summary["reports"][2]["finding"].startswith("After 24 months")


def test_one_failure_among_each_does_not_stop_the_rest(make, tmp_path, capsys):
    cell = """
import os
if data.arm.iloc[0] == "<A>":
    raise vk.DataError("Row 1 is PAT-00000.")
if data.arm.iloc[0] == "B":
    os._exit(1)
r.finding(f"{len(data)} rows")"""
    template = write_template(tmp_path / "t.ipynb", START, cell)
    # A stream can be read only once, though the kernel that dies has to be given it again.
    stream = pa.Table.from_pandas(trial(("<A>", "B", "C"))).to_reader()
    with pytest.raises(ReportError, match="2 of 3 reports failed"):
        make(template, stream, each="arm", output=tmp_path / "out")
    written = {path.name: path.read_text() for path in (tmp_path / "out").iterdir()}
    assert written.keys() == {"index.html", "index.json", "C.html", "C.json"}
    reports = json.loads(written["index.json"])["reports"]
    assert [(r["file"], r["finding"]) for r in reports] == [(None, None)] * 2 + [
        ("C.html", "40 rows")
    ]
    assert "<A> This report failed." in Made(tmp_path / "out" / "index.html").text
    assert "PAT-" not in "".join(written.values())
    progress = capsys.readouterr().err
    assert "[1/3] A.html failed: Row 1 is PAT-00000." in progress
    assert "[2/3] B.html failed: The kernel died" in progress


@pytest.mark.parametrize(
    ("template", "data", "options"),
    [
        ("survival", trial(), {"each": "patient"}),
        ("retention", shop(), {**LOG, "each": "customer"}),
    ],
)
def test_each_refuses_ids(make, template, data, options):
    with pytest.raises(vk.DataError, match="holds no ids"):
        make(template, data, **options)


def test_a_format_1_parameter_keeps_its_meaning_when_an_option_takes_its_name(make, tmp_path):
    template = write_template(
        tmp_path / "rates.ipynb",
        "from valuekm.reporting.template import Report\nreport = Report(globals())",
        "report.record(rate=report.panel().size / per)\nreport.code('value')",
        parameters="data = None\ncustomer = None\ndate = None\nvalue = None\nper = 1000",
    )
    assert make(template, shop(), **LOG, per="100").summary["figures"] == {"rate": 2.4}


def test_every_option_that_format_1_did_not_have_says_so():
    assert len(FIRST_OPTIONS) == 58  # as in release 0.1.0


@pytest.mark.parametrize("name", ["rows", "query", "closed"])
def test_a_stored_template_s_own_parameter_never_becomes_an_option(make, tmp_path, name):
    parameters = f"data = None\ncustomer = None\ndate = None\nvalue = None\n{name} = 1000"
    cell = f"r.record(rate=r.panel().size / {name})"
    template = write_template(tmp_path / "t.ipynb", START, cell, parameters=parameters)
    flags = parse([f"--{name}", "100"]).flags
    assert make(template, shop(), **LOG, **flags).summary["figures"] == {"rate": 2.4}
    by_hand = {"data": shop(), **LOG, name: 100}
    assert Report(by_hand).panel().size == 240


def test_a_name_that_format_2_added_is_an_option_only_there_or_when_handed_over(tmp_path):
    def options(version, call):
        path = write_template(tmp_path / "t.ipynb", call, parameters="per = None")
        notebook = nbformat.read(path, 4)
        notebook.metadata["valuekm"] = {"format": version}
        nbformat.write(notebook, path)
        return load_template(path).options({"per": "year"})

    assert options(1, "Report(globals())") == {}
    assert (
        options(2, "Report(globals())")
        == options(1, "Report(globals(), per=per)")
        == {"per": "year"}
    )
