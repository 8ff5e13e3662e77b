"""A comparison in words: its sentences, and its tables as people read them."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from valuekm.core.audit import Audit, AuditLine
from valuekm.core.errors import spelling
from valuekm.core.groups import label_text, unlabelled
from valuekm.core.measures import interval_name, number, p_figure, p_text, percent
from valuekm.estimators.contrasts import Contrast
from valuekm.results.adjustment import lacks_overlap
from valuekm.results.curve_text import omissions, span_text
from valuekm.results.differences import Differences
from valuekm.results.display import Grid
from valuekm.results.kinds import Kind
from valuekm.results.pooling import C
from valuekm.results.sentences import Said, ever_fewer, joined, said, sentence, some

#: The tests of all groups over all follow-up.
TESTS = {"gray": "Gray's", "logrank": "Log-rank", "wald": "Wald"}


def kind(comparison: Differences[C]) -> Kind:
    return comparison.curves.kind.worded(desirable=comparison.desirable)


def quantity(comparison: Differences[C]) -> str:
    """What the area under these curves is, as it is quoted."""
    area = kind(comparison).area_name(comparison.curves.measure, comparison.horizon)
    if comparison.curves.adjustment:
        return f"adjusted {area}"
    return f"{area} within strata" if comparison.stratified else area


def directions(comparison: Differences[C]) -> dict[Any, str]:
    """The decisions in words that do not presume which way is good."""
    more, less = kind(comparison).more, kind(comparison).less
    words = dict(comparison.decision)
    for group, side in words.items():
        if side != "unclear":
            words[group] = more if comparison.areas[group].difference > 0 else less
        elif group in comparison.doubts:
            words[group] = "no verdict"
    return words


def finding(comparison: Differences[C]) -> Said:
    """One group's difference, or which of several differ and which way."""
    found, control = directions(comparison), comparison.curves.name(comparison.control)
    what, omitted = quantity(comparison), omissions(comparison.curves, comparison.doubts)
    unjudged = [f"there is no verdict on {whom}" for whom in omitted]
    if comparison.doubts.keys() >= found.keys():
        none = f"No group can be compared with {control}"
        answer = [f"{none} in {what}.", f"{none}."]
        curve = comparison.curves.curves[comparison.control]
        if lacks_overlap(curve):  # which no horizon would mend
            return said(answer, "the groups overlap too little in the columns adjusted for")
        if own := comparison.curves.doubt(curve, comparison.horizon):
            fix = "so choose another control or an earlier horizon"
            return said(
                answer, [f"the control is too uncertain{why}, {fix}" for why in (f" ({own})", "")]
            )
        return said(answer, unjudged)
    if is_pair(comparison):
        group = comparison.treated[0]
        claim, size = _claim(comparison, group), _size(comparison, group)
        headline, rest = said(claim, size, crossings(comparison), asides=_unshown(comparison))
        # The table has whatever figures gave way.
        return Said(headline, [line for line in rest if line not in map(sentence, size)])
    words = sorted(set(found.values()) - {"unclear", "no verdict"})
    ways = {word: _names(comparison, [g for g in found if found[g] == word]) for word in words}

    def differ(named: Callable[[list[str]], str]) -> str:
        clearly = ", and ".join(f"{word} for {named(names)}" for word, names in ways.items())
        return f"Against {control}, the {what} is clearly {clearly}."

    answer = [f"No group clearly differs from {control} in {what}."]
    if ways:
        answer = ever_fewer(lambda most: differ(partial(some, most=most)))
        answer.append(differ(lambda names: f"{len(names):,} group{'s' if names[1:] else ''}"))
    return said(answer, crossings(comparison), unjudged)


def _names(comparison: Differences[C], groups: list[Any]) -> list[str]:
    """Groups for a list, in which numbers name their column once: "nodes = 4, 5 and 6"."""
    return [comparison.curves.name(groups[0]), *map(label_text, groups[1:])]


def is_pair(comparison: Differences[C]) -> bool:
    """Whether one group is compared with the control, so that the headline can give its figures."""
    return len(comparison.treated) == 1 and not comparison.curves.unnamed


def verdict(comparison: Differences[C]) -> list[str]:
    """A line for each group. Only the first says in what they are compared."""
    lines, first = [], True
    for group in comparison.shown:
        if group not in comparison.doubts:
            claim = _claim(comparison, group, in_what=first)[0]
            more = (*_size(comparison, group)[:1], *_crossing(comparison, group)[:1])
            lines.append(" ".join([claim, *map(sentence, more)]))
            first = first and np.isnan(comparison.areas[group].p_value)
    return [*lines, *map(sentence, _unshown(comparison))]


def _claim(comparison: Differences[C], group: Any, *, in_what: bool = True) -> list[str]:
    """Ways to say whether a group differs from the control."""
    name, control = map(comparison.curves.name, (group, comparison.control))
    if np.isnan(comparison.areas[group].p_value):
        members = comparison.curves.measure.members
        return [f"{name} has too few {members} to be compared with {control}."]
    differs, what = f"{name} differs from {control}", quantity(comparison)
    if (word := directions(comparison)[group]) == "unclear":
        doubt = f"We cannot tell whether {differs}"
        return [f"{doubt} in {what}.", f"{doubt}."] if in_what else [f"{doubt}."]
    if not in_what:
        return [f"{differs}."]
    clearly = f"{what} is clearly {word} for {name}"
    return [f"The {clearly} than for {control}.", f"Against {control}, the {clearly}."]


def _size(comparison: Differences[C], group: Any) -> list[str]:
    """Ways to say by how much."""
    area = comparison.areas[group]
    if np.isnan(area.p_value):
        return []
    size, span = f"the difference is {effect(comparison, area)}", limits(comparison, area)
    if comparison.too_few_events(group):
        few = "too few events to trust its interval"
        return [f"{size}, but there are {few}", f"the difference has {few}"]
    interval = interval_name(comparison.curves.level)
    full = f"{size}, with a {interval} of {span}"
    if comparison.decision[group] == "unclear":
        full = f"{size}, and anything from {span} remains possible"
    bare = f"the difference is {effect(comparison, area, relative=False)}"
    return [f"{full} ({p_text(area.p_value)})", full, f"{bare} ({interval} {span})", size, bare]


def crossings(comparison: Differences[C]) -> list[str]:
    """Ways to say which curves cross the control's, and when."""
    if not (groups := list(comparison.crossings)):
        return []
    if not comparison.treated[1:]:
        return _crossing(comparison, groups[0])
    name = comparison.curves.name
    each = some([f"{name(group)} at {_when(comparison, group)}" for group in groups])
    sure = all(found.clear for found in comparison.crossings.values())
    crossed = f"the curve of {name(comparison.control)} {'is' if sure else 'may be'} crossed by"
    whose = f"{len(groups):,} others" if groups[1:] else f"that of {name(groups[0])}"
    return [f"{crossed} that of {each}", f"{crossed} {whose}"]


def _crossing(comparison: Differences[C], group: Any) -> list[str]:
    if (found := comparison.crossings.get(group)) is None:
        return []
    curves = comparison.curves
    first, then = ("higher", "lower") if found.above else ("lower", "higher")
    cross = f"{'first ' if found.again else ''}cross at {_when(comparison, group)}"
    return [
        f"the curves {cross}: {curves.kind.subject(curves.measure)} is {first} for "
        f"{curves.name(group)} before that, and {then} after"
        f"{'' if found.clear else ', though not clearly'}",
        f"but the curves {'' if found.clear else 'may '}{cross}",
    ]


def _when(comparison: Differences[C], group: Any) -> str:
    measure = comparison.curves.measure
    rounded = float(f"{comparison.crossings[group].time / measure.scale:.2g}")
    if not measure.unit:
        return f"{measure.span(rounded)} or so"
    return f"about {measure.span(rounded * measure.scale)}"


def effect(comparison: Differences[C], area: Contrast[float], *, relative: bool = True) -> str:
    """A difference, and its relative size if it has one."""
    relative = relative and np.isfinite(area.relative)
    change = f" ({percent(area.relative, signed=True)})" if relative else ""
    return f"{difference(comparison, area, area.difference)} {_units(comparison)}".strip() + change


def _units(comparison: Differences[C]) -> str:
    """What a difference in area is in, where its figure does not say."""
    return comparison.curves.measure.units if comparison.curves.kind.of_events else ""


def limits(comparison: Differences[C], area: Contrast[float]) -> str:
    return span_text(partial(difference, comparison, area), area.lower, area.upper)


def area_grid(
    comparison: Differences[C], quantity: str, decisions: Mapping[Any, str], note: str = ""
) -> Grid:
    """The differences in area, under a caption that names the `quantity`."""
    show = partial(comparison.curves.kind.area, comparison.curves.measure, comparison.horizon)
    rows = []
    for group in comparison.shown:
        area = comparison.areas[group]
        rows.append(
            {
                "Group": label_text(group),
                "Decision": decisions[group]
                + (", curves cross" if group in comparison.crossings else ""),
                "Difference": difference(comparison, area, area.difference),
                interval_name(comparison.curves.level): limits(comparison, area),
                "Relative": percent(area.relative, signed=True),
                "p-value": p_figure(area.p_value),
                "Estimate": show(area.estimate),
                "Control": show(area.control_estimate),
            }
        )
    control = comparison.curves.name(comparison.control)
    units = _units(comparison) and f", in {_units(comparison)}"
    caption = sentence(f"{quantity}{units}, against {control}")
    if comparison.comparisons > 1:
        caption += f" Adjusted for {comparison.comparisons} comparisons."
    footnote = " ".join(map(sentence, _unshown(comparison)))
    return Grid(pd.DataFrame(rows), f"{caption} {note}".strip(), footnote)


def hazard_grid(comparison: Differences[C]) -> Grid:
    """The hazard ratios, with the tests over all follow-up as their caption."""
    curves, interval = comparison.curves, interval_name(comparison.curves.level)
    own, rivals = (
        frame[frame["group"].isin(comparison.shown)].drop(columns="group").to_numpy()
        for frame in (comparison.hazard_ratios, comparison.competing_hazard_ratios)
    )
    groups = [group for group in comparison.treated if group in comparison.shown]
    table = {
        "Group": list(map(label_text, groups)),
        "Hazard ratio": [_ratio(ratio) for ratio, _, _ in own],
        interval: [span_text(number, *limits) for _, *limits in own],
        "p-value": [p_figure(comparison.ratio_p_values[group]) for group in groups],
    }
    if len(rivals):
        table["For competing events"] = [ratio_text(*row) for row in rivals]
    hazard = "Cause-specific hazard" if curves.kind.rising else "Hazard"
    caption = [
        f"{hazard} against {curves.name(comparison.control)}, over all follow-up"
        f"{', stratified' if comparison.stratified else ''}"
        f"{', adjusted' if curves.adjustment else ''}."
    ]
    for test, _, statistic, df, p_value in comparison.tests.itertuples(index=False):
        if test in TESTS:
            name = f"{TESTS[test]} test{' of cumulative incidence' if test == 'gray' else ''}"
            caption.append(f"{name}: χ² = {number(statistic)} on {df:g} df, {p_text(p_value)}.")
    return Grid(pd.DataFrame(table), " ".join(caption), drift_text(comparison))


def drift_text(comparison: Differences[C]) -> str:
    """That some hazard ratios change over time, if they clearly do."""
    if not (drifting := comparison.drifting):
        return ""
    each = [f"{comparison.curves.name(group)} ({p_text(p)})" for group, p in drifting.items()]
    return (
        f"Hazards are not proportional for {joined(each)}. The ratio changes over time, so its "
        "one figure is an average that depends on the length of follow-up."
    )


def competing_lines(comparison: Differences[C]) -> Audit:
    """An audit line for the groups whose competing events could explain a difference."""
    curves, ratios = comparison.curves, comparison.competing_hazard_ratios
    clear = [
        f"{'higher' if ratio > 1 else 'lower'} rate for {curves.name(group)} "
        f"(hazard ratio {number(ratio)})"
        for group, ratio, lower, upper in ratios.itertuples(index=False)
        if group in comparison.shown and (lower > 1 or upper < 1)
    ]
    detail = (
        f"Competing events come at a {', and a '.join(clear)}. That alone moves the incidence of "
        f"{curves.measure.event} the other way."
    )
    line = AuditLine("groups that differ in competing events", len(clear), detail, notable=True)
    return (line,) if clear else ()


def ratio_lines(comparison: Differences[C], labels: Mapping[Any, str]) -> list[str]:
    """The hazard ratios and the test of all the groups, as they stand on a plot with `labels`."""
    curves, renamed = comparison.curves, {spelling(old): new for old, new in labels.items()}

    def name(group: Any) -> str:
        return renamed.get(spelling(group)) or curves.name(group)

    kinds = {"adjusted": bool(curves.adjustment), "stratified": comparison.stratified}
    kinds["cause-specific"] = curves.kind.rising
    title = " ".join([*(word for word in kinds if kinds[word]), "hazard ratio"]).capitalize()
    lines = [f"{title} ({interval_name(curves.level)}) against {name(comparison.control)}"]
    for group, *ratio in comparison.hazard_ratios.itertuples(index=False):
        if group in comparison.shown:
            p_value = f", {p_text(comparison.ratio_p_values[group])}" if ratio[0] > 0 else ""
            drift = ", not constant" if group in comparison.drifting else ""
            lines.append(f"{name(group)}: {ratio_text(*ratio)}{p_value}{drift}")
    test = comparison.tests.iloc[0]
    return [*lines, f"{TESTS[test['test']]} test: {p_text(test['p_value'])}"]


def ratio_text(ratio: float, lower: float, upper: float) -> str:
    """A hazard ratio with its limits."""
    return _ratio(ratio) + (f" ({span_text(number, lower, upper)})" if np.isfinite(ratio) else "")


def _ratio(ratio: float) -> str:
    return number(ratio) if np.isfinite(ratio) else "not estimable"


def difference(comparison: Differences[C], area: Contrast[float], figure: float) -> str:
    """A difference in area or one of its limits, all with the same decimals."""
    curves, like = comparison.curves, np.nan_to_num(max(-area.lower, area.upper))
    return curves.kind.difference(curves.measure, comparison.horizon, figure, like)


def _unshown(comparison: Differences[C]) -> list[str]:
    """Clauses on the groups that get no verdict, have no room, or are not tested."""
    clauses, groups, doubts = [], comparison.curves.groups, comparison.doubts
    if doubts:
        clauses.append(f"there is no verdict on {omissions(comparison.curves, doubts)[0]}")
    if more := len(set(comparison.treated) - {*comparison.shown, *doubts}):
        clauses.append(f"{more:,} more group{'s are' if more > 1 else ' is'} not listed")
    if any(unlabelled(group) and group != comparison.control for group in groups):
        clauses.append("those without a label are not tested")
    return clauses
