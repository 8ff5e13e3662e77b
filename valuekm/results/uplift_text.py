"""An uplift result in words."""

from functools import partial

import numpy as np

from valuekm.core.keywords import keyword
from valuekm.core.measures import interval_name, p_text, percent, rate_name
from valuekm.results.curve_text import span_text
from valuekm.results.gains import Gains
from valuekm.results.sentences import Wordings, ever_fewer, joined, said, some
from valuekm.results.uplift_rules import merged, rule_text

_BETTER_BLANKET = "the better of treating everyone and treating no one"


def quantity(fit: Gains) -> str:
    """What the outcome is."""
    goal, name = fit.study.goal, fit.measure.quantity
    if goal.is_plain:
        return rate_name(name) if goal.is_share else f"mean {name}"
    measure = fit.measure
    if goal.outcome == "money":
        return f"value per customer over {measure.span(goal.horizon)}"
    if goal.outcome == "time":
        spent = f"after {measure.event}" if goal.falling else measure.spared
        return f"mean time {spent} {measure.within(goal.horizon)}"
    who = f"with {measure.event}" if goal.falling else measure.spared
    return f"the share {who} {measure.after(goal.horizon)}"


def gained(fit: Gains) -> str:
    """What a gain is a gain in."""
    return f"lowering {quantity(fit)}" if lower_is_better(fit) else quantity(fit)


def lower_is_better(fit: Gains) -> bool:
    return fit.study.goal.is_plain and fit.study.goal.falling


def gain_unit(fit: Gains) -> str:
    """The unit of a gain as it is shown, in the plural; empty for an amount."""
    if fit.study.goal.outcome == "time":
        return fit.measure.units
    return "percentage points" if fit.study.goal.is_share else ""


def gain(fit: Gains, value: float, like: float = 0.0) -> str:
    """A gain without its unit, to the decimals of the average effect or of a larger figure."""
    reach = max(-fit.average.lower, fit.average.upper, like)
    if fit.study.goal.is_share:
        return share_text(value, reach, signed=True).rstrip("%")
    return fit.measure.money(value, signed=True, like=reach)


def share_text(value: float, like: float, *, signed: bool = False) -> str:
    """Rates of conversion differ by tenths of a point, and need a second decimal."""
    return percent(value, signed=signed, decimals=1 if like >= 0.01 else 2)


def gain_text(fit: Gains, value: float) -> str:
    unit = "points" if fit.study.goal.is_share else gain_unit(fit)
    return f"{gain(fit, value)} {unit}".strip()


def headline(fit: Gains) -> str:
    return grounds(fit, f"{fit.decision.capitalize()}: ")


def grounds(fit: Gains, lead: str = "") -> str:
    """The reason for the decision, after the words that `lead` it."""
    if fit.decision == "invalid":
        fault, fix = _fault(fit)
        return said([f"{lead}{each}." for each in fault], fix).headline
    choosing = "choosing who gets which" if fit.several else "choosing whom to treat"
    if fit.decision == "target":
        leader, arms = fit.nouns[fit.study.leader], [*fit.nouns[1:], fit.nouns[0]]
        blanket = "beats both treating everyone and treating no one"
        ways = [f"giving {leader} only where the model recommends it {blanket}"]
        if fit.several:
            ways = [f"{choosing} beats giving everyone {joined(arms, 'or')}"]
        ways.append(f"{choosing} beats giving everyone the same")
        answer = [f"{lead}{each} ({p_text(fit.p_value)})." for each in ways]
        # Rules that have no room are in the table of rules.
        return said(answer, asides=[_whom(fit)]).headline
    better = "does better" if fit.decision == "unclear" else "improves on that"
    answer = ever_fewer(lambda most: f"{lead}{_on_average(fit, most)}.")
    return said(answer, *_rivals(fit), f"the data do not show that {choosing} {better}").headline


def _on_average(fit: Gains, most: int) -> str:
    """What giving everyone the same arm does, with at `most` so many arms named in a list."""
    study, names = fit.study, fit.nouns
    net = "" if not study.goal.costly else " net of cost" if fit.several else " net of its cost"
    if fit.decision == "unclear":
        open_to_doubt = [names[arm] for arm in study.treated if not study.side(arm)]
        helps = f"does better than {names[0]}" if fit.several else "helps"
        return (
            f"we cannot tell{' yet' if study.plan.pending else ''} whether "
            f"{some(open_to_doubt, 'or', most)} {helps} on average{net}"
        )
    if fit.decision == "treat none":
        do = "each do" if fit.several else "does"
        return f"on average {some(names[1:], most=most)} {do} worse than {names[0]}{net}"
    beaten = [names[a] for a in (0, *study.treated) if a not in (study.leader, *study.rivals)]
    return f"on average {names[study.leader]} does better than {some(beaten, most=most)}{net}"


def _rivals(fit: Gains) -> list[Wordings]:
    """That the arm for everyone does not clearly lead some others, if it does not."""
    if fit.decision != "treat all" or not (rivals := [fit.nouns[a] for a in fit.study.rivals]):
        return []
    close = "it is not clearly better than"
    counted = f"{close} {len(rivals)} other arm{'s' if rivals[1:] else ''}"
    return [[*ever_fewer(lambda most: f"{close} {some(rivals, 'or', most)}"), counted]]


def _whom(fit: Gains) -> str:
    """The rules that surely gain, or else the surest, as a clause."""
    rules, costs, names = fit.study.rules, fit.study.goal.costs, fit.nouns
    if len({rule.arm for rule in rules}) < 2:  # they miss what the model's choice turns on
        return ""
    favoured = [r for r in rules if r.arm and r.effects[r.arm - 1].estimate > costs[r.arm]]
    sure = [r for r in favoured if r.effects[r.arm - 1].lower > costs[r.arm]] or favoured[:1]
    where = {
        arm: [
            f"where {rule_text(rule, fit.features)}"
            for rule in merged([rule for rule in sure if rule.arm == arm])
        ]
        for arm in dict.fromkeys(rule.arm for rule in sure)
    }
    parts = [
        f"{f'{names[arm]} ' if fit.several else ''}{', or '.join(texts)}"
        for arm, texts in where.items()
    ]
    return f"that is mainly {'; and '.join(parts)}" if parts else ""


def _fault(fit: Gains) -> tuple[list[str], str]:
    """Ways to say why the analysis is invalid, and what to do."""
    study = fit.study
    if study.fault == "baseline":
        assert study.plan.baseline is not None
        return ["the arms do not look randomised"], (
            "they differed in their spending before the test, by more than random assignment "
            f"allows ({p_text(study.plan.baseline.p_value)})"
        )
    if study.fault == "split":
        assert study.sizes is not None
        assert study.plan.shares is not None
        found, planned = study.trial.sizes / len(study.trial), study.plan.shares
        arm = int(np.abs(found - planned).argmax()) if fit.several else 1
        misfit = f"the arms' sizes do not fit the planned split ({p_text(study.sizes.p_value)})"
        size = (
            f"{fit.nouns[arm]} has {percent(found[arm])} of {'them' if fit.several else 'the two'}"
            f", against {percent(planned[arm])}"
        )
        fix = "if the plan was different, give it as the split option"
        return [f"{misfit}: {size}", misfit], fix
    if study.timed_feature is not None:
        name = fit.features[study.timed_feature].name
        dated = f'"{name}" looks like a date from during follow-up'
        own = f"the {fit.measure.members.removesuffix('s')}'s own time"
        return [f"{dated}, such as the day of relapse"], (
            f"it is never later than {own}, so leave it out of the features"
        )
    if study.fault == "balance":
        timed = study.goal.outcome in ("survival", "time")
        needs = "" if timed else ", which needs a time to an event"
        differing = [f'"{fit.features[f].name}"' for f in study.balance.features]
        return ever_fewer(
            lambda most: (
                f"the data do not look randomised, since the arms differ in "
                f"{some(differing, most=most)} ({p_text(study.balance.test.p_value)})"
            )
        ), f"to compare such groups, use {keyword('adjust')} in kaplan_meier{needs}"
    return [
        f"censoring differs between the arms ({p_text(study.censoring_tests[0].p_value)}), so the "
        "threshold method can get even the sign wrong"
    ], "set censoring to weighted"


def explanation(fit: Gains) -> str:
    """The figures behind the headline."""
    study, members = fit.study, fit.measure.members
    if study.fault == "balance":
        return (
            f"Uplift needs {members} assigned at random, with the same odds for all. Fitting "
            "without the features that differ would hide the bias, and not remove it. A column "
            "that was recorded after treatment began fails this check too, and is no feature."
        )
    if not study.sound:
        return (
            f"Uplift needs {members} assigned at random, none lost from an arm, and "
            "features that were known before treatment. Without those, its figures mislead."
        )
    average = _averages(fit)
    if fit.decision == "invalid":
        return f"{average} That is corrected for censoring; the model's scores are not."
    varies = p_text(study.sequential.varies.p_value)
    sentences = [average]
    if study.varies:
        sentences.append(f"The effect varies with the features ({varies}).")
    elif fit.decision != "target":
        sentences.append(f"We cannot tell whether the effect varies with the features ({varies}).")
    if fit.decision == "target":
        sentences.append(_following(fit))
    else:
        best = "the best single arm" if fit.several else _BETTER_BLANKET
        sentences.append(
            f"On {members} it never saw, the model did not clearly beat {best} "
            f"({p_text(fit.p_value)})."
        )
    if study.censoring_differs:
        sentences.append("Censoring differs between the arms, and is corrected for.")
    if study.plan.pending:
        sentences.append(
            f"This is an interim look, which decides only at p < {study.alpha:g}, since not every "
            f"customer has reached the horizon ({study.plan.pending:,} to go)."
        )
    return " ".join(sentences)


def _averages(fit: Gains) -> str:
    """What each treated arm does if everyone gets it."""
    study, names, parts = fit.study, fit.nouns, list[str]()
    for arm, (effect, _) in study.averages.items():
        amount = f"{gain(fit, effect.estimate)} {gain_unit(fit)}".strip()
        amount += f" with {names[arm]}" if fit.several else ""
        if cost := study.goal.costs[arm]:
            amount += f" after a cost of {gain(fit, cost).lstrip('+')}"
        limits = span_text(partial(gain, fit), effect.lower, effect.upper)
        parts.append(f"{amount} ({'' if parts else f'{interval_name(study.level)} '}{limits})")
    return (
        f"Giving everyone {'one arm' if fit.several else names[1]} in place of {names[0]} "
        f"{'lowers' if lower_is_better(fit) else 'changes'} {quantity(fit)} by {joined(parts)}."
    )


def _following(fit: Gains) -> str:
    """What the model does, and what that gains."""
    study, names, shares = fit.study, fit.nouns, fit.allocation.to_numpy()
    if fit.several:
        given = [f"{names[arm]} to {shares[arm]:.0%}" for arm in study.treated if shares[arm]]
        does, best = f"gives {joined(given)}", f"giving everyone {names[study.best]}"
    else:
        does, best = f"treats {shares[1]:.0%}", f"treating {'everyone' if study.best else 'no one'}"
    return (
        f"Following the model {does}, and gains {gain_text(fit, fit.advantage.estimate)}"
        f"{' net of cost' if study.goal.costly else ''} over {best} (at least "
        f"{gain(fit, fit.advantage.lower)}, with {study.level * 100:g}% confidence)."
    )
