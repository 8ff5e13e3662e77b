"""Rules in words. A cut is rounded to the spread of its feature, so it is nobody's own value."""

import math
from collections.abc import Sequence
from itertools import permutations

from valuekm.core.periods import day_text
from valuekm.data.subjects.features import Feature
from valuekm.targeting.encoding import ABSENT, NUMBER
from valuekm.targeting.rules import Condition, Rule


def rule_text(rule: Rule, features: Sequence[Feature]) -> str:
    """Such as "age > 60 and plan is basic"."""
    # "is a" already says "is not b".
    settled = {c.feature for c in rule.conditions if c.level != NUMBER and c.low > -math.inf}
    shown = [
        c
        for c in rule.conditions
        if c.feature not in settled or (c.level != NUMBER and c.low > -math.inf)
    ]
    present = {c.feature for c in shown if c.level == ABSENT}
    texts = [_condition(c, features[c.feature], c.feature in present) for c in shown]
    return " and ".join(texts) or "everyone"


def merged(rules: Sequence[Rule]) -> list[Rule]:
    """For wording: rules that differ only in two ranges that meet, as one. Figures are not kept."""
    for first, second in permutations(range(len(rules)), 2):
        ours, theirs = set(rules[first].conditions), set(rules[second].conditions)
        if not len(ours - theirs) == len(theirs - ours) == 1:
            continue
        (low,), (high,) = ours - theirs, theirs - ours
        meet = low.feature == high.feature and low.high == high.low < math.inf
        if meet and low.level == high.level == NUMBER:
            missing = low.takes_missing or high.takes_missing
            both = low._replace(high=high.high, takes_missing=missing)
            if math.isinf(both.low) and math.isinf(both.high):
                continue  # no range is left to name
            conditions = tuple(both if c == low else c for c in rules[first].conditions)
            others = [rule for place, rule in enumerate(rules) if place not in (first, second)]
            return merged([rules[first]._replace(conditions=conditions), *others])
    return list(rules)


def _condition(condition: Condition, feature: Feature, present: bool) -> str:
    above, below = condition.low > -math.inf, condition.high < math.inf
    if condition.level != NUMBER:
        labels = [*map(str, feature.levels), "a rare value"]
        level = condition.level
        label = "missing" if level == ABSENT else labels[level]
        return f"{feature.name} is {'' if above else 'not '}{label}"
    low, high = (_cut(cut, condition, feature) for cut in (condition.low, condition.high))
    if feature.pair and feature.kind == "number" and above != below:
        text = f"{feature.name} = {feature.pair[int(above)]:.15g}"
    elif above and below:
        text = f"{low} < {feature.name} ≤ {high}"
    else:
        text = f"{feature.name} > {low}" if above else f"{feature.name} ≤ {high}"
    return f"{text} (or missing)" if condition.takes_missing and not present else text


def _cut(cut: float, condition: Condition, feature: Feature) -> str:
    if math.isinf(cut):
        return ""
    if feature.kind == "date":
        return day_text(math.floor(cut))
    decimals = 1 - math.floor(math.log10(condition.spread / 2))
    if feature.whole:
        cut, decimals = math.floor(cut), min(decimals, 0)
    return f"{round(cut, decimals):z.{max(decimals, 0)}f}" + (
        " days" if feature.kind == "duration" else ""
    )
