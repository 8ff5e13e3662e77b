"""The figures that retention curves quote for the year from an origin."""

from dataclasses import replace

from valuekm.core.periods import day_text
from valuekm.data.customers.bridging import YEAR, count_periods_per_year
from valuekm.data.customers.clock import Clock
from valuekm.data.customers.retention_sums import has_annual_retention, sum_retention_from_origin
from valuekm.estimators.value import ValueCurve
from valuekm.results.curves import Curves
from valuekm.results.kinds import AnnualRetention, BaselineRetention, SeasonalShare
from valuekm.results.panel import Panel
from valuekm.results.retention_curve import RetentionCurve


def add_annual_retention(curves: Curves, panel: Panel, *, gross: bool) -> Curves:
    """Name the baseline of `curves` from an origin, and add annual retention if the log has it."""
    clock = panel.clock
    assert clock is not None
    kind = BaselineRetention(_describe_baseline(panel, clock))
    if panel.own_ends or not has_annual_retention(panel.store, clock, recurring=panel.recurring):
        return replace(curves, kind=kind)
    grouping = panel.grouping(curves.by)
    sums = sum_retention_from_origin(panel.store, clock, grouping)
    sums_by_group = dict(zip(grouping.labels, sums, strict=True))
    if not any(sums_by_group[group].base for group in curves.groups):
        return replace(curves, kind=kind)
    with_sums = {
        group: RetentionCurve.from_curve(curve, sums_by_group[group])
        for group, curve in curves.curves.items()
        if isinstance(curve, ValueCurve)
    }
    name = panel.measure(f"{'Gross' if gross else 'Net'} {{revenue}} retention").name
    annual = AnnualRetention(name, _describe_years(clock, recurring=panel.recurring))
    kind = replace(kind, annual=annual, annual_time=count_periods_per_year(clock.period))
    return replace(curves, kind=kind, curves=with_sums)


def quote_annual_mean(curves: Curves, panel: Panel) -> Curves:
    """Have the findings of an order log's `curves` from an origin quote a whole year's mean."""
    if panel.clock is None or not panel.origin or panel.recurring or panel.own_ends:
        return curves
    count = count_periods_per_year(panel.clock.period)
    if count == 1 or min(curve.end for curve in curves.curves.values()) < count:
        return curves
    return replace(curves, kind=SeasonalShare(curves.kind, count))


def _describe_baseline(panel: Panel, clock: Clock) -> str:
    if clock.baseline == 1:
        return f"the {'day' if panel.recurring else clock.period.name} before the origin"
    span = panel.measure().span(clock.baseline or 0)
    return f"the mean of the {span} before the origin"


def _describe_years(clock: Clock, *, recurring: bool) -> tuple[str, ...]:
    """List ways to say which dates are compared. The latest recurring revenue needs none."""
    if clock.origin is None:
        span = "after the origin"
    else:
        last_day = int(YEAR.boundary(clock.anchor(clock.origin), 1)) - 1
        span = f"to {day_text(last_day)}"
        if recurring and last_day == clock.as_of:
            return ()
    if recurring:
        return (f"that is for the 12 months {span}",)
    return f"that compares the 12 months {span} with the 12 before", "that is year on year"
