import json
import pickle
import subprocess
import sys
from dataclasses import replace
from types import ModuleType

import altair as alt
import numpy as np
import pandas as pd
import pytest

from tests.browser import assert_charts_drawn
from tests.charts.samples import MONEY, SURVIVAL, VALUE, curve, numbers, stacked, triangle
from tests.charts.scene import render
from valuekm.charts.chart import as_chart
from valuekm.charts.cohorts import cohorts_spec, customers_spec, movements_spec
from valuekm.charts.curves import CurveLayer, curves_spec
from valuekm.charts.differences import difference_spec
from valuekm.charts.forest import effects_spec
from valuekm.charts.output import MIME_TYPE, mimebundle
from valuekm.core.errors import DataError

MARKUP = "</script><script>alert(1)</script><img src=x onerror=alert(2)>"
AWKWARD = ["a.b[0]", 'it\'s "x" \\', "constructor", "__proto__", "$1 & ${x}", "a\x00b", MARKUP]


def chart(estimate, measure=VALUE, at_risk=None, **options):
    return as_chart(curves_spec([CurveLayer(curve(estimate), measure, at_risk)], **options))


def colours(scene):
    return [line[0]["stroke"] for line in scene.lines()]


def every_kind(labels):
    """One spec from each builder, with the labels wherever users' text can go."""
    text = " ".join(labels)
    measure = replace(SURVIVAL, quantity=text, clock=text)
    frame = stacked(*(curve([1, 0.5], group=label, censored=1) for label in labels))
    at_risk = stacked(*(numbers(label, [0, 1], 5) for label in labels))
    layers = [
        CurveLayer(frame, measure, at_risk, by=text),
        CurveLayer(curve([1, 2], thin=[0, 1]), VALUE),
    ]
    rows = frame.rename(columns={"time": "period", "n": "customers"}).assign(value=1.0, alive=False)
    moves = pd.DataFrame({"period": [1], "grown": 1, "returned": 1, "shrunk": -1, "lost": -1})
    return [
        curves_spec(layers, band=True, censor_marks=True),
        difference_spec(
            frame.rename(columns={"estimate": "difference"}), measure, control=text, level=0.95
        ),
        effects_spec(frame[frame["time"] == 1].rename(columns={"group": "label"}), title=text),
        cohorts_spec(rows.assign(cohort=rows["group"], retention=0.5, complete=False), measure),
        customers_spec(rows.assign(customer=rows["group"]), measure, after=1),
        movements_spec(moves, measure),
    ]


@pytest.mark.parametrize("version", ["5.8", None])
def test_every_chart_is_valid_and_draws_any_label_without_a_warning(version, capfd):
    for spec in every_kind(AWKWARD)[:-1]:
        scene = render(as_chart(spec), version)
        words = [*scene.texts("legend-label"), *scene.texts("mark"), *scene.texts("axis-label")]
        for label in AWKWARD:
            whole = label.replace("\x00", "").replace(" ", "")  # a long one is folded
            assert any(whole in text.replace(" ", "") for text in words)
        assert scene.lines() or len(scene.marks("rect") + scene.marks("symbol")) >= len(AWKWARD)
    assert render(as_chart(every_kind(AWKWARD)[-1]), version).marks("rect")
    assert capfd.readouterr().err == ""


@pytest.mark.parametrize(("background", "ink"), [("white", "black"), ("#333", "white")])
def test_numbers_at_risk_stand_out_from_a_themes_background(background, ink):
    themed = chart([1, 0.5], SURVIVAL, numbers("all", [0, 1], 9)).configure(background=background)
    assert {text["fill"] for text in render(themed).marks("text")} == {ink}


def test_adding_two_results_gives_each_a_colour_and_a_name():
    monthly = replace(SURVIVAL, unit="month")
    scene = render(chart([1, 0.6, 1.4]) + chart([1, 0.5], monthly, numbers("all", [0, 1], 77)))
    assert scene.texts("legend-label") == ["Value Kaplan-Meier", "Kaplan-Meier"]
    assert len(set(colours(scene))) == 2
    assert scene.domain("y")[1] > 1.4
    assert "77" not in scene.texts("mark")


def test_added_results_of_one_kind_keep_their_own_labels_and_later_changes():
    rule = alt.Chart(pd.DataFrame({"x": [1]})).mark_rule(color="red").encode(x="x")
    both = (chart([1, 0.6], labels={"all": "2024"}) + rule).properties(title="Years", width=400)
    both += chart([1, 0.7], labels={"all": "2025"})
    scene = render(both + chart([1, 0.8]))
    assert scene.texts("legend-label") == ["2024", "2025", "Value Kaplan-Meier"]
    assert (scene.texts("title-text"), scene.spec["width"]) == (["Years"], 400)
    assert "red" in [rule["stroke"] for rule in scene.marks("rule")]


def test_added_results_are_put_on_one_time_scale():
    scene = render(chart([1, 0.5]) + chart(np.linspace(1, 0.5, 62), SURVIVAL))
    assert scene.time(scene.lines()[0][-1]) == pytest.approx(61 / 30.4375, abs=1e-4)


def test_money_cannot_be_added_to_a_share():
    with pytest.raises(DataError, match="side by side"):
        chart([1, 0.5]) + chart([30, 20], MONEY)


def test_charts_side_by_side_keep_their_own_colours_and_still_show_offline():
    grey, blue = chart([1, 0.5], control="all"), chart([30, 20], MONEY)
    grid = (grey | blue | as_chart(cohorts_spec(triangle(2), VALUE))) & blue & grey
    first, second, third, fourth = colours(render(grid))
    assert first == fourth != second == third
    assert MIME_TYPE in grid._repr_mimebundle_()[0]


def test_a_chart_of_many_rows_shows_without_changing_altairs_settings():
    def settings():
        registries = (alt.data_transformers, alt.renderers, alt.theme)
        return [(registry.active, dict(registry.options)) for registry in registries]

    before = settings()
    frame = stacked(*(curve(np.linspace(1, 0, 3000), group=i) for i in range(9)))
    data, _ = as_chart(curves_spec([CurveLayer(frame, SURVIVAL)], panels=False))._repr_mimebundle_()
    assert sum(map(len, data[MIME_TYPE]["datasets"].values())) > 5000
    assert set(data) == {MIME_TYPE, "text/plain"}
    assert data["text/plain"] == "[Chart: Kaplan-Meier: share without the event]"
    assert settings() == before


def test_colab_gets_html_in_which_labels_stay_text(monkeypatch):
    monkeypatch.setitem(sys.modules, "google.colab", ModuleType("google.colab"))
    page = chart([1, 0.5], title=MARKUP)._repr_mimebundle_()[0]["text/html"]
    assert "vegaEmbed" in page
    assert "alert(1)" in page
    assert "<script>alert" not in page
    assert (alt.renderers.active, alt.renderers.options) == ("default", {})


def test_a_chart_that_cannot_be_pictured_is_still_shown():
    data, _ = mimebundle({"mark": "no such mark"}, picture=True)
    assert set(data) == {MIME_TYPE, "text/plain"}


@pytest.mark.parametrize(
    ("suffix", "start"), [("svg", b"<svg"), ("png", b"\x89PNG"), ("pdf", b"%PDF")]
)
def test_a_chart_saves_as_an_image(tmp_path, suffix, start):
    chart([1, 0.5], labels={"all": "a\x00<b>"}).save(tmp_path / f"chart.{suffix}")
    assert (tmp_path / f"chart.{suffix}").read_bytes().startswith(start)


def test_a_chart_survives_pickling_and_json():
    original = chart([1, 0.5], title=MARKUP)
    assert json.loads(pickle.loads(pickle.dumps(original)).to_json()) == original.to_dict()


def test_a_saved_page_shows_markup_as_text_and_zooms(tmp_path, visit):
    limits = {"lower": [1, np.nan], "upper": [1, np.nan], "observed": [1, 0.4321]}
    spec = curves_spec([CurveLayer(curve([1, 0.5], group=MARKUP, **limits), VALUE)], title=MARKUP)
    as_chart(spec).interactive().save(tmp_path / "chart.html")
    seen = visit(tmp_path / "chart.html")
    assert_charts_drawn(seen.page)

    point = seen.page.locator("g.role-mark.mark-symbol path").last
    point.hover(force=True)
    tooltip = seen.page.locator("#vg-tooltip-element.visible").inner_text().split()
    assert {"50.0%", "n/a", "43.2%", MARKUP.split()[0]} <= set(tooltip)
    start = seen.page.locator("g.role-mark.mark-line path").get_attribute("d")
    seen.page.mouse.wheel(0, -300)
    seen.page.locator(f'g.role-mark.mark-line path:not([d="{start}"])').wait_for(state="attached")
    assert "View Source" not in seen.page.locator(".vega-actions").text_content()
    assert seen.errors == seen.requests == []


def test_showing_a_result_does_not_import_altair():
    code = (
        "import sys, valuekm.charts.chart, valuekm.charts.curves, valuekm.results.display;"
        "sys.exit('altair' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
