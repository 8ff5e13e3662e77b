"""A trial's report: competing risks, names, and its figure as a file."""

import numpy as np
import pytest

import valuekm as vk
from tests.analyses import test_recurrent, test_trials
from tests.reporting.conftest import trial, write_template
from valuekm.core.options import Typed

COLUMNS = {"time": "days", "event": "end", "event_value": "relapse", "by": "arm"}


@pytest.fixture
def data():
    rows = trial()
    ends = np.where(rows.index % 3, "relapse", "death")
    return rows.assign(end=np.where(rows.died, ends, "alive"))


def test_competing_risks_and_the_figure_from_flags(make, data, tmp_path):
    flags = {"competing": Typed("death"), "names": Typed("A=Drug,B=Placebo")}
    figure = {"hazard_ratio": True, "event_counts": True, "figure": tmp_path / "figure 1.svg"}
    made = make("survival", data, **COLUMNS, **flags, **figure)
    assert made.summary["decision"] == {"Drug": "worse"}
    assert made.summary["figures"]["competing"] == (data.end == "death").sum()
    assert "Gray's test" in made.text
    assert "Each curve is a Kaplan-Meier" not in made.text
    picture = figure["figure"].read_text(encoding="utf-8")
    assert "Cause-specific hazard ratio (95% interval) against Placebo" in picture
    assert "Cumulative events" in picture


@pytest.mark.parametrize(("name", "start"), [("f.png", b"\x89PNG"), ("f.PDF", b"%PDF")])
def test_an_empty_flag_censors_and_any_format_is_saved(make, data, tmp_path, name, start):
    made = make("survival", data, **COLUMNS, competing=Typed(""), figure=tmp_path / name)
    assert "have not relapsed" in made.summary["finding"]
    assert (tmp_path / name).read_bytes().startswith(start)


def test_a_tiny_group_gets_no_hazard_ratio_on_the_plot(make, data):
    data.loc[:1, "arm"], rest = "Tiny", data.arm != "B"
    made = make(
        "survival", data[rest | (data.index < 2)], **COLUMNS, competing=[], hazard_ratio=True
    )
    assert "Tiny" not in made.path.read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("options", "message"),
    [({"figure": "f.jpg"}, "does not end in .svg"), ({"figure": True, "each": "arm"}, "one chart")],
)
def test_a_figure_that_cannot_be_saved_is_refused(make, data, options, message):
    with pytest.raises(vk.DataError, match=message):
        make("survival", data, **COLUMNS, **options)


def test_the_finding_is_the_comparison_where_the_curves_alone_would_mislead(make):
    columns = {"time": "months", "event": "end", "by": "arm", "horizon": 12}
    within = make("survival", test_trials.confounded(), **columns, strata="stage")
    assert "within strata is clearly longer" in within.summary["finding"]
    assert "That ignores the strata." in within.text
    crossing = make("survival", test_trials.changing(2, 0.2), **columns).summary
    assert "but the curves cross" in crossing["finding"]
    assert any("not proportional" in caution for caution in crossing["cautions"])


def test_a_log_of_events_is_reported_as_a_count(make):
    log, roster = test_recurrent.tables()
    columns = test_recurrent.COLUMNS
    made = make("retention", log, roster=roster, **columns, period="day", by="arm", horizon=301)
    assert "the mean number of events per subject is 0.893 for placebo" in made.text
    assert "money" not in made.text.partition("To reproduce")[0]


def test_a_templates_own_parameter_named_figure_stays_its_own(make, tmp_path):
    template = write_template(tmp_path / "own.ipynb", "print(figure + 1)", parameters="figure = 1")
    assert "42" in make(template, figure="41").text
    with pytest.raises(vk.DataError, match="no chart to save"):
        make(write_template(tmp_path / "bare.ipynb", "1", parameters="x = 1"), figure=True)
