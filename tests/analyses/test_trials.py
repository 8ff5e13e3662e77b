"""Comparing a trial's arms: the default control, strata, and curves that cross."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import valuekm as vk


def fit(data, **options):
    return vk.kaplan_meier(data, time="months", event="end", by="arm", **options)


def observed(rng, lasts, **columns):
    leaves = rng.uniform(5, 40, len(lasts))
    return pd.DataFrame({"months": np.minimum(lasts, leaves), "end": lasts < leaves, **columns})


@pytest.mark.parametrize(
    ("arms", "control"),
    [
        (["Drug", "Placebo"], "Placebo"),
        (["Chemo + drug", "Chemo + placebo"], "Chemo + placebo"),
        (["Active control", "Drug", "placebo"], "placebo"),
        (["Lev", "Obs"], "Obs"),
        (["New", "Standard of care"], "Standard of care"),
        (["Good control", "Poor control"], "Good control"),
        (["Controlled release", "Non-control", "A"], "A"),
    ],
)
def test_an_arm_named_like_a_control_is_the_default(arms, control):
    data = pd.DataFrame({"arm": arms * 3, "months": np.arange(3 * len(arms)) + 1, "end": 1})
    assert fit(data).compare().control == control


def test_arms_and_the_event_can_be_named():
    data = pd.DataFrame({"arm": [0, 1] * 30, "months": np.arange(60) + 1, "end": 1})
    comparison = fit(data, names={"0": "Drug", 1: "Placebo"}, event_name="relapse").compare()
    assert "Drug differs from Placebo in mean time without relapse" in comparison.headline
    for names, message in (({0: "1"}, "one name"), ({2: "x"}, 'No group "2"'), ("a", "new names")):
        with pytest.raises(vk.DataError, match=message):
            fit(data, names=names)


def confounded(size=3000):
    """Simulated. The drug cuts the hazard by 30%, and goes mostly to the sickest."""
    rng = np.random.default_rng(0)
    stage = rng.integers(3, size=size)
    drug = rng.random(size) < np.array([0, 0.3, 0.8])[stage]
    lasts = rng.exponential(1 / (0.02 * 3.0**stage * 0.7**drug))
    return observed(rng, lasts, arm=np.where(drug, "Drug", "Control"), stage=stage)


def test_strata_reach_the_verdict():
    data = confounded()
    assert fit(data).compare(horizon=12).decision == {"Drug": "worse"}
    within = fit(data, strata="stage").compare(horizon=12)
    assert within.decision == {"Drug": "better"}
    assert "within strata" in within.headline
    assert (within.over_time().difference.tail(50) > 0).all()

    def mean(rate):
        return -np.expm1(-12 * rate) / rate

    truth = np.average(
        mean(np.array([0.042, 0.126])) - mean(np.array([0.06, 0.18])), None, [21, 16]
    )
    assert within.areas["Drug"].lower < truth < within.areas["Drug"].upper
    left_out = within.audit.set_index("item")["count"]["subjects in strata that lack a group"]
    assert left_out == (data.stage == 0).sum()


def weighted_incidence(rows, weight, horizon):
    """The incidence at the horizon and its area, by the definition."""
    free, incidence, area = 1, 0, 0
    for time in np.unique(rows.months[rows.months <= horizon]):
        at_risk = weight[(rows.entry < time) & (rows.months >= time)].sum()
        rise = free * weight[(rows.months == time) & (rows.end == 1)].sum() / at_risk
        free *= 1 - weight[(rows.months == time) & (rows.end > 0)].sum() / at_risk
        incidence, area = incidence + rise, area + rise * (horizon - time)
    return np.array([area, incidence])


def test_a_stratified_difference_and_its_error_follow_their_definitions():
    rng = np.random.default_rng(1)
    data = pd.DataFrame({"arm": np.arange(40) % 2, "site": [*rng.integers(3, size=36), 3, 3, 4, 4]})
    data["entry"], data["end"] = rng.integers(3, size=40), rng.integers(3, size=40)
    data["months"] = data.entry + rng.integers(1, 9, 40)
    sizes = pd.crosstab(data.site, data.arm)
    cell = sizes.to_numpy()[data.site, data.arm]
    weight = (sizes.prod(axis=1) / sizes.sum(axis=1))[data.site].to_numpy() / cell

    def gap(weight):
        return np.subtract(*(weighted_incidence(data, weight * (data.arm == a), 6) for a in (1, 0)))

    nudged = [gap(weight * (1 + 1e-7 * (data.index == row))) for row in data.index]
    influence, lone = pd.DataFrame((nudged - gap(weight)) / 1e-7), data.site > 2
    cells = influence[~lone].groupby([data.site, data.arm])
    variance = (cells.var() * cells.count()).sum()
    variance += (influence[lone].groupby(data.site).sum() ** 2).sum()

    ours = fit(data, strata="site", entry="entry", competing=2).compare(horizon=6).to_frame()
    assert_allclose(ours.difference, gap(weight))
    assert_allclose(ours.std_error, np.sqrt(variance), 1e-5)


def test_within_strata_a_weight_of_2_is_the_row_twice():
    data = confounded(200).assign(count=np.arange(200) % 2 + 1)
    weighted = fit(data, strata="stage", weights="count").compare(horizon=9)
    repeated = fit(data.loc[data.index.repeat(data["count"])], strata="stage").compare(horizon=9)
    pd.testing.assert_frame_equal(weighted.to_frame(), repeated.to_frame())
    pd.testing.assert_frame_equal(weighted.tests, repeated.tests)


def test_groups_that_share_too_little_get_no_verdict():
    data = confounded(600)
    apart = fit(data.assign(site=data.arm), strata="site").compare(horizon=9)
    assert "no stratum in common" in str(apart)
    apart.chart()
    few = fit(data.assign(site=data.arm.where(data.index > 12, "both")), strata="site")
    assert "in the strata shared with the control" in few.compare(horizon=9).headline


def test_pooled_groups_are_still_compared_within_strata():
    data = confounded()
    data["arm"] = data.arm.where(data.arm == "Control", data.index.map(lambda i: f"D{i % 10}"))
    frame = fit(data, strata="stage").largest("Control").compare(horizon=12).to_frame()
    assert frame.query("measure == 'area'").difference.mean() > 0


def changing(before, after, size=2000):
    """Simulated. The control's hazard is 0.08, and the ratio to it changes at 4 months."""
    rng, drug = np.random.default_rng(0), np.arange(size) % 2
    need, early = rng.exponential(1 / 0.08, size), before**drug
    lasts = np.where(need < 4 * early, need / early, 4 + (need - 4 * early) / after**drug)
    return observed(rng, lasts, arm=np.where(drug, "Drug", "Placebo"))


@pytest.mark.parametrize("horizon", [6, 14])
def test_the_finding_says_when_curves_cross(horizon):
    comparison = fit(changing(2, 0.2)).compare(horizon=horizon)
    # The hazards have added up to the same by 4 + 4 × (2 − 1) / (1 − 0.2) months.
    assert comparison.crossings["Drug"].time == pytest.approx(9, abs=1.5)
    assert "; but the curves cross at about" in comparison.headline
    assert comparison.findings[0].endswith("is lower for Drug before that, and higher after.")
    assert comparison.grid().frame.Decision[0].endswith(", curves cross")
    assert "Hazards are not proportional for Drug (p < 0.001)" in comparison.hazard_grid().footnote


def test_among_several_arms_only_the_one_that_crosses_is_named():
    other = changing(0.7, 0.7).query("arm == 'Drug'").assign(arm="Steady")
    comparison = fit(pd.concat([changing(2, 0.2), other])).compare(horizon=6)
    assert list(comparison.crossings) == list(comparison.drifting) == ["Drug"]
    assert "is crossed by that of Drug at about" in comparison.headline


@pytest.mark.parametrize(("before", "after", "drifts"), [(1, 1, 0), (0.7, 0.7, 0), (0.9, 0.3, 1)])
def test_curves_that_keep_their_order_are_not_said_to_cross(before, after, drifts):
    text = str(fit(changing(before, after)).compare())
    assert "cross" not in text
    assert ("not proportional" in text) == drifts


def test_a_verdict_is_not_left_bare_where_the_curves_end_the_other_way():
    comparison = fit(changing(1.6, 0.85, 600)).compare(horizon=6)
    assert comparison.decision == {"Drug": "worse"}
    assert "; but the curves may cross at about" in comparison.headline
    assert comparison.findings[0].endswith("higher after, though not clearly.")


def test_spells_in_which_one_subject_has_several_events_get_a_note():
    spells = pd.DataFrame(
        {"id": [7, 7, 8, 9], "from": [0, 2, 0, 0], "months": [2, 5, 3, 6], "arm": 1}
    )
    for ends, count in (([1, 1, 1, 0], 1), ([0, 1, 1, 0], 0)):
        notes = str(fit(spells.assign(end=ends), entry="from"))
        assert notes.count("Subjects with several events: 1.") == count
