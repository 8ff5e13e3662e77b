"""An experiment in sentences: the advice, and the reasons for it."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from valuekm.core.groups import label_text, unlabelled
from valuekm.core.measures import interval_name, number, p_text, percent
from valuekm.estimators.experiments import STRICT
from valuekm.results.effects import Effects, Guard
from valuekm.results.metrics import Cut
from valuekm.results.sentences import (
    Said,
    Wordings,
    ever_fewer,
    joined,
    said,
    sentence,
    some,
    together,
)

#: A decision in a word or two.
ADVICE = {
    "better": "Ship",
    "worse": "Do not ship",
    "blocked": "Do not ship",
    "unclear": "Cannot tell",
    "wait": "Wait",
    "invalid": "Invalid",
}


class Wording:
    """The words of a business test. Other kinds of experiment say how theirs differ."""

    advice = ADVICE
    ship, reject = "ship {arms}", "do not ship {arms}"

    def __init__(self, result: Effects) -> None:
        self.result = result

    def beats(self, side: str) -> str:
        """What an arm that is "better" or "worse" does, up to the name of the other arm."""
        metric = self.result.metric
        higher = (side == "better") == (metric.sign > 0)
        return f"{'raises' if higher else 'lowers'} {self.quantity}{self._comma} compared with"

    def notes(self) -> list[str]:
        """What else must be known of the effects."""
        return []

    def outcome(self) -> str:
        """How the main metric is measured and adjusted, for the `method`."""
        return (
            "Everyone assigned counts. The effect is the difference between the arms' means; a "
            "ratio's interval is by the delta method. Any adjustment is by one regression, pooled "
            "within arms (ANCOVA, or CUPED), which narrows the interval without biasing the effect."
        )

    def method(self) -> str:
        """For a reader of the report."""
        sentences = [self.outcome(), "All of this assumes that the arms were assigned at random."]
        if self.result.guarded:
            sentences.append("The guardrails' intervals are adjusted for their number.")
        if self.result.every_cut:
            sentences.append(
                "Each column's subgroups are compared by a test of interaction (Cochran's Q), "
                "adjusted for the number of columns (Holm)."
            )
        return " ".join(sentences)

    def baselines(self) -> str:
        """What the arms spent before the test, after a colon."""
        return ""

    @property
    def quantity(self) -> str:
        """What the arms are compared on."""
        return self.result.metric.quantity + self.net

    @property
    def net(self) -> str:
        return ", net of cost" if any(self.result.costs.values()) else ""

    @property
    def _comma(self) -> str:
        return "," if self.net else ""

    def finding(self) -> Said:
        """The advice on the arms that matter most, then any cautions and the other arms."""
        if self.result.assignment.failed:
            return said("This experiment is invalid: do not act on it.")
        first, *others = self._advice()
        return said(list(map(sentence, first)), *self.cautions(), *others)

    def cautions(self) -> list[Wordings]:
        """What speaks against acting on the main metric alone, the arms to ship first."""
        result = self.result
        noisy = self._guards("too noisy", result.contenders)
        names = list(dict.fromkeys(guard.metric.quantity for guard in noisy))
        guardrails = f"{len(names)} guardrails are" if names[1:] else "a guardrail is"
        open_arms = [a for a, side in result.decision.items() if side not in ("worse", "blocked")]
        others = [arm for arm in result.treated if arm not in result.contenders]
        return [
            self._in_subgroups(result.contenders),
            names
            and [
                f"but the test is too noisy to rule out harm to {some(names)}",
                f"but harm to {some(names)} is not ruled out",
                f"but {guardrails} too noisy to clear",
            ],
            self._but({arm: self._harms(arm) for arm in open_arms}, "harm{s} a guardrail"),
            self._in_subgroups(others),
        ]

    def findings(self) -> list[str]:
        """The reasons for the headline: a short line for each arm, guardrail and so on."""
        result = self.result
        if result.assignment.failed:
            return [self._fault()]
        arms = [arm for arm in result.ranked if arm in result.shown]
        lines = [self._sentence(arms[0])]
        if len(result.treated) > 1:
            lines = [
                f"Against {result.name(result.control)}, the effect on {self.quantity}:",
                *map(self._line, arms),
            ]
        if more := len(result.treated) - len(arms):
            lines.append(f"{more:,} more arm{'s are' if more > 1 else ' is'} not listed.")
        lines.append(" ".join([*self._lead(), *self._costs(), *self.notes()]))
        lines += [*self.finding().rest, *self.guardrails(), self.subgroups()]
        return list(filter(None, lines))

    def guardrails(self) -> list[str]:
        """A line for each guardrail that is not clear in some arm, and one for those that are."""
        result, lines = self.result, []
        for guard in result.guards:
            if guard.status != "clear" and guard.arm in result.shown:
                lines.append(self._guard_line(guard))
        doubtful = {guard.metric for guard in result.guards if guard.status != "clear"}
        if clear := [metric.quantity for metric in result.guarded if metric not in doubtful]:
            tolerance = f"{100 * result.tolerance:.4g}%"
            lines.append(f"A harm of over {tolerance} is ruled out for {joined(clear)}.")
        return lines

    def subgroups(self) -> str:
        """Whether the effect differs between segments or subgroups."""
        result = self.result
        tests = list(zip(result.every_cut, result.interactions, strict=True))
        what = "subgroups" if result.cuts else "segments"
        if not (tested := [(cut, test.p_value) for cut, test in tests if test.df]):
            return f"The {what} are too small to test whether their effects differ." * bool(tests)
        differing = [
            f"{'between segments' if cut is result.crossed else f'by {cut.column}'} ({p_text(p)})"
            for cut, p in tested
            if p < 1 - result.level
        ]
        if differing:
            return f"The effect differs {joined(differing)}."
        least = ("smallest adjusted " if tested[1:] else "") + p_text(min(p for _, p in tested))
        return (
            f"There is no clear sign that the effect differs between {what} ({least}), so none "
            "should be singled out."
        )

    def _where(self, cut: Cut, parts: list[Any]) -> str:
        """Some subgroups as they stand in a sentence."""
        if cut is not self.result.crossed:
            return f"where {cut.column} is {joined(list(map(label_text, parts)), 'or')}"

        def name(part: Any) -> str:
            if unlabelled(part):
                return f"the {self.result.member}s without a label"
            return part if isinstance(part, str) else f"segment {label_text(part)}"

        return f"in {joined(list(map(name, parts)))}"

    def _named(self, arms: list[Any], joint: str, most: int) -> str:
        return some(list(map(self.result.name, arms)), joint, most)

    def _advice(self) -> Iterator[list[str]]:
        """Ways to give each decision that some arm has, the one to act on first."""
        result = self.result
        if result.winners:
            yield self._what_to_ship()
        for side in ("blocked", "worse", "unclear", "wait"):
            if arms := [arm for arm in result.treated if result.decision[arm] == side]:
                yield self._decided(side, arms)

    def _decided(self, side: str, arms: list[Any]) -> list[str]:
        """Ways to advise on some arms that have not won: reasons give way before names do."""
        control, it = self.result.name(self.result.control), "each" if arms[1:] else "it"
        each = ever_fewer(lambda most: self._named(arms, "or", most))
        if side == "wait":
            return [f"wait: it is too early to judge {names}" for names in each]
        if side == "unclear":
            which = f"any of {some(list(map(self.result.name, arms)))}" if arms[2:] else each[0]
            return [
                f"we cannot tell whether {which} does better than {control}",
                *(f"we cannot tell whether {names} helps" for names in each),
            ]
        why = [f"{it} {self.beats('worse')} {control}", f"{it} does worse than {control}"]
        if side == "blocked":
            harms = set(map(self._harms, arms))
            harm = harms.pop() if len(harms) == 1 else "harms a guardrail"
            why = [f"{it} wins on the main metric, but clearly {harm}"]
            why += [f"{it} {harm}", f"{it} harms a guardrail"]
        reject = [self.reject.format(arms=names) for names in each]
        return [*(f"{reject[0]}: {reason}" for reason in why), *reject]

    def _what_to_ship(self) -> list[str]:
        """Only one arm can be shipped, so several winners are compared with each other."""
        result, beats = self.result, self.beats("better")
        _, *others = result.winners
        tied, yet = len(result.contenders) > 1, "yet " if result.interim else ""

        def advice(verb: str, most: int) -> str:
            ship = self.ship.format(arms=self._named(result.contenders, "or", most))
            if not tied:
                return f"{ship}: it {verb} {self._named([result.control, *others], 'and', most)}"
            control = result.name(result.control)
            return f"{ship}: each {verb} {control}, and we cannot {yet}tell which is best"

        return [ever_fewer(partial(advice, beats))[0], *ever_fewer(partial(advice, "beats"))]

    def _guards(self, status: str, arms: list[Any]) -> list[Guard]:
        return [g for g in self.result.guards if g.status == status and g.arm in arms]

    def _harms(self, arm: Any) -> str:
        """What an arm does to the guardrails that it harms, if any."""
        harmed = self._guards("harmed", [arm])
        return some(list(map(_harm, harmed))) if harmed else ""

    def _exceptions(self, arm: Any) -> str:
        """The subgroups in which an arm clearly does other than it does overall, if any."""
        clauses, found = [], self.result.exceptions[arm]
        for wanted, verb in (("worse", "loses"), ("better", "gains")):
            places = [
                self._where(cut, parts)
                for cut in self.result.every_cut
                if (parts := [part for own, part, side in found if own is cut and side == wanted])
            ]
            clauses += [f"{verb} {joined(places)}"] if places else []
        return ", and ".join(clauses)

    def _in_subgroups(self, arms: list[Any]) -> list[str]:
        found = self.result.exceptions
        sides = {each.side for arm in arms for each in found[arm]}
        verb = "differ" if len(sides) > 1 else "lose" if "worse" in sides else "gain"
        deeds = {arm: self._exceptions(arm) for arm in arms}
        return self._but(deeds, f"{verb}{{s}} in some subgroups")

    def _but(self, deeds: dict[Any, str], summary: str) -> list[str]:
        """Ways to say what some arms clearly do. The verb of their `summary` ends in "{s}"."""
        if not (arms := list(filter(deeds.get, deeds))):
            return []
        name = self.result.name
        full = together([f"but {name(arm)} clearly {deeds[arm]}" for arm in arms])
        summary = summary.format(s="" if arms[1:] else "s")
        return [full, *ever_fewer(lambda most: f"but {self._named(arms, 'and', most)} {summary}")]

    def _unmeasured(self, arm: Any) -> str:
        result, effect = self.result, self.result.effects[arm]
        name, control = map(result.name, (arm, result.control))
        if effect.std_error == 0:
            return f"Everyone in {name} and {control} is alike, so nothing can be measured."
        if np.isnan(effect.p_value):
            return f"{name} has too few {result.member}s to be compared with {control}."
        if arm in result.withheld:
            return (
                f"The effect of {name} on {self.quantity}{self._comma} is "
                f"{result.metric.effect(effect)}, but there is no verdict: {result.withheld[arm]}."
            )
        return ""

    def _sentence(self, arm: Any) -> str:
        result, effect = self.result, self.result.effects[arm]
        interval, p_value = interval_name(result.level), p_text(effect.p_value)
        size, span = result.metric.effect(effect), result.metric.limits(effect)
        lead = f"The effect of {result.name(arm)} on {self.quantity}{self._comma} is {size}"
        if effect.lower <= 0 <= effect.upper:
            ending = f"; anything from {span} remains possible ({interval}, {p_value})."
        else:
            ending = f", with a {interval} of {span} ({p_value})."
        return self._unmeasured(arm) or lead + ending

    def _line(self, arm: Any) -> str:
        result, effect = self.result, self.result.effects[arm]
        return self._unmeasured(arm) or (
            f"{result.name(arm)}: {result.metric.effect(effect)}, {interval_name(result.level)} "
            f"{result.metric.limits(effect)} ({p_text(effect.p_value)})."
        )

    def _lead(self) -> list[str]:
        result = self.result
        if len(result.winners) < 2:
            return []
        (best, _), (second, lead), *_ = result.winners.items()
        return [
            f"The lead of {result.name(best)} over {result.name(second)} is "
            f"{result.metric.effect(lead)}, with a {interval_name(result.level)} of "
            f"{result.metric.limits(lead)} ({p_text(lead.p_value)})."
        ]

    def _costs(self) -> list[str]:
        result = self.result
        costs = [f"{number(c)} in {result.name(arm)}" for arm, c in result.costs.items() if c]
        return [f"The cost per assigned {result.member} is {', '.join(costs)}."] if costs else []

    def _guard_line(self, guard: Guard) -> str:
        metric, arm, effect, status = guard
        name, interval = self.result.name(arm), interval_name(self.result.level)
        if status == "harmed":
            return (
                f"{name} {_harm(guard)}: {metric.effect(effect)}, {interval} "
                f"{metric.limits(effect)}."
            )
        lead = f"In {name}, {metric.quantity} is too noisy to clear"
        if not effect.std_error > 0:
            return f"{lead}: too few {self.result.member}s differ in it."
        worst = effect.lower if metric.sign > 0 else effect.upper
        base = metric.level(effect.control_estimate)
        return f"{lead}: a change of {metric.change(worst, effect)} from {base} remains possible."

    def _fault(self) -> str:
        result, assignment = self.result, self.result.assignment
        members, total = f"{result.member}s", sum(assignment.counts.values())
        if assignment.ramp.p_value < STRICT:
            return (
                "The arms' shares changed during entry, as in a ramp "
                f"({p_text(assignment.ramp.p_value)}), so the arms hold {members} from different "
                "times. Keep a stretch of entry dates in which the split was steady."
            )
        chosen = (
            f"They were chosen, or {members} were lost from one, so a difference now need not be "
            "the treatment's."
        )
        if assignment.baseline.p_value < STRICT:
            return (
                "The arms differed before the test, by more than random assignment allows "
                f"({p_text(assignment.baseline.p_value)}){self.baselines()}. {chosen}"
            )
        if uneven := [f'"{c}"' for c, test in assignment.balance.items() if test.p_value < STRICT]:
            return (
                f"The arms differ in {some(uneven)} by more than random assignment allows "
                f"(p < {STRICT}). {chosen} If that was measured after assignment, it must not be "
                "used for adjustment or subgroups."
            )
        sizes = ", ".join(
            f"{arm} has {percent(count / total)} against {percent(assignment.planned[arm])}"
            for arm, count in assignment.counts.items()
        )
        return (
            "The arms' sizes do not fit the planned split, a sample ratio mismatch "
            f"({p_text(assignment.split.p_value)}): {sizes}. If the plan was different, give it as "
            f"the split option. Otherwise {members} were lost from an arm, and those left cannot "
            "be compared."
        )


def _harm(guard: Guard) -> str:
    return f"{'lowers' if guard.metric.sign > 0 else 'raises'} {guard.metric.quantity}"
