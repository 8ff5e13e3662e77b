"""The size of a test, from a replay of the user's own history."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from scipy.optimize import brentq

from valuekm.analyses.arms import MOST_ARMS, planned_shares
from valuekm.analyses.metrics import Asked, check_fit, columns_of
from valuekm.analyses.panel_metrics import Known
from valuekm.core.arrays import Floats
from valuekm.core.audit import Audit, AuditLine
from valuekm.core.costs import is_amount
from valuekm.core.errors import DataError, check_level
from valuekm.core.keywords import keyword
from valuekm.core.options import Options, check_names, listed, require
from valuekm.core.periods import day_text, whole_periods
from valuekm.core.threads import one_thread
from valuekm.data import meaning
from valuekm.data.currencies import detect_currency
from valuekm.data.customers.outcomes import value_to
from valuekm.data.customers.rewinding import at_hand, rewound
from valuekm.data.customers.store import MemoryStore
from valuekm.data.reader.read import selected
from valuekm.data.reader.tables import open_table
from valuekm.data.subjects import naming
from valuekm.data.subjects.covariates import read_covariates
from valuekm.data.subjects.outcomes import read_outcome
from valuekm.estimators.means import fit_slopes
from valuekm.estimators.power import STEPS, History, Replay, textbook_product
from valuekm.results.landmarks import ENOUGH
from valuekm.results.metrics import Metric
from valuekm.results.panel import Names, Panel
from valuekm.results.plan import Plan, Traffic

_MIDDLE = STEPS // 2
_MOST_CUSTOMERS = 1e12
#: A note points out a subject with more than this share of the variance.
_SWAYS = 0.25


class _Past(NamedTuple):
    history: History
    metric: Metric
    traffic: Traffic
    lines: Audit
    member: str


def plan(
    data: object,
    *,
    effect: float | None = None,
    customers: int | None = None,
    horizon: int | None = None,
    value: str | None = None,
    adjust: Names = None,
    arms: int | None = None,
    split: Mapping[Any, float] | Sequence[float] | None = None,
    power: float = 0.8,
    traffic: float | None = None,
    level: float = 0.95,
    rows: Mapping[Any, Any] | None = None,
    query: str | None = None,
) -> Plan:
    """How large must a test be, and how long will it take?

    Give `effect` for the customers needed, `customers` for the smallest effect that they can show,
    or both for the power. With neither, it is the smallest effect in as many as the data have.

    Args:
        data: A panel, or a table with a row for each of some past subjects.
        effect: The change to detect, as a share of today's figure: 0.05 is 5% more.
        customers: How many there are in all arms together.
        horizon: How many of a panel's periods the test will count.
        value: A table's outcome, as in `experiment`.
        adjust: The columns that the test will adjust for.
        arms: How many arms, the control included. By default 2, or as many as `split` has.
        split: Each arm's share, the control first. Equal by default.
        power: The chance of detecting the effect in a treated arm.
        traffic: How many can be enrolled in a day. By default, what a log shows.
        level: The confidence level at which the test will be read.
        rows: As in `read`; so is `query`.

    >>> visitors = {"bought": [1] * 100 + [0] * 900}
    >>> 7000 < plan(visitors, value="bought", effect=0.2).customers < 8500
    True
    """
    check_level(level)
    _check(effect, customers, power, traffic, level)
    shares = _shares(arms, split)
    given = Options(value=value, horizon=horizon, rows=rows, query=query)
    if isinstance(data, Panel):
        check_names(given, ["horizon"], "a Panel")
        require(given, ["horizon"])
        past = _of_panel(data, whole_periods("horizon", horizon), listed(adjust))
    else:
        require(given, ["value"])
        check_names(given, ["value", "rows", "query"], "a table")
        past = _of_table(selected(data, rows, query), value, listed(adjust))
    history = past.history
    usual, variance = _checked(history, past, effect)
    if traffic is not None:
        past = past._replace(traffic=past.traffic._replace(at_hand=0, daily=traffic))
    sought = "effect" if effect is None else "customers" if customers is None else "power"

    with one_thread():
        if effect is not None and customers is None:
            replay, steps = _sized(history, shares, effect, power, level)
            unit = 10 ** max(int(np.log10(steps * replay.sizes.min())) - 2, 0)  # three digits
            sizes = unit * np.ceil(steps * replay.sizes / unit).astype(int)
        else:
            total = customers or past.traffic.at_hand or len(history.rows)
            sizes, steps = np.floor(total * shares + 1e-9).astype(int), _MIDDLE
            if sizes.min() < ENOUGH:
                raise DataError(
                    f"{total:,} leave under {ENOUGH} in an arm, which is too few for a test. "
                    f"Give more {keyword('customers')}, or {keyword('effect')} alone."
                )
            replay = Replay(history, np.round(sizes / _MIDDLE).astype(int), level)
        if effect is None:
            effect = _smallest(replay, power, usual)
        curve = {k * int(replay.sizes.sum()): replay.power(k, effect) for k in range(1, STEPS + 1)}
        false_verdicts = replay.false_verdicts(round(steps))
    if sought != "effect":
        power = float(np.interp(sizes.sum(), list(curve), list(curve.values())))
    return Plan(
        lines=past.lines + _swayed(history, past.member),
        metric=past.metric,
        member=past.member,
        usual=usual,
        sought=sought,
        effect=effect,
        sizes=tuple(sizes.tolist()),
        power=power,
        level=level,
        curve=curve,
        false_verdicts=false_verdicts,
        variance_removed=max(1 - variance / history.spread(adjusted=False)[1], 0),
        traffic=past.traffic,
    )


def _sized(
    history: History, shares: Floats, effect: float, power: float, level: float
) -> tuple[Replay, float]:
    """A replay of tests about as large as is needed, and how many of its steps are."""
    least = ENOUGH / shares.min()
    total = max(textbook_product(history, shares, level, power) / effect**2, least)
    steps = np.arange(1, STEPS + 1)
    while total < _MOST_CUSTOMERS:
        replay = Replay(history, np.ceil(total * shares / _MIDDLE).astype(int), level)
        found = np.maximum.accumulate([replay.power(step, effect) for step in steps.tolist()])
        # Power grows with the root of the size.
        needed = float(np.interp(power, found, np.sqrt(steps))) ** 2
        if 2 <= needed < STEPS or (needed < 2 and total <= 2 * least):
            return replay, max(needed, least / replay.sizes.sum())
        total = max(total * needed / _MIDDLE, least)
    raise DataError(f"No test can show so small an effect. Give a larger {keyword('effect')}.")


def _smallest(replay: Replay, power: float, usual: float) -> float:
    """The smallest rise that has the power."""
    most = (1 - usual) / usual if replay.history.rate else 1000.0
    if replay.power(_MIDDLE, most) < power:
        raise DataError(
            "A test of that size cannot detect any rise with that power. Give more "
            f"{keyword('customers')}."
        )
    ends = np.log([1e-9, most])
    return math.exp(brentq(lambda x: replay.power(_MIDDLE, math.exp(x)) - power, *ends, xtol=2e-3))


def _of_table(data: object, value: Any, adjust: list[Any]) -> _Past:
    table = open_table(data, adjust)
    asked = Asked(value, columns_of(value, table), 1)
    if both := set(map(table.find, asked.columns)) & set(map(table.find, adjust)):
        raise DataError(f'"{both.pop()}" is the outcome. Leave it out of {keyword("adjust")}.')
    meaning.check_people(table, None)
    outcomes = [read_outcome(table, name) for name in asked.columns]
    covariates = read_covariates(table, adjust)
    covariates.refuse_echoes(outcomes[0].numbers)
    columns = [*covariates.terms(slice(None)), *(each.numbers for each in outcomes)]
    member, currency = naming.member(table), detect_currency(table, asked.columns[0])
    metric = asked.metric(rate=outcomes[0].rate, member=member, currency=currency)
    history = History(np.array(columns, float).T, covariates.width, metric.rate)
    lines = (*table.audit, *covariates.lines, AuditLine("subjects replayed", len(table)))
    return _Past(history, metric, Traffic(), lines, member)


def _of_panel(panel: Panel, horizon: int, adjust: list[Any]) -> _Past:
    """Customers from their origin, if most have reached the horizon; else the latest periods."""
    clock, cells, span = panel.clock, panel.store.cells("plan"), panel.measure().span(horizon)
    if clock is None:
        raise DataError("A matrix has no dates to replay. Build the panel from the log.")
    finished, days = cells.last >= horizon, math.ceil(horizon * clock.period.days)
    if panel.origin and 2 * finished.sum() >= len(finished):
        entry = int(np.ptp(cells.start))
        traffic = Traffic(0, len(finished) / (entry + 1)) if entry else Traffic(len(finished))
        cells, detail = cells.only(finished), f"Those who have finished {span} from their origin."
    else:
        if panel.own_ends:
            raise DataError(
                f"Most have not been followed for {span}. Give a shorter {keyword('horizon')}."
            )
        today, origin = clock.as_of + 1, int(clock.period.boundary(clock.as_of + 1, -horizon))
        if not (there := at_hand(cells, origin)).any():
            raise DataError(
                f"The log has no customers from before its last {span}, so a test of that length "
                f"cannot be replayed. Give a shorter {keyword('horizon')}, or more history."
            )
        joined = np.count_nonzero((origin <= cells.first_paid) & (cells.first_paid < today))
        traffic = Traffic(int(at_hand(cells, today).sum()), joined / (today - origin))
        who = "had a subscription on" if panel.recurring else "had bought before"
        detail = f"Those who {who} {day_text(origin)}, followed from then for {span}."
        cells, clock = rewound(cells.only(there), clock, origin)
    known = Known.of(replace(panel, store=MemoryStore(cells), clock=clock), adjust)
    terms = known.terms(cells)(slice(None))
    history = History(np.array([*terms, value_to(cells, horizon)], float).T, len(terms), False)
    measure = panel.measure("", "{value} per customer")
    metric = Metric("value", f"{measure.quantity.lower()} over {span}", currency=measure.currency)
    replayed = AuditLine("customers replayed", len(cells.last), detail, notable=True)
    lines = (*panel.calendar_lines, *known.covariates.lines, replayed)
    return _Past(history, metric, traffic._replace(follow_up=days), lines, "customer")


def _checked(history: History, past: _Past, effect: float | None) -> tuple[float, float]:
    """The metric and its variance, if there is enough history to go by."""
    outcome, quantity = history.rows[:, history.covariates], past.metric.quantity
    if (others := np.count_nonzero(outcome != np.median(outcome))) < ENOUGH:
        raise DataError(
            f"Only {others:,} {past.member}s differ from the rest in {quantity}, and a plan needs "
            f"{ENOUGH} to estimate its variance. Give more history."
        )
    check_fit(fit_slopes(history.whole, history.covariates))
    usual, variance = history.spread()
    if not usual > 0:
        raise DataError(f"An effect is a share of {quantity}, which is not above 0 in these data.")
    if history.rate and effect and usual * (1 + effect) > 1:
        raise DataError(
            f"That would take {quantity} from {usual:.1%} to over 100%. {keyword('effect')} is a "
            "share of today's figure: for 5% more, give 0.05."
        )
    return usual, variance


def _swayed(history: History, member: str) -> Audit:
    share = history.largest_share()
    detail = (
        f"One {member} makes up {share:.0%} of the variance, and so decides much of the plan. "
        "Check that their amounts are real, or cap amounts in both the plan and the test."
    )
    line = AuditLine(f"{member}s who sway the plan", 1, detail, notable=True, kind="sway")
    return (line,) if share > _SWAYS else ()


def _shares(arms: int | None, split: Any) -> Floats:
    split = list(split.values()) if isinstance(split, Mapping) else split
    count = arms if arms is not None else 2 if split is None else len(listed(split))
    if count not in range(2, MOST_ARMS + 1):
        raise DataError(f"{keyword('arms')} counts the control too, and is from 2 to {MOST_ARMS}.")
    shares = planned_shares(split, tuple(range(1, int(count) + 1)))
    return np.asarray(shares / shares.sum())


def _check(effect: Any, customers: Any, power: Any, traffic: Any, level: float) -> None:
    rules: dict[str, tuple[Any, Callable[[float], bool], str]] = {
        "effect": (effect, lambda x: x > -1 and x != 0, "a share of today's figure, such as 0.05"),
        "customers": (customers, lambda x: 0 < x < _MOST_CUSTOMERS, "a number above 0"),
        "power": (power, lambda x: 1 - level < x <= 0.99, "a chance up to 0.99, such as 0.8"),
        "traffic": (traffic, lambda x: x > 0, "a number above 0"),
    }
    for name, (given, holds, wanted) in rules.items():
        if (given is not None or name == "power") and not (is_amount(given) and holds(given)):
            raise DataError(f"{keyword(name)} is {given!r}, and must be {wanted}.", {name: ()})
