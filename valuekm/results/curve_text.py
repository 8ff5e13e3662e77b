"""Curves in words: the headline, and the summary as people read it."""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from valuekm.core.groups import OTHER, label_text, unlabelled
from valuekm.core.measures import Measure, interval_name, rough
from valuekm.estimators.curve import Curve, Estimate
from valuekm.estimators.value import ValueCurve
from valuekm.results import privacy
from valuekm.results.curve_set import CurveSet
from valuekm.results.display import Block, Grid, Text
from valuekm.results.kinds import BaselineRetention
from valuekm.results.sentences import Wordings, joined, said, sentence, some

THIN_NOTE = "* Too few were followed that long, or the interval is too wide, to rely on it."
#: True of every reason to leave a group out, whether too few, too varied or unlike the others.
LACKING = "for lack of suitable data"
_NO_LABEL = "no label"
_MOST_NAMED = 3


def headline(curves: CurveSet) -> str:
    """The finding, at the landmark: one curve's figure, or the range of all that are not thin."""
    each, measure, time = curves.every_group, curves.measure, curves.landmark
    kind = curves.kind if time is None else curves.kind.select_for_time(time)
    size = sum(map(kind.count_members, each.values()))
    total = f"{size:,.0f} {measure.members[:-1] if size == 1 else measure.members}"
    start = 0 if kind.rising else 1
    if kind.of_events and all(c.at(np.array([c.end])).estimate[0] == start for c in each.values()):
        return f"There has been no {measure.event.removeprefix('the ')} yet among the {total}."
    if time is None:
        answer = f"Of {total}, too few have been followed long enough to quote a figure."
        return said(answer, curves.caveat).headline
    figures = {group: kind.quoted(curve, time) for group, curve in each.items()}
    if all(math.isnan(figure.estimate) for figure in figures.values()):
        span, end = measure.span(time), measure.span(max(curve.end for curve in each.values()))
        answer = f"There is no figure for {span}: the curve of the {total} ends at {end}."
        return said(answer, curves.caveat).headline
    if len(each) > 1:
        return _of_groups(curves, figures, time)
    ((curve, figure),) = zip(each.values(), figures.values(), strict=True)
    share, limits = measure.show(figure.estimate), _limits(curves, figure)
    when, subject = kind.when(measure, time), kind.subject(measure)
    found = kind.claim(measure, share, measure.members) or f"{subject} is {share}"
    required = curves.caveat, kind.describe_basis(measure, time)
    if curves.accounted(curve, np.array([time]))[0]:
        return said(sentence(f"{when}, {found}, counting all {total}"), *required).headline
    # A count or a median that gives way is still in the table.
    asides = [_median(curves, curve), f"that is from {total}{_followed(curves, curve, time)}"]
    if measure.state:
        found = kind.claim(measure, f"an estimated {share}", f"the {total}")
        asides.pop()
    answers = [sentence(f"{when}, {found}{each}") for each in (limits, "")]
    return said(answers, *required, *_points(curves, curve, time), asides=asides).headline


def _of_groups(curves: CurveSet, figures: Mapping[Any, Estimate], time: float) -> str:
    """The highest and the lowest of the groups that can be quoted."""
    each, measure, kind = curves.every_group, curves.measure, curves.kind.select_for_time(time)
    reasons = left_out(curves, time)
    ranked = sorted(figures.keys() - reasons.keys(), key=lambda g: (figures[g].estimate, str(g)))
    omitted = omissions(curves, reasons)
    if not ranked:
        none = f"No group can be quoted at {measure.span(time)}"
        answers = [*(f"{none}: {why}." for why in omitted[:-1]), f"{none}, {LACKING}."]
        return said(answers, curves.caveat).headline
    low, *between, high = ranked[0], *ranked[1:-1], ranked[-1]
    share, name = {g: measure.show(figures[g].estimate) for g in ranked}, curves.name

    def who(group: Any) -> str:
        members = measure.members
        return f"{group} {members}" if name(group) == group else f"{members} with {name(group)}"

    bare = ranked[1:] or curves.accounted(each[high], np.array([time]))[0]
    limits = "" if bare else _limits(curves, figures[high])
    lowest, highest = (f"{share[group]} for {name(group)}" for group in (low, high))
    points = _apart(curves, [high, low], time), [f"that leaves out {whom}" for whom in omitted]
    subject, claim = kind.subject(measure), kind.claim(measure, share[high], who(high))
    ranged, aside = f"{subject} runs from {lowest} to {highest}", ""
    if not ranked[1:]:
        found = [(claim or f"{subject} is {highest}") + limits]
    elif claim and not (between and any(points)):  # two ends must not pass for all the groups
        alike = f"{share[low]} of {who(low)}" if measure.state else lowest
        found = [f"{claim}, against {alike}", f"{claim}, against {lowest}"]
        if between:
            others = f"lie {len(between):,} other groups" if between[1:] else ""
            found, aside = found[:1], f"between them {others or f'lies {name(*between)}'}"
        found.append(ranged)
    else:
        found = [ranged if between else f"{subject} is {highest} and {lowest}"]
    answer = [sentence(f"{kind.when(measure, time)}, {text}") for text in found]
    required = curves.caveat, kind.describe_basis(measure, time)
    return said(answer, *required, *points, asides=[aside]).headline


def _apart(curves: CurveSet, groups: Iterable[Any], time: float) -> list[str]:
    """The plain figures of those of some groups whose estimates are far from them."""
    seen = {g: _observed_apart(curves, curves.every_group[g], time) for g in groups}
    if not (each := [f"{seen[g]} for {curves.name(g)}" for g in seen if seen[g]]):
        return []
    return [
        f"among those followed that long it is {joined(each)}",
        "it differs among those followed that long",
    ]


def left_out(curves: CurveSet, time: float) -> dict[Any, str]:
    """The groups that a finding at some time does not quote, and why."""
    reasons = {}
    for group, curve in curves.every_group.items():
        if unlabelled(group):
            reasons[group] = _NO_LABEL
        elif math.isnan(curves.kind.select_for_time(time).quoted(curve, time).estimate):
            reasons[group] = curves.shortfall(curve, time)
        elif not curves.accounted(curve, np.array([time]))[0] and (
            why := curves.doubt(curve, time)
        ):
            reasons[group] = why
    return reasons


def omissions(curves: CurveSet, reasons: Mapping[Any, str]) -> list[str]:
    """Ways to say which groups were left out: with each reason, with one for all, and counted.

    Many or tiny groups are never named.
    """
    each = {**curves.every_group, **curves.curves}

    def who(groups: list[Any], most: int = _MOST_NAMED) -> str:
        if len(groups) <= most and not privacy.tiny(*(each[g].size for g in groups)):
            return joined(list(map(curves.name, groups)))
        return f"{len(groups):,} group{'s' if groups[1:] else ''}"

    if not reasons:
        return []
    thin = [group for group in reasons if reasons[group] != _NO_LABEL]
    blank = ["those without a label"] if len(thin) < len(reasons) else []
    whys = dict.fromkeys(reasons[group] for group in thin)
    ways = [[f"{who([g for g in thin if reasons[g] == why])} ({why})" for why in whys]]
    ways += [[f"{who(thin, most)} {LACKING}"] for most in (_MOST_NAMED, 0) if thin]
    return [", and ".join([*parts, *blank]) for parts in ways]


def _limits(curves: CurveSet, figure: Estimate) -> str:
    show = curves.measure.show
    if not figure.lower < figure.upper:  # with no spread to go by, equal limits are not certainty
        return ""
    if curves.caveat and show(figure.lower) == show(figure.upper):
        return ""
    limits = limits_text(curves.measure, figure.lower, figure.upper)
    return f" ({interval_name(curves.level)} {limits})"


def _followed(curves: CurveSet, curve: Curve, time: float) -> str:
    reached = curve.at(np.array([curves.kind.judged_at(curve, time)])).n[0]
    if curves.kind.of_events or reached >= curve.size:
        return ""
    return f", of whom {reached:,} {'was' if reached == 1 else 'were'} followed that long"


def _points(curves: CurveSet, curve: Curve, time: float) -> Iterator[Wordings]:
    """What a single curve's figure must be read with."""
    if doubt := curves.doubt(curve, time):
        unsure = "that is too uncertain to rely on"
        yield f"{unsure} ({doubt})", unsure
    if seen := _observed_apart(curves, curve, time):
        yield f"among those followed that long it is {seen}"
    late = curves.shared_until == 0 or curves.kind.judged_at(curve, time) > curves.shared_until
    if late and not curves.kind.of_events:
        yield (
            "only one cohort has got that far, so this may reflect its season",
            "it rests on one cohort",
        )


def _median(curves: CurveSet, curve: Curve) -> str:
    if not curves.kind.of_events or math.isnan(median := curve.quantile(0.5)[0]):
        return ""
    return f"the median time to {curves.measure.event} is {curves.measure.rough_span(median)}"


def _observed_apart(curves: CurveSet, curve: Curve, time: float) -> str:
    """The plain figure of those followed that long, if it lies outside the estimate's interval."""
    if not isinstance(curve, ValueCurve) or time == curves.kind.annual_time:
        return ""
    measure, figure = curves.measure, curves.kind.quoted(curve, time)
    seen = curve.table()["observed"][int(time)] if measure.share else curve.observed_area(time)
    apart = seen < figure.lower or seen > figure.upper
    return measure.show(seen) if apart and not math.isclose(seen, figure.estimate) else ""


def summary_grid(curves: CurveSet) -> Grid:
    """`Curves.summary` with rounded figures and plain headings."""
    measure, summary = curves.measure, curves.summary()
    table = {" / ".join(map(str, curves.by)) or "Group": summary["group"].map(label_text)}
    table[measure.members.capitalize()] = summary["n"].map("{:,.0f}".format)
    limits = list(zip(summary["lower"], summary["upper"], strict=True))
    interval, time = interval_name(curves.level), partial(_time, measure)
    if curves.kind.of_events:
        unit = measure.units and f" ({measure.units})"
        for name, heading in (("events", "Events"), ("competing", "Competing events")):
            if name in summary:
                table[heading] = summary[name].map("{:,.0f}".format)
        # Where other events compete, half may never have this one.
        if not curves.kind.rising or summary["median"].notna().any():
            table[f"Median{unit}"] = summary["median"].map(time)
            table[interval] = pd.Series([span_text(time, *pair) for pair in limits])
        table[f"Followed to{unit}"] = summary["end"].map(time)
        return Grid(pd.DataFrame(table), footnote=_pooled(curves))
    at, thin = summary["time"][0], summary["thin"] & summary["estimate"].notna()
    stars = np.where(thin, "*", "")
    notes = [THIN_NOTE if thin.any() else "", _pooled(curves)]
    if "annual_retention" in summary:
        label = curves.kind.select_for_time(at).format_label(measure, at)
        table[label] = summary["annual_retention"].map(measure.show)
    if isinstance(curves.kind, BaselineRetention):
        notes.append(f"The figure in {measure.unit} {at} is a share of {curves.kind.baseline}.")
    if not measure.share and at > 0:
        totals = [curve.area(at) for curve in curves.curves.values()]
        shown = pd.Series([measure.show(total.estimate) for total in totals])
        table[f"Over {measure.span(at)}"] = shown + stars
    if curves.kind.recurrent and at > 0:
        limits = [(total.lower, total.upper) for total in totals]
    else:
        table[f"In {measure.unit} {at}"] = summary["estimate"].map(measure.show) + stars
    if curves.caveat:  # the data lack what would have given the interval a width
        limits = [(np.nan, np.nan) if len(set(map(measure.show, p))) == 1 else p for p in limits]
    table[interval] = pd.Series([span_text(measure.show, *pair) for pair in limits])
    table[f"Last {measure.unit}"] = summary["end"].map("{:,.0f}".format)
    return Grid(pd.DataFrame(table), footnote=" ".join(filter(None, notes)))


def _pooled(curves: CurveSet) -> str:
    """Where to find the groups that have no row, since the finding may quote one of them."""
    each = curves.every_group
    gone = [g for g in each if g not in curves.curves and each[g].size >= curves.least]
    gone = sorted((g for g in gone if not privacy.tiny(each[g].size)), key=lambda g: -each[g].size)
    if not gone or OTHER not in curves.curves:
        return ""
    return f'"{OTHER}" includes {some(list(map(curves.name, gone)))}.'


def cautioned(curves: CurveSet, blocks: list[Block]) -> list[Block]:
    """Blocks, led by what a reader must know before the curves."""
    caution = Text(curves.caution, tone="note")
    return [caution, *(block for block in blocks if block != caution)] if curves.caution else blocks


def limits_text(measure: Measure, lower: float, upper: float) -> str:
    """The limits of a point on a curve, both with the same decimals."""
    like = upper if math.isfinite(upper) else 0.0
    return span_text(
        measure.show if measure.share else partial(measure.money, like=like), lower, upper
    )


def span_text(show: Callable[[float], str], lower: float, upper: float) -> str:
    """Two limits as "a to b", or one word if neither exists."""
    if math.isnan(lower) and math.isnan(upper):
        return show(lower)
    return f"{show(lower)} to {show(upper)}"


def _time(measure: Measure, time: float) -> str:
    if math.isnan(time):
        return "not reached"
    return measure.length(time) if measure.shown_unit else f"{rough(time):,.15g}"
