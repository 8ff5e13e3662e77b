"""An experiment's metrics: from the user's names to columns, and from a tally to estimates."""

import re
from collections.abc import Callable, Container, Hashable, Mapping, Sequence
from typing import Any, Literal, NamedTuple

import numpy as np

from valuekm.core.arrays import Ints
from valuekm.core.audit import Audit, AuditLine
from valuekm.core.errors import DataError, one_of
from valuekm.core.groups import OTHER, largest_groups
from valuekm.core.keywords import keyword
from valuekm.core.measures import rate_name
from valuekm.core.options import listed
from valuekm.data.subjects.events import normalize_name
from valuekm.estimators.means import Places, Slopes, Tally, arm_means
from valuekm.results.landmarks import ENOUGH
from valuekm.results.metrics import Arms, Estimates, Metric
from valuekm.results.privacy import FEWEST

Better = Literal["higher", "lower"]
Guardrails = Mapping[Any, Better | None] | Sequence[Any] | str | None

#: Whole names of things that nobody wants more of.
_LOSS = (
    "((is|has|did|was|num|total) )?(churn(ed)?|cancell?(ed|ations?)|unsub(scribed?|scribes)?|"
    "refund(ed|s)?|chargebacks?|complain(ed|ts?)|bounce[ds]?|crash(ed|es)?|errors?|died|deaths?|"
    "dead|default(ed)?|fraud|latency)( (flag|rate|count|ms|d|days))?"
)
_MOST_PARTS = 100


class Asked(NamedTuple):
    """A metric as it was asked for."""

    name: Any
    #: Its column, or a ratio's numerator and denominator.
    columns: tuple[Any, ...]
    sign: int

    def metric(self, *, rate: bool, member: str = "subject", currency: str = "") -> Metric:
        """In words, once it is known whether its one column is a yes or no."""
        first, *under = self.columns
        quantity = rate_name(first) if rate else f"{first} per {member}"
        if under:
            quantity, rate, currency = f"the ratio of {first} to {under[0]}", False, ""
        return Metric(self.name, quantity, self.sign, rate, "" if rate else currency)


def columns_of(name: Any, known: Container[Any]) -> tuple[Any, ...]:
    """One column, or the two of a ratio. A column's own name may hold a slash."""
    if not isinstance(name, Hashable):
        raise DataError(
            f'A metric is one column, or a ratio such as "revenue / orders". Give further ones as '
            f"{keyword('guardrails')}."
        )
    if name in known or not isinstance(name, str):
        return (name,)
    pairs = [
        (name[: at.start()].strip(), name[at.end() :].strip()) for at in re.finditer("/", name)
    ]
    return max(pairs, key=lambda pair: sum(part in known for part in pair), default=(name,))


def main_sign(name: Any, better: Better | None) -> tuple[int, Audit]:
    """Higher is better, unless the user says otherwise or the name is plainly that of a loss."""
    if better is not None or not _is_loss(name):
        return _sign(better or "higher"), ()
    detail = f'Less of "{name}" counts as better. If not, give {keyword("better", "higher")}.'
    return -1, (AuditLine("directions assumed", 1, detail, notable=True),)


def guardrails_of(
    given: Guardrails, known: Container[Any], wanted: Container[Any] = ()
) -> list[Asked]:
    """Each with its direction. Only a plain loss and those that are `wanted` need none."""
    directions = dict(given) if isinstance(given, Mapping) else dict.fromkeys(listed(given))
    asked = []
    for name, better in directions.items():
        if better is None and not (name in wanted or _is_loss(name)):
            raise DataError(
                f'Say whether "{name}" is better higher or lower, as in '
                f"{keyword('guardrails', {name: 'lower'})}.",
                {"guardrails": ()},
            )
        sign = _sign(better or ("higher" if name in wanted else "lower"))
        asked.append(Asked(name, columns_of(name, known), sign))
    return asked


def _is_loss(name: Any) -> bool:
    return bool(re.fullmatch(_LOSS, normalize_name(name)))


def _sign(better: Any) -> int:
    return 1 if one_of("direction", better, ("higher", "lower")) == "higher" else -1


def estimates_of(arms: Tally, fit: Slopes, places: Places, labels: Sequence[Any]) -> Estimates:
    """One metric in each arm of a tally."""

    def each(slopes: Slopes) -> Arms:
        found = arm_means(arms, slopes, places)
        return {label: found.moments(i, arms.n[i]) for i, label in enumerate(labels)}

    return Estimates(each(fit), each(fit.unused()))


def check_fit(fit: Slopes) -> None:
    if fit.overloaded and fit.subjects > 0:
        raise DataError(
            f"{keyword('adjust')} makes {fit.rank:.0f} terms, which is too many for so few "
            "subjects. Keep the columns that best predict the outcome, with few levels each."
        )


class Parts(NamedTuple):
    """The subgroups that are shown or tested, with all others as one."""

    sizes: dict[Any, int]
    #: Each original label's place among them.
    place: Ints

    @classmethod
    def of(cls, labels: Sequence[Any], sizes: Ints, arms: int) -> "Parts":
        large = [i for i in np.argsort(-sizes)[:_MOST_PARTS].tolist() if sizes[i] >= ENOUGH * arms]
        kept = sorted({*largest_groups(dict(enumerate(sizes)), least=FEWEST), *large})
        place = np.full(len(labels), len(kept))
        place[kept] = np.arange(len(kept))
        rest = int(sizes.sum() - sizes[kept].sum())
        return cls(
            {labels[i]: int(sizes[i]) for i in kept} | ({OTHER: rest} if rest else {}), place
        )

    def each(self, arms: int, find: Callable[[slice], Estimates | None]) -> dict[Any, Estimates]:
        """The estimates of those with enough in every arm. Cells are by part, and then by arm."""
        found = {part: find(slice(i * arms, (i + 1) * arms)) for i, part in enumerate(self.sizes)}
        return {
            part: estimates
            for part, estimates in found.items()
            if estimates and min(arm.size for arm in estimates.raw.values()) >= FEWEST
        }
