import html
import json
from datetime import date

import pandas as pd
import polars as pl
import pytest
from pandas.testing import assert_frame_equal
from sklearn.linear_model import Ridge

import valuekm as vk
from tests.by_hand import simulated_users
from tests.charts.scene import render
from tests.targeting.trials import offers

COLUMNS = {"customer": "customer_id", "date": "order_date", "value": "amount"}


def pick(explorer, **choices):
    """Set controls by the text that they show."""
    for name, text in choices.items():
        control = explorer.controls[name]
        if isinstance(text, list):
            control.label = tuple(text)
        else:
            setattr(control, "label" if hasattr(control, "options") else "value", text)


def tab(explorer, title):
    tabs = explorer._tabs
    tabs.box.selected_index = tabs.box.titles.index(title)
    return tabs.texts[title].value


def assert_code_reproduces(explorer, name, **variables):
    scope = dict(variables)
    exec(explorer.code, scope)
    assert not explorer.problem
    assert all(scope[theirs] is value for theirs, value in variables.items())
    if isinstance(scope[name], vk.Uplift):
        assert scope[name].scores.equals(explorer.result.scores)
    else:
        assert_frame_equal(scope[name].to_frame(), explorer.result.to_frame(), check_exact=True)
    assert_frame_equal(scope[name].audit, explorer.result.audit)


def test_a_german_export_opens_on_its_curve(orders):
    names = {"customer_id": "Kundennummer", "order_date": "Datum", "amount": "Betrag"}
    code = vk.explore(orders.rename(columns=names)).code
    assert all(f'"{name}"' in code for name in names.values())


def test_a_plain_table_opens_on_its_curve(trial):
    explorer = vk.explore(trial)
    pick(explorer, by="arm")
    assert explorer.result.at([7]).estimate.tolist() == pytest.approx([3 / 8, 1 / 2])
    assert 'vk.kaplan_meier(trial, time="days", event="died", by="arm")' in explorer.code


@pytest.mark.parametrize(
    ("column", "values", "event"), [("status", [2, 1, 2, 1], "2"), ("CNSR", [0, 1, 0, 1], "0")]
)
def test_an_unclear_event_coding_is_asked_about_with_a_picker(column, values, event):
    explorer = vk.explore(pd.DataFrame({"days": [3, 5, 7, 9], column: values}))
    assert 'Choose "Event values"' in explorer.problem
    pick(explorer, event_value=[event])
    assert explorer.result.at([3, 7]).estimate.tolist() == pytest.approx([0.75, 0.375])


def test_an_ambiguous_date_leads_to_the_option_that_settles_it(tmp_path):
    path = tmp_path / "orders.csv"
    path.write_text("customer,date,amount\na,01/01/2025,8\na,01/02/2025,4\nb,01/04/2025,1\n")
    explorer = vk.explore(path)
    assert 'Choose "Date format"' in explorer.problem
    pick(explorer, date_format="%d/%m/%Y")
    assert explorer.result.to_frame().estimate.tolist() == [1, 0.5, 0]
    assert_code_reproduces(explorer, "curves")


def test_a_workbook_with_two_sheets_asks_which(tmp_path, trial):
    with pd.ExcelWriter(tmp_path / "t.xlsx") as book:
        trial.to_excel(book, sheet_name="all", index=False)
        trial[:4].to_excel(book, sheet_name="a", index=False)
    explorer = vk.explore(tmp_path / "t.xlsx")
    pick(explorer, sheet="a")
    assert explorer.result.summary().n[0] == 4


def test_the_mice_need_only_the_last_day():
    explorer = vk.explore(vk.datasets.mice())
    pick(explorer, as_of="2025-11-01", period="month")
    assert explorer.result.at([4, 6]).estimate.tolist() == pytest.approx([2 / 3, 1 / 3])


def test_subscriptions_ask_for_the_date_of_the_export():
    plans = {"account": ["a", "b"], "start": ["2025-01-01"] * 2, "end": ["2025-02-01", None]}
    explorer = vk.explore(pd.DataFrame(plans | {"mrr": [10, 30]}), curve="revenue_retention")
    assert explorer.problem.endswith('hides cancellations.\nChoose "As of" above.')
    pick(explorer, as_of="2025-03-31")
    assert explorer.result.to_frame().estimate.tolist() == pytest.approx([1, 0.75, 0.75])


def test_the_horizon_moves_the_comparison_and_its_line(trial):
    explorer = vk.explore(trial, by="arm")
    pick(explorer, control="b", horizon_slider="4 days")
    assert explorer.result.to_frame().difference[0] == pytest.approx(3.75 - 3.5)
    scene = render(json.loads(explorer._screen.shown["spec"]))
    assert [scene.time(rule) for rule in scene.marks("rule")] == pytest.approx([4])
    assert 'curves.chart(control="b", horizon=4)' in explorer.code
    pick(explorer, chart="Difference")
    assert_code_reproduces(explorer, "comparison", trial=trial)
    pick(explorer, by="(none)")
    assert explorer.result.groups == ("all",)


def test_every_control_of_a_log_reaches_the_result_and_the_code(orders):
    explorer = vk.explore(orders)
    pick(explorer, only_new=True, period="week", as_of="2024-11-30", curve="Revenue retention")
    pick(explorer, gross=True, method="ratio", after_slider="5 weeks", by="country")
    pick(explorer, where="country", among=["France", "Peru"], control="Peru", horizon="8")
    clock = {"period": "week", "as_of": "2024-11-30", "new_since": "2024-02-01"}
    panel = vk.Panel.from_transactions(orders, **COLUMNS, **clock, keep="country")
    chosen = panel.select({"country": ["France", "Peru"]})
    curves = vk.revenue_retention(chosen, by="country", gross=True, method="ratio")
    assert_frame_equal(explorer.result.to_frame(), curves.compare("Peru", 8).to_frame())
    assert "lost after 5 weeks idle" in json.dumps(explorer._screen.shown)
    assert_code_reproduces(explorer, "comparison", orders=orders)


def test_a_panel_is_filtered_without_its_variable_being_overwritten(orders):
    chosen = vk.Panel.from_transactions(orders, **COLUMNS, keep="country")
    explorer = vk.explore(chosen, where={"country": "Spain"}, curve="customer_value")
    pick(explorer, only_new=True)
    assert explorer.result.summary().n[0] == 60
    assert_code_reproduces(explorer, "curves", chosen=chosen)


@pytest.mark.parametrize("kind", [pd.DataFrame, pl.DataFrame, dict])
def test_rows_can_be_filtered_to_missing_labels_in_any_table(trial, kind):
    rows = kind(trial.to_dict("list") | {"site": ["x", None, "x", None, "y", "y", "y", "y"]})
    explorer = vk.explore(rows)
    pick(explorer, where="site", among=["x", "(missing)"])
    assert explorer.result.at([7]).estimate[0] == pytest.approx(3 / 8)
    assert "4 of 8 rows" in explorer._screen.shown["finding"]
    assert_code_reproduces(explorer, "curves", rows=rows)


def test_bands_from_pandas_can_be_a_filter_and_a_control(trial):
    bands = trial.assign(band=pd.cut([1, 1, 2, 2, 2, 2, 3, 3], [0, 1, 2, 3]))
    explorer = vk.explore(bands, by="band", horizon=3)
    pick(explorer, where="band", among=["(0, 1]", "(1, 2]"], control="(1, 2]")
    assert explorer.result.curves.summary().n.tolist() == [2, 4]
    assert_code_reproduces(explorer, "comparison", bands=bands)


def test_a_roster_may_be_a_file(orders, tmp_path):
    roster = pd.DataFrame({"customer_id": range(9000, 9100), "plan": ["a", "b"] * 50})
    roster.to_csv(tmp_path / "roster.csv", index=False)
    explorer = vk.explore(orders, roster=tmp_path / "roster.csv", where={"plan": "a"})
    assert explorer.result.summary().n[0] == 50
    assert_code_reproduces(explorer, "curves", orders=orders)


def test_many_groups_are_pooled_on_screen_and_whole_in_the_result(orders):
    shops = orders.assign(shop=orders.customer_id % 12)
    explorer = vk.explore(shops, by="shop")
    assert "(other)" in tab(explorer, "Summary")
    assert explorer.result.headline in explorer._screen.shown["finding"]
    assert len(explorer.result.groups) == 12


@pytest.mark.parametrize(
    ("cell", "line"),
    [
        ("e = vk.explore(pd.read_csv('t.csv'))", "data_ = pd.read_csv('t.csv')"),
        (
            "e = vk.explore(\n  by='arm',\n  data=curves[curves.days > 2],\n)",
            "= curves[curves.days",
        ),
        ("e = vk.explore(orders, roster=pd.DataFrame({'customer_id': range(9000, 9050)}))", "9050"),
        ("e = vk.explore(orders.sample(900), as_of='2024-12-31')", "held("),
        ("def f(data):\n  return vk.explore(data)\ne = f(curves[:5])", "held("),
        ("def f(n):\n  return vk.explore(curves[:n])\nn = 8\ne = f(5)", "held("),
        ("e, = map(vk.explore, [curves[:5]])", "held("),
        ("part = curves[:5]\ne = vk.explore(part)\npart = curves", "held("),
        ("n = 5\ne = vk.explore(curves[:n])\nn = 8", "held("),
    ],
)
def test_the_code_tab_runs_in_a_new_cell_whatever_gave_the_data(shell, trial, orders, cell, line):
    trial.to_csv("t.csv", index=False)
    shell.user_ns.update(vk=vk, pd=pd, curves=trial, orders=orders, data="mine")
    shell.run_cell(cell).raise_error()
    explorer = shell.user_ns["e"]
    code = html.unescape(tab(explorer, "Code")).removeprefix("<pre>").removesuffix("</pre>")
    assert line in code
    shell.run_cell(code + ";").raise_error()
    pasted = shell.user_ns.get("curves_", shell.user_ns["curves"])
    assert_frame_equal(pasted.to_frame(), explorer.result.to_frame())
    assert shell.user_ns["data"] == "mine"


def test_an_experiment_takes_its_roster_from_the_notebook():
    log, assigned = vk.datasets.ecommerce_experiment()
    explorer = vk.explore(log)
    pick(explorer, question="A/B test", roster="assigned")
    assert explorer.problem.startswith('Choose "Horizon"')
    pick(explorer, horizon="6", more=True, cost="5")
    columns = {"customer": "customer", "date": "date", "value": "amount"}
    panel = vk.Panel.from_transactions(log, **columns, roster=assigned, origin="assigned")
    expected = vk.experiment(panel, arm="arm", control="control", horizon=6, cost=5)
    assert_frame_equal(explorer.result.to_frame(), expected.to_frame())
    assert (
        json.loads(explorer._screen.shown["spec"]) == expected.figure(cumulative=True).make_spec()
    )
    pick(explorer, chart="Curves")
    assert_code_reproduces(explorer, "comparison", log=log, assigned=assigned)
    pick(explorer, question="Uplift", model="tree", horizon="3", features=["distance_km"])
    assert_code_reproduces(explorer, "fit", log=log, assigned=assigned)


def test_an_arm_among_subjects_is_a_trial_and_then_asks_for_uplifts_features():
    colon = vk.datasets.colon()
    explorer = vk.explore(colon, arm="rx")
    assert explorer.problem == 'Choose "Horizon" above.'
    pick(explorer, horizon="1826", subgroups=["sex"])
    assert explorer.result.decision == {"Lev": "unclear", "Lev+5FU": "better"}
    for chart in ("Subgroups", "Curves", "Difference", "Scorecard"):
        pick(explorer, chart=chart)
        assert_code_reproduces(explorer, "comparison", colon=colon)
    pick(explorer, question="Uplift")
    assert explorer.problem.startswith('Choose "Features" above.')


def test_a_row_per_user_opens_on_its_test_and_can_be_planned_from():
    users = simulated_users()
    explorer = vk.explore(users)
    assert explorer.result.decision == {"new": "better"}
    pick(explorer, guardrails="unsubscribed=lower", adjust=["history"])
    assert explorer.result.decision == {"new": "blocked"}
    assert_code_reproduces(explorer, "comparison", users=users)
    pick(explorer, question="Plan a test", effect="10%")
    assert explorer.result.headline.startswith("You need")
    assert_code_reproduces(explorer, "plan", users=users)


def test_uplift_takes_a_plain_outcome_and_several_offers():
    users = offers(600).drop(columns="bought")
    explorer = vk.explore(users, value="spend", control="none", features=["kind"], model="tree")
    pick(explorer, treated=["mail", "call"], cost="mail=0.5,call=2")
    pick(explorer, chart="Budget")
    assert explorer.result.recommend({"kind": ["reads", "talks"]}).tolist() == ["mail", "call"]
    assert 'fit.chart(kind="budget")' in explorer.code
    assert_code_reproduces(explorer, "fit", users=users)


def test_uplift_has_its_threshold_model_and_features():
    colon, ridge = vk.datasets.colon(), Ridge()
    explorer = vk.explore(colon, features=["age"], model=ridge)
    pick(explorer, treated=["Lev"])
    assert_code_reproduces(explorer, "fit", colon=colon, ridge=ridge)
    pick(explorer, model="knn", horizon="q3", features=["sex", "age"])
    assert (explorer.result.horizon, explorer.result.model_name) == (2227, "knn")
    assert 'features=["sex", "age"]' in explorer.code


@pytest.mark.parametrize(
    ("name", "typed", "message"),
    [("as_of", "soon", "not a date"), ("level", "high", "Give a share"), ("level", "95", "0.95")],
)
def test_an_error_shows_in_place_and_the_last_result_stays(orders, name, typed, message):
    explorer = vk.explore(orders)
    pick(explorer, more=True)
    before = explorer.result, explorer.code, explorer._screen.shown
    pick(explorer, **{name: typed})
    assert message in explorer.problem
    assert explorer.controls[name].value == typed
    assert (explorer.result, explorer.code, explorer._screen.shown) == before
    assert explorer._tabs.button.disabled
    pick(explorer, **{name: ""})
    assert not explorer.problem


@pytest.mark.parametrize("options", [{"after": "x"}, {"customer": "who"}, {"by": "shop"}])
def test_a_mistake_in_a_preset_is_shown_in_place(orders, options):
    assert next(iter(options.values())) in vk.explore(orders, **options).problem


def test_no_choice_of_any_picker_is_a_crash(orders):
    explorer = vk.explore(orders[:400], by="country", as_of=date(2024, 12, 31))
    pick(explorer, more=True)
    for name, control in explorer.controls.items():
        if type(control).__name__ == "Dropdown":
            first = control.label
            for text, _ in control.options[:4]:
                pick(explorer, **{name: text})
                assert "Error: " not in explorer.problem
            pick(explorer, **{name: first})
    assert not explorer.problem


@pytest.mark.parametrize(
    ("options", "message"),
    [({"tme": "days"}, '"time"'), ({"output": "r"}, "not apply"), ({"where": "arm"}, "one column")],
)
def test_an_option_that_would_be_ignored_is_refused(trial, options, message):
    with pytest.raises(vk.DataError, match=message):
        vk.explore(trial, **options)


def test_the_customers_behind_a_period_are_ranked_as_the_curve_weighs_them():
    log = {"customer": ["big", "small"] * 2, "amount": [100, 1, 50, 3]}
    log["date"] = ["2025-01-01"] * 2 + ["2025-02-01"] * 2
    explorer = vk.explore(log, as_of="2025-02-28")
    table = tab(explorer, "Customers")
    assert table.index("small") < table.index("300.0%") < table.index("big")
    pick(explorer, curve="Customer value")
    table = tab(explorer, "Customers")
    assert table.index("big") < table.index("94.3%") < table.index("small")
    explorer._tabs.period_form.widgets["at"].label = "0"
    assert "99.0%" in tab(explorer, "Customers")


def test_users_text_stays_text(orders):
    label = "<img src=x onerror=alert(1)>\"'\n"
    odd = orders.replace({"France": label}).rename(columns={"country": label})
    odd["customer_id"] = label + odd["customer_id"].astype(str)
    explorer = vk.explore(odd, by=label, control=label, where={label: [label, "Peru"]})
    pages = [tab(explorer, title) for title in ("Summary", "Customers", "Code")]
    for page in [explorer._screen.shown["finding"], *pages]:
        assert "&lt;img" in page
        assert "<img" not in page
    assert_code_reproduces(explorer, "comparison", odd=odd)


def test_the_report_is_what_is_on_screen_and_replaces_a_file_only_when_told(
    orders, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    orders.to_csv(tmp_path / "private.csv", index=False)
    (path := tmp_path / "report.html").write_text("mine")
    where = {"country": ["Spain", "Peru"]}
    explorer = vk.explore(tmp_path / "private.csv", by="country", horizon=3, where=where)
    tab(explorer, "Report")
    explorer._tabs.button.click()
    explorer._tabs.button.click()
    assert path.read_text() == "mine"
    explorer._tabs.replace.click()
    page = html.unescape(path.read_text(encoding="utf-8"))
    assert explorer.result.headline in page
    assert "200 of 300 customers" in page
    assert "private.csv" not in page
    path.write_text("edited")
    explorer._tabs.replace.click()
    assert path.read_text() == "edited"


def test_a_double_click_on_a_new_name_writes_once(trial, tmp_path):
    explorer = vk.explore(trial)
    tab(explorer, "Report")
    explorer._tabs.report_form.widgets["file"].value = str(path := tmp_path / "r.html")
    explorer._tabs.button.click()
    path.write_text("first")
    explorer._tabs.button.click()
    assert path.read_text() == "first"
    assert "Wrote" in tab(explorer, "Report")
    assert explorer._tabs.replace.disabled


def test_the_full_report_has_the_same_rows_and_options(trial, tmp_path):
    explorer = vk.explore(trial, level=0.9, where={"arm": "a"})
    tab(explorer, "Report")
    form = explorer._tabs.report_form.widgets
    form["contents"].label, form["file"].value = "The full survival report", f"{tmp_path}/r.html"
    explorer._tabs.button.click()
    page = html.unescape((tmp_path / "r.html").read_text(encoding="utf-8"))
    assert explorer.result.headline in page
    assert "4 of 8 rows" in page


def test_a_report_is_not_filtered_to_named_customers(orders, tmp_path):
    explorer = vk.explore(orders, where={"customer_id": [9001, 9002]})
    tab(explorer, "Report")
    explorer._tabs.report_form.widgets["file"].value = str(tmp_path / "r.html")
    explorer._tabs.button.click()
    assert "holds no ids" in tab(explorer, "Report")
    assert not (tmp_path / "r.html").exists()


@pytest.mark.parametrize(
    ("options", "refusal"),
    [
        ({"by": "site"}, "group on screen is tiny"),
        ({"by": "site", "control": "large"}, "group on screen is tiny"),
        ({"where": {"site": "small"}}, "keeps only 2"),
    ],
)
def test_the_screens_report_holds_no_figures_of_one_or_two(trial, tmp_path, options, refusal):
    explorer = vk.explore(trial.assign(site=["small"] * 2 + ["large"] * 6), **options)
    tab(explorer, "Report")
    explorer._tabs.report_form.widgets["file"].value = str(tmp_path / "r.html")
    explorer._tabs.button.click()
    assert refusal in tab(explorer, "Report")
    assert not (tmp_path / "r.html").exists()


@pytest.mark.parametrize("sides", [["near", "far"], ["everyone"]])
def test_an_experiment_shows_its_segments_and_keeps_its_horizon_for_uplift(sides):
    log, roster = vk.datasets.ecommerce_experiment()
    roster["side"] = [sides[place % len(sides)] for place in range(len(roster))]
    explorer = vk.explore(log, roster=roster, arm="arm", horizon=6, by="side")
    assert sides[0] in explorer._screen.shown["spec"]
    assert explorer.controls["horizon"].description == "Horizon (months)"
    assert_code_reproduces(explorer, "comparison", log=log, roster=roster)
    pick(explorer, question="Uplift")
    assert explorer.problem.startswith('Choose "Features" above.')


def test_a_wanted_event_reaches_the_comparison_and_waits_while_there_is_none(trial):
    explorer = vk.explore(trial, by="arm", control="a", desirable=True)
    assert "desirable=True" in explorer.code
    assert_code_reproduces(explorer, "comparison", trial=trial)
    pick(explorer, by="(none)")
    assert (explorer.problem, explorer.result.groups) == ("", ("all",))


def test_a_number_between_the_stops_of_its_slider_can_be_typed(orders):
    explorer = vk.explore(vk.datasets.colon(), by="rx", control="Obs")
    pick(explorer, horizon="1826")
    assert explorer.result.horizon == 1826
    assert explorer.controls["horizon_slider"].label == "1826"
    explorer.controls["horizon_slider"].index += 1
    assert float(explorer.controls["horizon"].value) == explorer.result.horizon > 1826
    explorer = vk.explore(orders, period="day")
    pick(explorer, after="150")
    assert "after=150" in explorer.code


def test_clicks_in_a_list_show_progress_and_share_one_fit(monkeypatch):
    explorer = vk.explore(vk.datasets.colon(), arm="rx", treated="Lev", model="knn")
    screen, features, fits = explorer._screen, explorer.controls["features"], []
    carry_out = explorer._session.carry_out
    monkeypatch.setattr(explorer._session, "carry_out", lambda a: fits.append(carry_out(a)))
    for places in ([1], [1, 2]):
        features.set_state({"index": places})  # as the page does
        assert (screen.busy, screen.problem) == (True, "")
    screen._asked(screen, {"rested": 1}, [])  # a pause that the second click ended
    assert not fits
    screen._asked(screen, {"rested": 2}, [])
    assert (len(fits), screen.busy) == (1, False)
    features.set_state({"index": [2]})
    assert f'features=["{features.label[0]}"]' in explorer.code  # Python never sees a stale result


def shown(explorer, *names):
    controls = [explorer.controls[name] for name in names]
    return [control.label if hasattr(control, "options") else control.value for control in controls]


@pytest.mark.parametrize("segments", [None, "side"])
def test_another_question_is_asked_of_the_same_study(segments):
    log, roster = vk.datasets.ecommerce_experiment()
    roster["arm"] = roster.arm.map(lambda arm: "old" if arm == "control" else "new")
    roster["side"] = roster.distance_km > roster.distance_km.median()
    explorer = vk.explore(log, roster=roster, by=segments)
    pick(explorer, question="A/B test", control="old", horizon="6")
    test, study = explorer.result.to_frame(), ["roster", "assigned", "old", "6"]
    pick(explorer, question="Curves", by="arm", curve="Customer value")
    assert shown(explorer, "roster", "origin", "control", "horizon") == study
    assert "vk-guessed" in explorer.controls["origin"]._dom_classes
    columns = {"customer": "customer", "date": "date", "value": "amount"}
    panel = vk.Panel.from_transactions(log, **columns, roster=roster, origin="assigned")
    expected = vk.customer_value(panel, by="arm").compare("old", 6)
    assert_frame_equal(explorer.result.to_frame(), expected.to_frame())
    pick(explorer, question="Uplift")
    assert shown(explorer, "roster", "origin", "control", "horizon") == study
    pick(explorer, question="A/B test")
    assert_frame_equal(explorer.result.to_frame(), test)


def test_a_comparison_of_arms_and_uplift_share_their_control_and_horizon():
    explorer = vk.explore(vk.datasets.colon(), by="rx", control="Lev", horizon=1826)
    pick(explorer, question="Uplift")
    assert shown(explorer, "arm", "control", "horizon") == ["rx", "Lev", "1826"]
    pick(explorer, control="Obs", treated=["Lev"], model="knn", horizon="q3", features=["age"])
    pick(explorer, question="Curves")
    assert shown(explorer, "by", "control", "horizon") == ["rx", "Obs", "2227"]
    pick(explorer, by="sex")
    assert explorer.result.groups == (0, 1)


def test_a_look_at_another_question_changes_nothing():
    explorer = vk.explore(vk.datasets.colon())
    code = explorer.code
    pick(explorer, question="Uplift")
    pick(explorer, question="Curves")
    assert (explorer.problem, explorer.code) == ("", code)


@pytest.mark.parametrize("question", ["A/B test", "Uplift"])
@pytest.mark.parametrize("opening", ["vk.explore(log)", "(lambda rows: vk.explore(rows))(log)"])
def test_a_bare_log_asks_for_a_roster_and_sees_one_made_later(shell, question, opening):
    shell.run_cell(
        f"import valuekm as vk\nlog = vk.datasets.ecommerce_experiment()[0]\ne = {opening}"
    )
    explorer = shell.user_ns["e"]
    pick(explorer, question=question)
    assert 'Choose "Roster" above.' in explorer.problem
    picker = explorer.controls["roster"]
    shell.run_cell("later = vk.datasets.ecommerce_experiment()[1]")
    picker.label = "later"
    assert shown(explorer, "origin", "arm", "control") == ["assigned", "arm", "control"]


def test_rows_and_a_query_are_typed_into_the_explorer_when_it_asks():
    days = ["2024-01-01", "2024-02-01", "2024-02-02"]
    sales = pd.DataFrame(
        {"customer": 1, "date": days, "amount": 10, "status": ["paid", "paid", "failed"]}
    )
    explorer = vk.explore(sales, as_of="2024-02-29", curve="customer_value")
    assert '"Only rows"' in explorer.problem
    explorer.controls["rows"].value = "status=paid"
    assert explorer.result.at(1).estimate[0] == 10
    explorer.controls["more"].value = True
    explorer.controls["query"].value = "select * replace (2 * amount as amount) from data"
    exec(explorer.code, variables := {"sales": sales})
    assert explorer.result.at(1).estimate[0] == variables["curves"].at(1).estimate[0] == 20
