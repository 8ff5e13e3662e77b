import ast

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import valuekm as vk
from tests.reporting.conftest import LOG, shop, trial
from valuekm.core.keywords import as_flags
from valuekm.core.options import Options
from valuekm.frontend import calls
from valuekm.frontend.declared import ANALYSES

ORDERS = shop()
ROSTER = ORDERS[["customer"]].drop_duplicates().assign(arm=lambda x: np.arange(len(x)) % 2)


def plan(job, data, options):
    return ANALYSES[job].plan(data, options)


def lines(job, data, **options):
    return [" ".join(call.code.split()) for call in plan(job, data, Options(**options))]


@given(st.text() | st.lists(st.text()) | st.floats(allow_nan=False, allow_infinity=False))
def test_a_literal_reads_back_as_its_value(value):
    assert ast.literal_eval(calls.literal(value)) == value


def test_quotes_and_backslashes_cannot_end_a_literal():
    for text in ("a'b", 'a"b', "a'\"b", "\\", "\\'", '"); import os; ("', "a\nb"):
        assert ast.literal_eval(calls.literal(text)) == text


@pytest.mark.parametrize(
    ("job", "data", "options"),
    [
        ("survival", trial(), {"time": "days", "event": "died", "by": "arm", "control": "B"}),
        (
            "survival",
            trial(),
            {"time": "days", "event": "died", "event_value": "0", "decimal": ","},
        ),
        ("value", ORDERS, {**LOG, "by": "country", "after": 3, "method": "regression"}),
        ("value", ORDERS, {**LOG, "curve": "revenue_retention", "gross": True, "period": "week"}),
        ("value", vk.Panel.from_transactions(ORDERS, **LOG), {"by": "cohort", "horizon": 2}),
        (
            "experiment",
            ORDERS,
            {**LOG, "roster": ROSTER, "origin": "2024-06-01", "arm": "arm", "control": "0"}
            | {"horizon": 3, "by": "country"},
        ),
    ],
)
def test_the_printed_code_gives_what_running_gives(job, data, options):
    planned = plan(job, data, Options(**options))
    variables = {"data": data, "roster": ROSTER}
    exec(calls.code(planned), variables)
    printed, run = variables[planned[-1].result], calls.Script(data).run(*planned)
    pd.testing.assert_frame_equal(printed.to_frame(), run.to_frame())


def test_groups_and_arms_are_kept_from_the_log_unless_the_roster_has_them():
    options = {"customer": "customer", "date": "date", "by": ["arm", "country", "cohort"]}
    assert 'keep=["arm", "country"]' in lines("value", ORDERS, **options)[0]
    assert 'keep=["country"]' in lines("value", ORDERS, **options, roster=ROSTER)[0]


def test_start_and_end_mean_subscriptions():
    options = {"customer": "c", "start": "s", "end": "e", "as_of": "2025-01-31"}
    assert lines("value", "f.csv", **options)[0].startswith("panel = vk.Panel.from_subscriptions(")


def test_the_chart_draws_the_classical_curve_under_the_value_curve():
    options = Options(**LOG, after=2, title="Ours")
    script = calls.Script(ORDERS)
    script.run(*plan("value", ORDERS, options))
    chart = ANALYSES["value"].charts(script.variables, options)["curves"]
    assert chart.code == 'curves.chart(classical, title="Ours")'


def test_only_the_calls_that_changed_are_made_again():
    memory = {}
    first = calls.Script(ORDERS, memory)
    first.run(*plan("value", ORDERS, Options(LOG, after=2)))

    def again(earlier, data=ORDERS, **changes):
        later = calls.Script(data, dict(memory))
        later.run(*plan("value", data, Options(LOG | {"after": 2} | changes)))
        return {n for n, made in later.variables.items() if made is not earlier.variables[n]}

    assert again(first) == set()
    assert again(first, after=3) == {"lapses", "classical"}
    assert again(first, curve="customer_value") == {"curves"}
    assert again(first, period="week") == {"panel", "lapses", "classical", "curves"}
    assert again(first, ORDERS.copy()) == first.variables.keys()


@pytest.mark.parametrize(
    ("job", "data", "options", "message"),
    [
        ("survival", ORDERS, {"time": "t", "method": "ratio"}, "`method` does not apply"),
        ("value", ORDERS, {**LOG, "gross": True, "curve": "customer_value"}, "`gross` does not"),
        ("value", ORDERS, {**LOG, "start": "s"}, "`date` does not apply to subscriptions"),
        ("value", ORDERS, {**LOG, "method": "rato"}, 'Did you mean "ratio"'),
        ("value", ORDERS, {"customer": "c"}, "`date` is missing"),
        ("value", vk.Panel.from_matrix([[1, 2]]), {"period": "week"}, "a finished Panel"),
        ("experiment", ORDERS, {**LOG, "arm": "a", "control": "A"}, "`horizon` is missing"),
        ("uplift", ORDERS, {"time": "t", "origin": "2025-01-01"}, "`origin` does not apply"),
    ],
)
def test_an_option_that_is_missing_or_would_do_nothing_is_refused(job, data, options, message):
    with pytest.raises(vk.DataError, match=message):
        plan(job, data, Options(**options))


def test_every_missing_option_is_named_at_once_with_its_flag():
    with as_flags(), pytest.raises(vk.DataError, match=r"(?s)--customer.*--end.*--as-of"):
        plan("value", ORDERS, Options(start="date"))
