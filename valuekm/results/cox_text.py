"""A Cox regression in words: its finding, its cautions, and its tables as people read them."""

import numpy as np
import pandas as pd

from valuekm.core.audit import Audit, AuditLine
from valuekm.core.errors import quoted
from valuekm.core.groups import label_text
from valuekm.core.keywords import keyword
from valuekm.core.measures import interval_name, number, p_figure, p_text, ratios
from valuekm.results.display import Grid
from valuekm.results.ratios import HazardRatios
from valuekm.results.sentences import ever_fewer, joined, said, some

#: The usual rule of thumb, below which ratios are exaggerated and intervals unreliable.
EVENTS_PER_TERM = 10


def hazard(fit: HazardRatios) -> str:
    return f"{'cause-specific ' if fit.cause_specific else ''}hazard of {fit.event}"


def headline(fit: HazardRatios) -> str:
    """The features that are linked to the hazard, and the ratio of the clearest."""
    table = fit.table(fit.steps).dropna()
    if table.empty:
        return f"The hazard ratios rest on too few {fit.members} to be shown."
    quotable = {fit.terms[place].feature for place in table.index}
    clear = [name for name in fit.clear(fit.effects) if name in quotable]
    unbounded = [fit.terms[p].name for p in fit.shown if np.isinf(fit.regression.coefficients[p])]
    lost = "there is no finite ratio for"
    counted = f"{lost} {len(unbounded):,} term{'s' if unbounded[1:] else ''}"
    infinite = [f"{lost} {some(unbounded)}", counted] if unbounded else []
    if not clear and len(table) == len(fit.terms) > 1 and fit.linked_together:
        names, p_value = list(map(str, fit.features)), p_text(fit.joint.p_value)
        linked = f"are linked to the {hazard(fit)} ({p_value})."
        answer = ever_fewer(lambda most: f"Taken together, {some(names, most=most)} {linked}")
        return said(answer, "but we cannot tell which of them matters").headline
    if not clear:
        tested = [str(name) for name in fit.features if name in quotable]
        doubt = f"We cannot tell whether the {hazard(fit)} is linked to"
        allowed = f", allowing for {len(tested)} tests" if tested[1:] else ""
        answer = ever_fewer(lambda most: f"{doubt} {some(tested, 'or', most)}{allowed}.")
        return said(answer, _quote(fit, table) if len(fit.terms) == 1 else "", infinite).headline
    first, *others = map(str, clear)
    quote = _quote(fit, table[table.index.isin(fit.features[clear[0]])])
    fixed = "With the other features held fixed, the" if len(fit.features) > 1 else "The"
    answer = [f"{fixed} {hazard(fit)} is linked to {first}."]
    if others:
        linked = f"{fixed} {hazard(fit)} is {'' if unbounded else 'most clearly '}linked to {first}"
        answer = ever_fewer(lambda most: f"{linked}, and also to {some(others, most=most)}.")
        count = some([first, *others], most=2)
        answer.append(f"With the rest held fixed, the {hazard(fit)} is linked to {count}.")
        quote = [f"for {first}, {each}" for each in quote]
    return said(answer, quote if infinite else quote[0], infinite).headline


def comparison(fit: HazardRatios, place: int) -> str:
    """What a term's ratio compares."""
    term, step = fit.terms[place], fit.steps[place]
    if term.level is not None:
        return f"{label_text(term.level)} against {label_text(term.reference)}"
    if term.pair:
        return f"{term.pair[1]:,.12g} against {term.pair[0]:,.12g}"
    unit, decimals = term.unit or "unit", max(0, -round(np.log10(step)))
    return f"per {unit}" if step == 1 else f"per {step:,.{decimals}f} {unit}s"


def grid(fit: HazardRatios) -> Grid:
    """The hazard ratios."""
    rows = []
    for place, _, *figures, p_value in fit.table(fit.steps).itertuples():
        estimate, lower, upper = ratios(*figures)
        known = fit.regression.finite[place]
        rows.append(
            {
                "Feature": str(fit.terms[place].feature),
                "Comparison": comparison(fit, place),
                "Hazard ratio": estimate if known else "not estimable",
                interval_name(fit.level): f"{lower} to {upper}" if known else "n/a",
                "p-value": p_figure(p_value),
            }
        )
    footnote = (
        f"Above 1, {fit.event} comes sooner. A link does not show a cause unless it was randomised."
    )
    return Grid(pd.DataFrame(rows), basis(fit), footnote)


def basis(fit: HazardRatios) -> str:
    """What the ratios rest on, and what they assume."""
    within = f", within strata of {joined(list(fit.strata))}" if fit.strata else ""
    text = f"From {fit.events:,} events among {fit.subjects:,.0f} {fit.members}{within}."
    if fit.robust:
        text += " Robust intervals."
    test = fit.regression.drift.test(np.arange(len(fit.terms)))
    return f"{text} Test of proportional hazards: {p_text(test.p_value)}."


def tests_grid(fit: HazardRatios) -> Grid:
    """Each feature's tests, with all of its levels taken together."""
    rows = [
        {
            "Feature": str(name),
            "df": int(effect.df),
            "No effect: χ²": number(effect.statistic),
            "No effect: p-value": p_figure(effect.p_value),
            "Constant ratio: χ²": number(drift.statistic),
            "Constant ratio: p-value": p_figure(drift.p_value),
        }
        for (name, effect), drift in zip(fit.effects.items(), fit.drifts.values(), strict=True)
    ]
    caption = (
        "Tests of no effect: Wald's, or the likelihood ratio where a level has few events. A small "
        "p-value in the last column says that hazards are not proportional."
    )
    return Grid(pd.DataFrame(rows), caption)


def fit_lines(fit: HazardRatios) -> Audit:
    """The cautions that only the fit can give."""
    lines = list(unestimated(fit))
    estimated = int(fit.regression.finite.sum())
    if fit.events < EVENTS_PER_TERM * estimated:
        detail = (
            f"There are too few events to rely on: {fit.events:,}, for {estimated:,} hazard "
            f"ratio{'s' if estimated > 1 else ''}. With under {EVENTS_PER_TERM} for each, ratios "
            "tend to be too far from 1, and intervals to miss."
        )
        lines.append(_caution("events per hazard ratio", fit.events // estimated, detail))
    if changing := fit.clear(fit.drifts):
        names = [f"{name} ({p_text(fit.drifts[name].p_value)})" for name in changing]
        detail = (
            f"Hazards are not proportional for {some(names)}. Such a ratio changes over time, "
            "and its figure is an average. Compare curves to see how, or move a category to "
            f"{keyword('strata')}."
        )
        lines.append(_caution("hazards not proportional", len(changing), detail))
    if hidden := len(fit.terms) - len(fit.shown):
        detail = f"They are in the model, but each singles out fewer than {fit.least} subjects."
        lines.append(AuditLine("terms not shown", hidden, detail, notable=True))
    if fit.cause_specific:
        detail = (
            "They compare rates among those still free of every event, and need not match the "
            "order of the cumulative incidence."
        )
        lines.append(AuditLine("cause-specific hazard ratios", estimated, detail))
    return tuple(lines)


def unestimated(fit: HazardRatios) -> Audit:
    """Which terms have no ratio, and why."""
    terms = [(fit.terms[p], fit.regression.coefficients[p]) for p in fit.shown]
    lost = [(term, value) for term, value in terms if not np.isfinite(value)]
    eventless = [term for term, _ in lost if term.events == 0]
    separating = [term for term, value in lost if np.isinf(value) and term not in eventless]
    collinear = [term for term, _ in lost if term not in eventless + separating]
    reasons = {
        "levels with no events": (
            eventless,
            "There are no events in {}, so the ratio would be 0 (separation). Merge a rare level "
            "with another.",
        ),
        "terms with no finite ratio": (
            separating,
            "By {}, the events are perfectly separated from the rest, so the ratio would be 0 or "
            "infinite (separation). Check that it was known before the event, and merge a rare "
            "level with another.",
        ),
        "collinear terms": (
            collinear,
            "The fit leaves out {}, which is constant among those compared, or collinear with "
            "earlier features, whose ratios then include it. Remove it, or list it earlier.",
        ),
    }
    if np.isnan(fit.regression.likelihood_ratio) and separating:  # the fit never reached the rest
        del reasons["collinear terms"]
    return tuple(
        _caution(item, len(each), why.format(quoted((term.name for term in each), 6)))
        for item, (each, why) in reasons.items()
        if each
    )


def _caution(item: str, count: int, detail: str) -> AuditLine:
    return AuditLine(item, count, detail, notable=True, kind="model")


def _quote(fit: HazardRatios, table: pd.DataFrame) -> list[str]:
    """Ways to give the clearest of some terms' ratios."""
    distance = np.abs(np.log(table["estimate"]) / np.log(table["upper"] / table["lower"]))
    place, _, *figures, _ = next(table.iloc[[int(np.argmax(distance))]].itertuples())
    estimate, lower, upper = ratios(*figures)
    term = fit.terms[place]
    what = comparison(fit, place)
    if term.pair or term.level is not None:
        what = f"for {what}" if isinstance(term.level, str) else f"for {term.feature} {what}"
    average = ", on average over time" if term.feature in fit.clear(fit.drifts) else ""
    limits = f"{interval_name(fit.level)} {lower} to {upper}"
    ratio = f"the hazard ratio is {estimate} {what}{average}"
    return [f"{ratio} ({limits})", ratio]
