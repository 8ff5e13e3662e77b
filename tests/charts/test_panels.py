"""Many groups get a panel each, and no label is cut on a phone."""

import numpy as np
import pandas as pd
import pytest

import valuekm as vk
from tests.charts.scene import render
from valuekm.charts.theme import GREY
from valuekm.results.display import Grid, html


def fitted(names):
    """Group i has 40 subjects, of whom 4 (i + 1) have the event at 5 and the rest last to 10."""
    group = np.repeat(np.arange(len(names)), 40)
    died = np.tile(np.arange(40), len(names)) < 4 * (group + 1)
    return vk.kaplan_meier(time=np.where(died, 5, 10), event=died, by=np.array(names)[group])


SEVEN = fitted(list("abcdefg"))


@pytest.mark.parametrize("version", ["5.8", None])
def test_each_group_is_drawn_under_its_name_on_the_same_scale_with_the_control_behind(version):
    scene = render(SEVEN.chart(control="a", at_risk=[0, 7]), version)
    words = {item["text"]: item for item in scene.marks("text")}
    own = [line for line in scene.lines() if line[0]["strokeWidth"] == 2]
    behind = [line for line in scene.lines() if line[0]["strokeWidth"] == 1]
    assert (len(own), len(behind), len(scene.lines("area"))) == (7, 7, 7)
    assert {line[0]["stroke"] for line in behind} == {GREY}
    falls = [line[-1]["y"] - line[0]["y"] for line in own]
    assert falls == pytest.approx(falls[0] * np.arange(1, 8), abs=0.01)
    for place, (name, line) in enumerate(zip("abcdefg", own, strict=True)):
        assert line[0]["x"] == pytest.approx(words[name]["x"])
        assert 0 <= line[0]["y"] - words[name]["y"] < 10
        left = words[str(36 - 4 * place)]  # those still at risk at 7
        assert left["x"] == pytest.approx(0.3 * line[0]["x"] + 0.7 * line[-1]["x"], abs=0.01)
        assert 0 < left["y"] - line[-1]["y"] < 110
    assert len({(round(line[0]["x"]), round(line[0]["y"])) for line in own}) == 7


def test_five_groups_share_a_plot_and_six_differences_do_not():
    assert len(render(fitted(list("abcde")).chart()).texts("legend-label")) == 5
    scene = render(SEVEN.compare("a", 8).chart())
    assert not scene.texts("legend-label")
    assert set("bcdefg") <= set(scene.texts("mark"))


def test_a_line_that_leaves_its_panel_does_not_run_along_the_edge():
    last = render(SEVEN.chart(y_range=(0.5, 1))).lines()[-1]
    drawn = [vertex for vertex in last if vertex.get("defined", True)]
    assert len(drawn) == 2  # the start, and the fall to 30% at 5


def test_hazard_ratios_and_a_note_stand_under_the_panels():
    scene = render(SEVEN.chart(hazard_ratio=True, medians=True, note="Simulated"))
    (note,) = (item for item in scene.marks("text") if item["text"] == "Simulated")
    assert note["y"] + note["dy"] > scene.spec["height"]
    assert any(text.startswith("Log-rank test") for text in scene.texts("mark"))


def test_long_labels_are_folded_to_a_phone_and_keep_their_last_word():
    names = [f"Levamisole plus fluorouracil, weekly for one year, {d} dose" for d in ("low", "top")]
    table = pd.DataFrame({"arm": np.repeat(names, 50), "y": np.arange(100.0) % 7})
    forest = vk.experiment(table, arm="arm", control=names[0], value="y").figure().make_spec()
    curves = fitted(names).figure().make_spec()
    for spec, count in ((curves, 4), (forest, 1)):
        items = [i for *_, i in render(spec | {"width": 290}).items if i.get("text") in names]
        assert len(items) == count
        assert all(max(map(len, item["lines"])) <= 45 and not item.get("limit") for item in items)


def test_no_line_of_a_table_ends_inside_a_figure():
    page = html(
        Grid(pd.DataFrame({"arm": ["a <b>"], "p": ["< 0.001"], "x": ["12 points (-£3 to +£4)"]}))
    )
    for figure in ("&lt; 0.001", "-£3", "to +£4", "12 points"):
        assert f'nowrap">{figure}</span>' in page
    assert ">a &lt;b&gt;</td>" in page
