"""Competing risks and a trial's figure, through the magic and the explorer."""

import pytest

import valuekm as vk
from tests.analyses.test_recurrent import tables
from tests.notebook.test_explorer import assert_code_reproduces, pick


@pytest.fixture
def trial(trial):
    return trial.drop(columns="died").assign(status=[1, 2, 1, 0, 2, 1, 0, 0])


@pytest.mark.parametrize(
    ("answer", "estimate"),
    [("2", 1 / 8 + 1 / 8 + 1 / 6), ("(none: all are censored)", 6 / 7 * 5 / 6 * 2 / 3)],
)
def test_the_explorer_asks_what_competes(trial, answer, estimate):
    explorer = vk.explore(trial)
    pick(explorer, event_value=["1"])
    assert "overstate" in explorer.problem
    assert [text for text, _ in explorer.controls["competing"].options][1:] == ["0", "2"]
    pick(explorer, competing=[answer])
    assert explorer.result.at(7).estimate[0] == pytest.approx(estimate)
    assert_code_reproduces(explorer, "curves", trial=trial)


def test_the_explorers_code_draws_its_figure(trial):
    explorer = vk.explore(trial, event_value=1, competing=[2], by="arm", control="a")
    pick(explorer, more=True)
    pick(explorer, hazard_ratio=True, medians=True, names="b=Drug")
    assert not explorer.problem
    assert 'curves.chart(control="a", horizon=7, medians=True, hazard_ratio=True)' in explorer.code


def test_the_explorer_offers_the_rosters_dates_as_ends():
    log, roster = tables()
    explorer = vk.explore(
        log, roster=roster, customer="id", date="date", value=None, origin="entered"
    )
    pick(explorer, more=True)
    pick(explorer, curve="Customer value", period="day", until="left")
    assert "mean number of events per subject" in explorer.result.headline


def test_the_magic_takes_the_same_flags(shell, trial):
    shell.push({"trial": trial})
    line = "trial --time days --event status --competing 2 --by arm --hazard-ratio --control a"
    figure = shell.run_line_magic("km", line).blocks()[1]
    assert "Gray's test" in str(figure.make_spec())
