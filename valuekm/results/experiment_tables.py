"""An experiment's tables and forest plots, as people read them."""

from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd

from valuekm.charts.forest import effects_spec
from valuekm.core.groups import OTHER, label_text, largest_groups
from valuekm.core.measures import interval_name, p_figure, p_text, percent, upper_first
from valuekm.estimators.experiments import STRICT
from valuekm.results.curve_text import span_text
from valuekm.results.display import Figure, Grid
from valuekm.results.effects import Effects, Guard
from valuekm.results.sentences import some


def effects_grid(result: Effects, quantity: str) -> Grid:
    """The main metric in each arm, and below it any guardrails."""
    decision, rows = result.decision, []
    main = [Guard(result.metric, a, result.effects[a], decision[a]) for a in result.shown]
    for metric, arm, effect, status in main + [g for g in result.guards if g.arm in result.shown]:
        change = partial(metric.bare_change, found=effect)
        rows.append(
            ({"Metric": capitalised(metric.quantity)} if result.guarded else {})
            | {
                "Group": label_text(arm),
                "Decision": status,
                "Difference": change(effect.difference),
                interval_name(result.level): span_text(change, effect.lower, effect.upper),
                "Relative": percent(effect.relative, signed=True),
                "p-value": p_figure(effect.p_value),
                "Estimate": replace(metric, unit="").level(effect.estimate),
                "Control": replace(metric, unit="").level(effect.control_estimate),
            }
        )
    guardrails = ", and the guardrails" if result.guarded else ""
    caption = f"{capitalised(quantity)}{guardrails}, against {result.name(result.control)}."
    if result.metric.unit:
        caption += f" Times are in {result.metric.unit}."
    if any(metric.rate for metric in (result.metric, *result.guarded)):
        caption += " A rate's difference is in percentage points."
    if result.comparisons > 1:
        caption += f" Adjusted for {result.comparisons} comparisons."
    if is_adjusted(result):
        caption += " The arms are adjusted for what was known before assignment."
    return Grid(pd.DataFrame(rows), caption)


def is_adjusted(result: Effects) -> bool:
    """Whether covariates make any difference."""
    return any(abs(share) > 1e-9 for share in result.variance_removed.values())


def assignment_grid(result: Effects) -> Grid:
    assignment, counts = result.assignment, result.assignment.counts
    frame = pd.DataFrame(
        {
            "Arm": list(map(label_text, counts)),
            f"{result.member.capitalize()}s": [f"{count:,}" for count in counts.values()],
            "Share": [percent(count / sum(counts.values())) for count in counts.values()],
            "Planned": list(map(percent, assignment.planned.values())),
        }
    )
    checks = {
        "Sample ratio against the plan": assignment.split,
        "Steady shares during entry": assignment.ramp,
        "Equal spending before the test": assignment.baseline,
    }
    if tested := [test for test in assignment.balance.values() if test.df]:
        columns = some(list(map(str, assignment.balance)))
        checks[f"Balance in {columns}"] = min(tested, key=lambda test: test.p_value)
    notes = [f"{name}: {p_text(test.p_value)}." for name, test in checks.items() if test.df]
    notes.append(f"The test is invalid if a check has p < {STRICT}.")
    if assignment.complete:
        notes.append(f"The last customer reaches the horizon on {assignment.complete}.")
    return Grid(frame, " ".join(notes))


def adjustment_grid(result: Effects) -> Grid:
    raw, removed, metric = result.unadjusted.effects, result.variance_removed, result.metric
    rows = [
        {
            "Arm": label_text(arm),
            "Estimate": name,
            "Effect": metric.change(effect.difference, effect),
            interval_name(result.level): metric.limits(effect),
            "Variance removed": share,
        }
        for arm in result.shown
        for name, effect, share in (
            ("Raw", raw[arm], ""),
            ("Adjusted", result.effects[arm], percent(removed[arm])),
        )
    ]
    caption = "Adjusting removes chance differences between the arms from before assignment."
    return Grid(pd.DataFrame(rows), caption)


def scorecard_figure(result: Effects, quantity: str) -> Figure:
    """Metrics have different units, so with guardrails each is drawn as a relative change."""
    against = f"Against {result.name(result.control)}, with {interval_name(result.level)}s."
    if not result.guarded:
        effects = [result.effects[arm] for arm in result.shown]
        frame = pd.DataFrame(effects).assign(label=list(map(result.name, result.shown)))
        return _forest(result, frame, f"Effect on {quantity}", against)
    main = [Guard(result.metric, arm, result.effects[arm], "") for arm in result.shown]
    rows = []
    for metric, arm, e, status in main + [g for g in result.guards if g.arm in result.shown]:
        limits = [e.relative_lower, e.relative_upper]
        span = " to ".join(percent(limit, signed=True) for limit in limits)
        text = f"{percent(e.relative, signed=True)} ({span})"
        better = "higher" if metric.sign > 0 else "lower"
        rows.append(
            {
                "heading": f"{capitalised(metric.quantity)} ({better} is better)",
                "label": f"{result.name(arm)}: {status}" if status else result.name(arm),
                "estimate": 100 * e.relative if np.isfinite(limits).all() else np.nan,
                "lower": 100 * limits[0],
                "upper": 100 * limits[1],
                "text": text if np.isfinite(limits).all() else metric.limits(e),
            }
        )
    title = "Change in each metric (% of the control's)"
    return Figure(lambda: effects_spec(pd.DataFrame(rows), title=title, subtitle=against))


def cuts_figure(result: Effects, quantity: str) -> Figure:
    """The effect in everyone, and in each cut's largest parts and exceptions."""
    everyone = pd.DataFrame([result.effects[arm] for arm in result.shown])
    frames = [everyone.assign(level="Everyone", group=result.shown, heading="")]
    for cut, test in zip(result.every_cut, result.interactions, strict=True):
        odd = [
            each.part for found in result.exceptions.values() for each in found if each.cut is cut
        ]
        frame = result.parts(cut)
        frame = pd.concat([frame[frame["group"] == arm] for arm in result.shown])
        frame = frame[frame["level"].isin([*largest_groups(cut.sizes), *odd, OTHER])]
        tested = f"interaction {p_text(test.p_value)}" if test.df else "too few to test"
        frames.append(frame.assign(heading=f"{cut.column}: {tested}"))
    frame = pd.concat([each.astype({"level": object}) for each in frames], ignore_index=True)
    label = frame["level"].map(label_text)
    frame["label"] = frame["group"].map(label_text) + ": " + label if result.treated[1:] else label
    what = "subgroup" if result.cuts else "segment"
    subtitle = (
        f"With {interval_name(result.level)}s. Judge by the test of interaction, not by any one "
        "interval."
    )
    if (tests := sum(test.df > 0 for test in result.interactions)) > 1:
        subtitle += f" Its p-values are adjusted for {tests} tests."
    return _forest(result, frame, f"Effect on {quantity}, by {what}", subtitle)


def _forest(result: Effects, frame: pd.DataFrame, title: str, subtitle: str) -> Figure:
    metric, frame = result.metric, frame.assign(estimate=frame["difference"])
    if unit := "percentage points" if metric.rate else metric.unit or metric.currency:
        title += f" ({unit})"
    if metric.rate:
        frame[["estimate", "lower", "upper"]] *= 100
    return Figure(lambda: effects_spec(frame, title=title, subtitle=subtitle))


def capitalised(quantity: str) -> str:
    return upper_first(quantity.removeprefix("the "))
