import pickle

import IPython
import pandas as pd
import pytest
from IPython.core.completer import provisionalcompleter
from IPython.core.error import UsageError
from pandas.testing import assert_frame_equal

import valuekm as vk
from tests.by_hand import simulated_users
from tests.targeting.trials import offers
from valuekm.notebook import words

LOG = "--customer customer_id --date order_date --value amount"


@pytest.fixture
def run(shell, trial, orders):
    shell.user_ns.update(trial=trial, orders=orders)

    def value_of(cell):
        ran = shell.run_cell(cell)
        ran.raise_error()
        return ran.result

    return value_of


def panel_of(orders, **more):
    columns = {"customer": "customer_id", "date": "order_date", "value": "amount"}
    return vk.Panel.from_transactions(orders, **columns, **more)


def test_km_returns_the_curves_and_ignores_a_comment(run, shell):
    run("curves = %km trial --time days --event died --by arm  # it's --explore")
    assert shell.user_ns["curves"].at([7]).estimate.tolist() == pytest.approx([3 / 8, 1 / 2])


@pytest.mark.parametrize("explore", ["", "--explore"])
def test_gross_alone_asks_for_gross_revenue_retention(run, orders, explore):
    shown = run(f"%vkm orders {LOG} --gross {explore}")
    expected = vk.revenue_retention(panel_of(orders), gross=True)
    assert_frame_equal((shown.result if explore else shown).to_frame(), expected.to_frame())


def test_uplift_takes_several_offers_and_its_model_scores_new_rows(run, shell):
    new = pd.DataFrame({"kind": ["reads", "talks", "neither"]})
    shell.user_ns.update(users=offers(900), new=new)
    run(
        "fit = %uplift users --value spend --arm arm --control none --treated mail,call "
        "--features kind --cost mail=0.5,call=2 --model tree"
    )
    assert run("%vkm_score fit new")["recommend"].tolist() == ["mail", "call", "none"]
    run("fit.save('model')")
    assert run("%vkm_score model new --budget 1")["recommend"].tolist() == ["mail", "none", "none"]
    with pytest.raises(UsageError, match="--budget must be"):
        run("%vkm_score fit new --budget=-1")


def test_control_and_horizon_give_the_comparison(run):
    table = run("%km trial --time days --event died --by arm --control b --horizon 4").to_frame()
    assert table.difference[0] == pytest.approx(3.75 - 3.5)


def test_vkm_gives_what_the_functions_give(run, orders):
    curves = run(f"%vkm orders {LOG} --curve revenue_retention --gross --by country --period week")
    panel = panel_of(orders, period="week", keep="country")
    expected = vk.revenue_retention(panel, by="country", gross=True)
    assert_frame_equal(curves.to_frame(), expected.to_frame())


def test_vkm_with_an_arm_is_an_experiment_whose_roster_is_a_variable(run, shell):
    log, roster = shell.user_ns["log"], shell.user_ns["who"] = vk.datasets.ecommerce_experiment()
    found = run(
        "%vkm log --customer customer --date date --value amount --roster who --origin assigned "
        "--arm arm --control control --horizon 6"
    )
    columns = {"customer": "customer", "date": "date", "value": "amount"}
    panel = vk.Panel.from_transactions(log, **columns, roster=roster, origin="assigned")
    expected = vk.experiment(panel, arm="arm", control="control", horizon=6)
    assert_frame_equal(found.to_frame(), expected.to_frame())


def test_uplift_gives_what_the_function_gives(run, shell):
    colon = shell.user_ns["colon"] = vk.datasets.colon()
    run(
        "fit = %uplift colon --time time --event status --arm rx --control Obs --treated Lev "
        "--features age,sex --horizon q3 --model knn"
    )
    how = {"arm": "rx", "control": "Obs", "treated": "Lev", "features": ["age", "sex"]}
    expected = vk.uplift(colon, time="time", event="status", horizon="q3", model="knn", **how)
    assert shell.user_ns["fit"].scores.equals(expected.scores)


def test_chart_flags_reach_the_chart_of_the_result(run):
    curves = pickle.loads(pickle.dumps(run(f'%vkm orders {LOG} --after 3 --title "Who stays"')))
    spec = curves.figure().make_spec()
    assert spec["title"]["text"] == "Who stays"
    assert "lost after 3 months idle" in str(spec)


@pytest.mark.parametrize("name", ["os days", "os.days", "{x}", "$x", "it's", 'a "b"', "a\\n", "#"])
def test_a_quoted_name_is_taken_as_written(run, shell, trial, name):
    shell.user_ns.update(odd=trial.rename(columns={"days": name}), x="died")
    curves = run(f"%km odd --time {words.quoted_if_needed(name)} --event died --by arm")
    assert curves.at([3]).estimate[0] == 0.75


def test_a_windows_path_keeps_its_backslashes():
    line = r'C:\new\trial.csv --roster "\\host\my data\" -o out\r.html'
    assert words.split(line)[::2] == [r"C:\new\trial.csv", "\\\\host\\my data\\", r"out\r.html"]


def test_data_may_be_a_path_or_a_local_variable(run, trial):
    trial.to_csv("my trial.csv", index=False)
    assert run('%km "my trial.csv" --time days --event died').summary().n[0] == 8
    run("def fit(part):\n    curves = %km part --time days --event died\n    return curves")
    assert run("fit(trial[:3])").summary().n[0] == 3


def test_the_cell_form_runs_the_cell_and_takes_its_last_expression(run, shell):
    curves = run("%%km --time days --event died\narm = 'a'\ntrial[trial.arm == arm]")
    assert curves.at([7]).estimate[0] == pytest.approx(3 / 8)
    assert shell.user_ns["arm"] == "a"


def test_explore_opens_with_the_flags_set_and_code_that_runs(run, shell):
    shell.user_ns["data"] = "mine"
    explorer = run("%%km --by arm --explore\ntrial[trial.days > 2]")
    assert explorer.controls["by"].label == "arm"
    run(explorer.code + ";")
    assert_frame_equal(shell.user_ns["curves"].to_frame(), explorer.result.to_frame())
    assert shell.user_ns["data"] == "mine"


def test_panels_can_be_asked_for_by_a_flag(run, trial):
    curves = vk.kaplan_meier(trial, time="days", event="died", by="arm")
    shown = run("%km trial --time days --event died --by arm --panels").figure().make_spec()
    assert shown == curves.figure(panels=True).make_spec() != curves.figure().make_spec()


def test_the_report_magic_returns_the_file(run):
    path = run("%%vkm_report survival --time days --event died --title Mine -o r.html\ntrial")
    assert "<title>Mine" in path.read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("cell", "message"),
    [
        ("%km trial --time dayz --event died", 'Did you mean "days"'),
        ("%km trail --time days --event died", 'Did you mean "trial"'),
        ("%km trial --tme days --event died", 'Did you mean "--time"'),
        ("%km trial --time days --event died --customer id", "does not apply to %km"),
        (f"%km orders {LOG}", "Use %vkm,"),
        ("%vkm trial --time days --event died", "Use %km,"),
        ("%km trial --time days --event died --features arm", "Use %cox,"),
        ("%km trial --time days --event died --arm arm --features days", "Use %uplift,"),
        (f"%cox orders {LOG} --features country", "not a log.*lapses"),
        (f"%vkm_report cox orders {LOG} --features country", "not a log.*lapses"),
        ("%km trial --time days --event died -o r.html", "Use %vkm_report,"),
        ("%km trial[trial.days>2] --time days --event died", "%%km"),
        ("%km trial[trial.days > -1] --time days --event died", "%%km"),
        ("%km --time days trial[:4]", "%%km"),
        ("%km trial --time days --event died --by arm --horizon 5 years", "number in the data's"),
        ("%vkm orders.query('amount > 1')", "%%vkm"),
        ("%vkm_report retention orders.iloc[:9]", "%%vkm_report"),
        (f"%vkm orders {LOG} --roster trial[:4]", "Assign it"),
        ("%km trial.csv --time days --event died", 'No file "trial.csv"'),
        ("%km trial --time days --event died --by arm --horizon 5y", "number in the data's unit"),
        ("%km trial --time days --event died --time-unit fortnite", "fortnite"),
        ("%km trial --time", "--time"),
        ("%km trial --time days --event died --level 95", "--level is 95"),
        ('%km trial --time "days --event died', "quote is not closed"),
        ("%km trial --time os days", "quotes around"),
        ("%km", "as in: %km trial"),
        ("%km gone.csv --time days --event died", 'No file "gone.csv"'),
        ("%km gone.csv --explore", 'No file "gone.csv"'),
        ("%%km trial --time days\ntrial", 'Leave out "trial"'),
        ("%%km --time days\nx = trial", "last line"),
        ("%vkm orders --date order_date", "--customer is missing"),
        ("%vkm_report", "as in: %vkm_report"),
        ("%vkm_report retension orders", 'Did you mean "retention"'),
    ],
)
def test_a_mistake_gives_one_short_message(run, capsys, cell, message):
    with pytest.raises(UsageError, match=message):
        run(cell)
    printed = "".join(capsys.readouterr()).strip()
    assert "\n" not in printed
    assert len(printed) < 250


def test_a_panel_is_pointed_to_a_magic_that_takes_one(run, shell, orders):
    shell.user_ns["panel"] = panel_of(orders)
    with pytest.raises(UsageError, match="use %vkm"):
        run("%km panel")


def test_help_lists_a_magics_own_options(shell):
    text = shell.object_inspect_text("%km")
    assert "--event-value" in text
    assert "--explore" in text
    assert "--customer" not in text
    assert "--customer" in shell.object_inspect_text("%%vkm")


@pytest.mark.skipif(IPython.version_info < (8, 6), reason="this IPython has no matchers")
@pytest.mark.parametrize(
    ("typed", "completed"),
    [
        ("%km trial --ev|", ["--event", "--event-value", "--event-name", "--event-counts"]),
        ("x = %km trial --time d|", ["days", "died"]),
        ("%km trial --by arm,da|", ["arm,days"]),
        ("%km odd --time os|", ['"os days"', "os.years"]),
        ('%km odd --time "os d|', ['"os days"']),
        ("%km trial.csv --event di|", ["died"]),
        ("%vkm orders --curve rev|", ["revenue_retention"]),
        ("%vkm orders --customer customer_id --by co|", ["country", "cohort"]),
        ("%%km --time da|\ntrial[:4]", ["days"]),
        ("%vkm_report ret|", ["retention"]),
        ("%vkm_report retention orders --value am|", ["amount"]),
        ("%vkm ord|", ["orders"]),
        ("%vkm trial.c|", ["trial.csv"]),
        ("%km --explore tri|", ["trial", "trial.csv"]),
        ("%vkm_report retention o|", ["orders", "odd"]),
        ("%vkm orders --roster o|", ["odd"]),
        ("%km trial --by arm --control |", ["a", "b"]),
        ("%km trial.csv --control | --by arm", ["a", "b"]),
        ("%uplift orders --roster trial --arm=arm --treated |", ["a", "b"]),
        ("%km trial --event died --event-value |", ["0", "1"]),
        ("%vkm orders --period |", ["day", "week", "month", "quarter", "year"]),
        ("%vkm orders --period=w|", ["--period=week"]),
        ("%km trial --time-unit y|", ["year"]),
        ("%vkm trial --per d|", ["day", "days", "died"]),
        ("%km trial --title wh|", ["wh"]),
    ],
)
def test_tab_completes_options_and_columns(run, shell, trial, typed, completed):
    shell.user_ns["odd"] = pd.DataFrame(columns=["os days", "os.years"])
    trial.to_csv("trial.csv", index=False)
    shell.Completer.use_jedi = False
    text, at = typed.replace("|", ""), typed.index("|")
    with provisionalcompleter():
        found = [text[: c.start] + c.text for c in shell.Completer.completions(text, at)]
    assert [words.WORD.findall(line)[-1] for line in found] == completed


def test_an_ipython_too_old_to_complete_flags_still_has_the_magics(run, shell, monkeypatch):
    monkeypatch.setattr("IPython.version_info", (7, 34, 0))
    shell.Completer.custom_matchers.clear()
    run("%reload_ext valuekm")
    assert shell.Completer.custom_matchers == []
    assert run("%km trial --time days --event died").summary().n[0] == 8


def test_both_charts_of_a_comparison_are_in_the_unit_asked_for(run):
    found = run("%km trial --time days --event died --by arm --control a --time-unit week")
    assert "Weeks" in str(found.figure().make_spec())


def test_a_comparison_is_shown_with_its_curves(run):
    found = run("%km trial --time days --event died --by arm --control a")
    curves, differences = (str(b.make_spec()) for b in found.blocks() if hasattr(b, "make_spec"))
    assert "at risk" in curves.lower()
    assert "b minus a" in differences


def test_the_review_has_magics_of_its_own(shell):
    shell.user_ns["sales"] = sales = vk.datasets.ecommerce()
    flags = "sales --customer customer --date date --value amount"
    june = sales["amount"][sales["date"] >= "1998-06-01"].sum()
    assert shell.run_line_magic("bridge", flags).whole["end"].iloc[-1] == pytest.approx(june)
    assert (
        shell.run_line_magic("forecast", f"{flags} --horizon 2 --cac 10").payback["estimate"][0]
        == 1
    )


def test_a_test_is_read_and_planned_from_a_row_per_user(run, shell):
    users = shell.user_ns["users"] = simulated_users()
    flags = "users --arm arm --value spend/orders --guardrails unsubscribed=lower --tolerance 10%"
    expected = vk.experiment(
        users, arm="arm", value="spend/orders", guardrails="unsubscribed", tolerance=0.1
    )
    for magic in ("%experiment", "%vkm"):
        assert_frame_equal(run(f"{magic} {flags}").scorecard, expected.scorecard)
    plan = run("%plan users --value spend --effect 20%")
    assert plan.customers == vk.plan(users, value="spend", effect=0.2).customers


def test_a_message_cites_the_files_own_row_however_the_file_was_read(run, tmp_path):
    (tmp_path / "t.csv").write_text("Export\ndays,died,site\n3,1,a\n4,0,b\n-5,1,b\n")
    columns = {"time": "days", "event": "died"}
    for flags in ("", "--rows site=b", "--decimal ."):
        with pytest.raises(UsageError, match="row 5 "):
            run(f"%km t.csv --time days --event died {flags}")
    assert "row 5 " in vk.explore("t.csv", **columns).problem
    with pytest.raises(vk.DataError, match="row 5 "):
        vk.kaplan_meier("t.csv", **columns, rows={"site": "b"})
    with pytest.raises(vk.DataError, match="row 2 "):  # a table in hand goes by its index
        vk.kaplan_meier(vk.read("t.csv"), **columns)
