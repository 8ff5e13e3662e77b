"""An uplift result as tables, with their captions."""

from collections.abc import Callable
from functools import partial

import numpy as np
import pandas as pd

from valuekm.core.errors import DataError
from valuekm.core.measures import interval_name, p_text
from valuekm.results.curve_text import span_text
from valuekm.results.display import Grid
from valuekm.results.gains import Gains
from valuekm.results.uplift_text import gain, gain_unit, lower_is_better, quantity, share_text
from valuekm.targeting.groups import GROUPS, group_limits
from valuekm.targeting.study import CENSORING_ALPHA


def summary_grid(fit: Gains) -> Grid:
    summary = fit.summary()
    show = _outcome(fit)
    limits = zip(summary["lower"], summary["upper"], strict=True)
    table = {
        "Policy": summary["policy"],
        "Treats": summary["share_treated"].map("{:.0%}".format),
        "Outcome": summary["estimate"].map(show),
        interval_name(fit.study.level): [span_text(show, *pair) for pair in limits],
    }
    if fit.study.goal.costly:
        table["Net of cost"] = summary["net"].map(show)
    caption = (
        f"The outcome is {quantity(fit)}. The verdict's figures are adjusted for the features, and "
        "so differ somewhat from the gaps between these rows."
    )
    shares = fit.allocation.to_numpy()
    if shares[arm := int(shares.argmax())] > 0.98:
        whom = f"{'nearly ' if shares[arm] < 1 else ''}{'everyone' if arm else 'no one'}"
        does = f"gives {whom} {fit.nouns[arm]}" if fit.several and arm else f"treats {whom}"
        alike = "row is much like" if fit.study.goal.is_plain else "curve lies on"
        caption += f' The model {does}, so its {alike} that of "{fit.blanket_names[arm]}".'
    return Grid(pd.DataFrame(table), caption)


def policies_caption(fit: Gains) -> str:
    """For the chart of what each policy gains."""
    return (
        f"Against giving everyone {fit.nouns[0]}, with {interval_name(fit.study.level)}s. The "
        f"model is judged on {fit.measure.members} it never saw."
    )


def groups_grid(fit: Gains) -> Grid:
    """From the arms' outcomes alone, so that it holds whether or not the model is right."""
    if not fit.study.goal.is_share:
        raise DataError("The four groups need an outcome that is yes or no. Use `summary`.")
    good = fit.summary()["estimate"].to_numpy()[1:]
    *treated, control = 1 - good if lower_is_better(fit) else good
    meanings = ("only if treated", "either way", "neither way", "only if not treated")
    table = {"Group": [group.capitalize() for group in GROUPS], "Does well": meanings}
    for name, chance in zip(fit.nouns[1:], treated, strict=True):
        limits = group_limits(control, chance).values()
        table[f"Share, with {name}"] = [span_text(_outcome(fit), *map(float, p)) for p in limits]
    caption = (
        "Nobody is seen both with and without treatment, so no trial can say who is in which "
        "group, or even how large each is. Only the helped less the harmed is known: that is the "
        "uplift. These ranges are all that the arms' outcomes allow, before any sampling error."
    )
    return Grid(pd.DataFrame(table), caption)


def splits_grid(fit: Gains, splits: pd.DataFrame) -> Grid:
    figures = {
        "share_treated": ("Share that the model treats", "{:.0%}".format),
        "estimate": ("Outcome of following the model", _outcome(fit)),
        **{
            f"{name}_{policy}": (f"χ² against treat {policy}, {name}", "{:.2f}".format)
            for policy in ("all", "none")
            for name in ("naive", "log")
        },
    }
    rows = [
        (label, *map(show, (splits[name][0], *splits[name].quantile([0, 0.5, 1]))))
        for name, (label, show) in figures.items()
        if name in splits
    ]
    caption = f"Over {len(splits):,} random splits of the {fit.measure.members} into folds."
    if "naive_all" in splits:
        caption += f" The χ² figures decide nothing, as the curves share {fit.measure.members}."
    headings = ["Figure", "This split", "Lowest", "Median", "Highest"]
    return Grid(pd.DataFrame(rows, columns=headings), caption)


def censoring_grid(fit: Gains) -> Grid:
    either, *parts = fit.study.censoring_tests
    rows = [
        (question, f"{test.statistic:.2f}", int(test.df), p_text(test.p_value))
        for question, test in zip(("By arm", "By arm and features"), parts, strict=True)
    ]
    both = f"{p_text(either.p_value)} for the two tests together"
    if fit.study.censoring_differs:
        finding = f"Censoring before the horizon differs between the arms ({both})."
    elif min(test.p_value for test in parts) < 0.05:
        finding = (
            "There is some sign that censoring before the horizon differs between the arms "
            f"({both}, where p < {CENSORING_ALPHA} would settle it)."
        )
    else:
        finding = f"The data do not show that censoring before the horizon differs ({both})."
    handling = (
        "Every figure here is corrected for censoring, by arm and features."
        if fit.study.learner.weighted
        else "The threshold method needs it to be the same in every arm."
    )
    table = pd.DataFrame(rows, columns=["Does censoring differ?", "χ²", "df", "Test"])
    return Grid(table, f"{finding} {handling}")


def rules_caption(fit: Gains) -> str:
    """How far the rules can be trusted."""
    source = (
        "The tree's leaves"
        if fit.model_name == "tree"
        else "Groups that sum up the model, with the effect measured in each"
    )
    trust = (
        "The same data chose the rules, which can flatter them, so their intervals are widened."
        if fit.study.varies or fit.decision == "target"
        else "The data do not show that the effect varies, so any differences may be noise."
    )
    return f"{source}. {trust}"


def net_rules(fit: Gains) -> pd.DataFrame:
    """The rules, with the cost taken off their figures."""
    rules, figures = fit.rules, ["uplift", "lower", "upper"]
    rules[figures] = rules[figures].sub(np.resize(fit.study.goal.costs[1:], len(rules)), axis=0)
    return rules


def rules_grid(fit: Gains) -> Grid:
    rules, unit = net_rules(fit), gain_unit(fit)
    show = partial(gain, fit, like=max(-rules["lower"].min(), rules["upper"].max()))
    if len(fit.study.rules) < 2:
        return Grid(
            pd.DataFrame(),
            "The model cannot be summed up in a few rules, so no group is singled out.",
        )
    heading = "Uplift net of cost" if fit.study.goal.costly else "Uplift"
    if unit:
        heading += f" ({unit})"
    limits = zip(rules["lower"], rules["upper"], strict=True)
    intervals = [span_text(show, *pair) for pair in limits]
    count, name = len(fit.arms) - 1, interval_name(fit.study.level)
    each = rules[::count]
    if fit.several:
        cells = [f"{show(u)} ({text})" for u, text in zip(rules["uplift"], intervals, strict=True)]
        figures = {f"With {arm}": cells[place::count] for place, arm in enumerate(fit.nouns[1:])}
    else:
        figures = {heading: list(map(show, rules["uplift"])), name: intervals}
    table = {
        "Who": each["rule"],
        fit.measure.members.capitalize(): each["subjects"].map("{:,}".format),
        "Share": each["share"].map("{:.0%}".format),
        **figures,
        "Model favours": each["recommend"].map(str),
    }
    footnote = f"{heading}, with its {name}." if fit.several else ""
    return Grid(pd.DataFrame(table).reset_index(drop=True), rules_caption(fit), footnote)


def _outcome(fit: Gains) -> Callable[[float], str]:
    if fit.study.goal.is_share:
        return partial(share_text, like=max(-fit.average.lower, fit.average.upper))
    return fit.measure.money
