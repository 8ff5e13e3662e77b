"""A forecast in words."""

import math
from collections.abc import Sequence

import pandas as pd

from valuekm.core.measures import interval_name, percent
from valuekm.core.periods import day_text
from valuekm.estimators.forecast.projection import BacktestTotals, Projection
from valuekm.results.curve_text import limits_text, span_text
from valuekm.results.display import Grid
from valuekm.results.outlook import Outlook
from valuekm.results.sentences import Said, said

#: A price change within this many days of `as_of` may yet turn out to be a promotion.
_RECENT_DAYS = 92


def finding(fit: Outlook) -> Said:
    show, span = fit.measure.show, fit.measure.span(fit.horizon)
    estimate, lower, upper = (float(each[-1]) for each in fit.projection.overall)
    counted = f" {fit.counting}" if fit.counting else ""
    answer = (
        f"The {len(fit.ids):,} customers so far are forecast to bring {show(estimate)}{counted} in "
        f"the {span} after {day_text(fit.as_of)} ({interval_name(fit.lifetime.level)} "
        f"{limits_text(fit.measure, lower, upper)})."
    )
    status, assumption = fit.projection.verdict.status, ""
    if fit.renewal_rate is not None:
        assumption = f"it assumes that {fit.renewal_rate:.0%} renew at the end of each term"
    elif (day := fit.projection.price_change_day) is not None and fit.as_of - day < _RECENT_DAYS:
        assumption = f"it assumes that the prices since {day_text(day)} hold"
    points = {
        "but its optimiser did not converge": not fit.converged,
        "but its backtests were far off": status == "failed",
        "its backtests missed a season or a shock": status == "far off",
        "it is corrected for the bias in its backtests": status == "corrected",
    }
    scope = "leaves out customers yet to come"
    asides = [f"that counts {fit.trial_count:,} on trial, and {scope}"] * bool(fit.trial_count)
    clauses = [clause for clause, applies in points.items() if applies]
    return said(answer, *clauses, assumption, _unseen(fit), asides=[[*asides, f"that {scope}"]])


def _unseen(fit: Outlook) -> list[str]:
    """Ways to give the condition on a forecast for a time of year that the log lacks."""
    last = min(fit.first + 365, int(fit.period.boundary(fit.as_of + 1, fit.horizon))) - 1
    if last <= fit.as_of:
        return []
    calm = f"it assumes no peak or lull from {day_text(fit.as_of + 1)} to {day_text(last)}"
    return [f"{calm}, a time of year not yet seen", calm]


def explanation(fit: Outlook) -> str:
    return " ".join([*finding(fit).rest, _tested(fit)])


def _tested(fit: Outlook) -> str:
    """How the same forecast fared at earlier dates."""
    if not (text := describe_errors(fit.projection.backtests)):
        return "The log is too short to test the forecast on, so its limits rest on assumptions."
    if (longest := fit.backtest["periods"].max()) < fit.horizon:
        text += f" No test looks further than {_format_span(fit, longest)} ahead."
    day = fit.projection.price_change_day
    if day is not None and fit.projection.backtests[0].as_of < day:
        text += f" Those made before {day_text(day)} missed a change in prices or plans."
    if len(buyers := fit.buyers_backtest.dropna()):
        text += (
            f" About {fit.expected_buyers:,.0f} of the customers are expected to buy; at the "
            f"earlier dates that count had {_format_error_range(list(buyers['error']))}."
        )
    return text


def describe_errors(backtests: Sequence[BacktestTotals]) -> str:
    """Return a sentence on the backtests' errors, or "" if none has a positive outcome."""
    errors = [test.forecast / test.actual - 1 for test in backtests if test.actual > 0]
    dates = f"{len(errors)} earlier dates" if len(errors) > 1 else "an earlier date"
    return (
        f"Made at {dates}, the same forecast had {_format_error_range(errors)}." if errors else ""
    )


def describe_verdict(projection: Projection) -> str:
    """Return a caution on what was done about the backtests, or "" if they passed."""
    change = percent(projection.correction_factor - 1, signed=True)
    direction = "low" if projection.correction_factor > 1 else "high"
    return {
        "passed": "",
        "corrected": f"The backtests were consistently too {direction}, so the model's total is "
        f"corrected by {change}. The table of backtests shows them before that correction.",
        "failed": "The backtests were far off, and share no bias that could be corrected.",
        "far off": "Most backtests were far off. They met a shock, or came before a season "
        "that the log has since shown, so they correct nothing.",
    }[projection.verdict.status]


def _format_error_range(errors: Sequence[float]) -> str:
    low, high = (percent(extreme(errors), signed=True) for extreme in (min, max))
    return f"errors from {low} to {high}" if len(errors) > 1 else f"an error of {low}"


def _format_span(fit: Outlook, periods: float) -> str:
    """Format a backtest's length, in months if it is not a whole number of periods."""
    if not periods % 1:
        return fit.measure.span(periods)
    months = round(periods * fit.period.length)
    return f"{months} month{'s' * (months > 1)}"


def totals_grid(fit: Outlook) -> Grid:
    show, total = fit.measure.show, fit.total
    rows = [
        {
            " / ".join(map(str, fit.by)): str(group),
            "Customers": fit.sizes[group],
            f"Forecast over {fit.measure.span(fit.horizon)}": show(estimate),
            interval_name(fit.lifetime.level): span_text(show, lower, upper),
        }
        for group, estimate, lower, upper in total[total["group"].isin(fit.shown)].itertuples(
            index=False
        )
    ]
    more = f"These are the largest of {len(fit.sizes):,} groups."
    return Grid(pd.DataFrame(rows), footnote=more if len(rows) < len(fit.sizes) else "")


def backtest_grid(fit: Outlook) -> Grid:
    tests, show = fit.backtest, fit.measure.show
    table = {
        "Made on": tests["as_of"].dt.strftime("%Y-%m-%d"),
        "For": [_format_span(fit, periods) for periods in tests["periods"]],
        "Forecast": tests["forecast"].map(show),
        "Happened": tests["actual"].map(show),
        "Error": [percent(error, signed=True) for error in tests["error"]],
    }
    return Grid(
        pd.DataFrame(table),
        "Each was made from the log up to that day, for the customers known then.",
    )


def payback_grid(fit: Outlook) -> Grid:
    span, show = fit.measure.span, fit.measure.show
    whole = span(fit.lifetime.longest_horizon)

    def when(periods: float) -> str:
        return f"over {whole}" if math.isnan(periods) else span(periods)

    def between(lower: float, upper: float) -> str:
        return when(lower) if lower == upper else span_text(when, lower, upper)

    rows = [
        {
            " / ".join(map(str, fit.by)) or "Group": str(row["group"]),
            "Cost": show(row["cac"]),
            "Repaid after": when(row["estimate"]) + (" (forecast)" if row["forecast"] else ""),
            interval_name(fit.lifetime.level): between(row["lower"], row["upper"]),
            "Value ÷ cost": f"{row['ratio']:.1f}",
        }
        for row in fit.payback.to_dict("records")
        if not fit.by or row["group"] in fit.shown
    ]
    return Grid(
        pd.DataFrame(rows),
        f"At a margin of {fit.margin:.0%}. The value is the forecast over {whole}, not discounted.",
    )
