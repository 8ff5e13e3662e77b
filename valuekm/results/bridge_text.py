"""A revenue bridge in words."""

import math
from collections.abc import Iterator
from typing import Any

import pandas as pd

from valuekm.charts.review import MOVEMENT_STYLES
from valuekm.core.measures import number, percent, points, upper_first
from valuekm.core.periods import day_text
from valuekm.data.customers.bridge_sums import MOVES
from valuekm.results.accounts import MOVEMENTS, Accounts
from valuekm.results.display import Grid
from valuekm.results.sentences import joined, said, sentence

_MAX_NAMED_GROUPS, _MAX_GRID_ROWS = 3, 6
#: Groups account for a change once they make up this share of all the movement in its direction.
_MAJORITY = 2 / 3
_SOURCES = {
    "new": "new customers",
    "reactivation": "those who came back",
    "expansion": "those who spent more",
    "contraction": "those who spent less",
    "churn": "those who stopped",
}
_LABELS = {
    "start": "Start",
    **{name: label for name, (label, _) in MOVEMENT_STYLES.items()},
    "transfer_in": "Transfer in",
    "transfer_out": "Transfer out",
    "end": "End",
}


def format_amount(
    bridge: Accounts, value: float, *, signed: bool = False, bare: bool = False
) -> str:
    """Format money with the decimals of the last period's total, or a count."""
    if bridge.is_count and math.isfinite(value):
        return f"{value:{'+' if signed else ''}z,.0f}"
    like = bridge.whole[["start", "end"]].iloc[-1].abs().max()
    return (number if bare else bridge.measure.money)(value, signed=signed, like=like)


def select_labels(frame: pd.DataFrame) -> dict[str, str]:
    """Label the columns from `start` to `end`. Those that few logs have are left out if all 0."""
    optional = {name for name in MOVEMENTS if name not in MOVES and not frame[name].any()}
    return {name: _LABELS[name] for name in ("start", *MOVEMENTS, "end") if name not in optional}


def format_headline(bridge: Accounts) -> str:
    """Give the last period's total and growth, and the groups that account for the change."""
    last, period = bridge.whole.iloc[-1], bridge.format_period(-1)
    total = format_amount(bridge, last["end"])
    if bridge.spec.recurring:  # a run rate, and not what the period brought in
        rate = "" if bridge.is_count else f" per {bridge.period.name}"
        leads = [
            f"At the end of {period}, {bridge.quantity} stood at {total}{rate}",
            f"{upper_first(bridge.quantity)} ended {period} at {total}{rate}",
        ]
    else:
        preposition = "On" if bridge.period.days == 1 else "In"
        leads = [f"{preposition} {period}, {bridge.quantity} came to {total}"]
    growths = [_format_growth(bridge, lag) for lag in bridge.growth_lags]
    endings = [""]
    if growths:
        brief = [_format_growth(bridge, lag, brief=True) for lag in bridge.growth_lags]
        endings = [f", {joined(each)}" for each in (growths, brief, brief[:1])]
    answers = [f"{lead}{ending}." for ending in endings for lead in leads]
    aside = _describe_groups(bridge)
    if last["no_customer_end"] and not aside:
        amount = format_amount(bridge, last["no_customer_end"])
        aside = [f"that includes {amount} from {_name_anonymous_rows(bridge)}"]
    gap = describe_missing_comparison(bridge, len(bridge.starts) - 1)
    return said(answers, bridge.caveat, gap, asides=[aside]).headline


def name_comparison(bridge: Accounts, lag: int) -> str:
    """Name the period `lag` before the last by its distance, such as "the month before"."""
    if lag == 1:
        return f"the {bridge.period.name} before"
    if lag == bridge.year_lag:
        return "a year before"
    return f"{bridge.measure.span(lag)} before"


def _format_growth(bridge: Accounts, lag: int, *, brief: bool = False) -> str:
    previous, current = bridge.whole["end"].iloc[[-1 - lag, -1]]
    period = name_comparison(bridge, lag) if brief else bridge.format_period(-1 - lag)
    if math.isclose(current, previous):
        return f"level with {period}" if brief or bridge.growth_lags[1:] else f"as in {period}"
    change = abs(current - previous)
    size = percent(change / previous) if previous > 0 else format_amount(bridge, change)
    return f"{'up' if current > previous else 'down'} {size} on {period}"


def describe_missing_comparison(bridge: Accounts, index: int) -> str:
    """Say why the period at `index` has no comparison, as a clause; "" if nothing needs saying."""
    lag, is_complete = bridge.spec.lag, bridge.whole["complete"]
    if not is_complete[index]:
        return f"the log covers only part of {bridge.format_period(index)}"
    if bridge.has_comparison(lag)[index] or (index, lag) == (0, 1):
        return ""
    period = bridge.format_period(index - lag - len(bridge.starts))
    extent = "covers only part of" if index >= lag else "does not go back to"
    return f"the log {extent} {period}, so there is no comparison with it"


def format_explanation(bridge: Accounts) -> str:
    """Give the movements of the last period, and its retention."""
    sentences = [
        *_describe_movements(bridge),
        _describe_anonymous_rows(bridge),
        _describe_retention(bridge),
        _describe_mix_and_rate(bridge),
    ]
    return " ".join(filter(None, sentences))


def _describe_movements(bridge: Accounts) -> Iterator[str]:
    last, lag = bridge.whole.iloc[-1], bridge.spec.lag
    if not bridge.has_comparison(lag)[-1]:
        return
    # The headline may give two comparisons, of which the movements explain one.
    since = f" since {bridge.format_period(-1 - lag)}" if bridge.growth_lags[1:] else ""
    for verb, sign in (("Gained", 1), ("Lost", -1)):
        movements = [
            f"{format_amount(bridge, abs(last[move]))} from {source}"
            for move, source in _SOURCES.items()
            if sign * last[move] > 0
        ]
        if movements:
            yield f"{verb}{since}: {joined(movements)}."
    if not (bridge.spec.recurring or bridge.is_count) and (
        last["expansion"] or last["contraction"]
    ):
        order_count, basket_size = (
            format_amount(bridge, last[f"expansion_{n}"] + last[f"contraction_{n}"], signed=True)
            for n in ("order_count", "basket_size")
        )
        yield (
            f"Among those who bought in both {bridge.period.name}s, the number of orders accounts "
            f"for {order_count}, and basket size for {basket_size}."
        )
    if bridge.by and (transferred := bridge.last_by_group["transfer_in"].sum()):
        amount = format_amount(bridge, transferred)
        yield f"Transfers between groups came to {amount}, and leave the total unchanged."


def _name_anonymous_rows(bridge: Accounts) -> str:
    return f"{'subscriptions' if bridge.spec.recurring else 'orders'} with no customer id"


def _describe_anonymous_rows(bridge: Accounts) -> str:
    last, lag = bridge.whole.iloc[-1], bridge.spec.lag
    change = last["no_customer"] if bridge.has_comparison(lag)[-1] else 0
    if not (last["no_customer_end"] or change):
        return ""
    total = format_amount(bridge, last["no_customer_end"])
    if change:
        total += f", {'up' if change > 0 else 'down'} {format_amount(bridge, abs(change))}"
    return (
        f"{upper_first(_name_anonymous_rows(bridge))} came to {total}. They count in the total, "
        "but not in retention."
    )


def _describe_retention(bridge: Accounts) -> str:
    net, gross, stop, is_annual = bridge.retention
    if math.isnan(net):
        return ""
    span = "12 months" if is_annual else bridge.measure.span(bridge.spec.window)
    last_day, bare_span = day_text(stop - 1), span.removeprefix("1 ")
    current, earlier = f"in the {bare_span} to {last_day}", f"the {bare_span} before"
    if bridge.spec.recurring:
        current, earlier = f"on {last_day}", f"{span} earlier"
    if is_annual:
        return (
            f"Net {bridge.measure.name} is {percent(net)}, and gross {percent(gross)}: "
            f"{bridge.quantity} {current} from the customers of {earlier}, over theirs then."
        )
    return sentence(
        f"{current}, the customers of {earlier} brought {percent(net)} of what they did then, or "
        f"{percent(gross)} without anyone's growth (gross)"
    )


def format_retention_label(bridge: Accounts) -> str:
    """Label the tile of net retention with the periods that it compares."""
    last_day = day_text(bridge.retention.stop - 1)
    if bridge.retention.is_annual:
        return f"Net {bridge.measure.name}, 12 months to {last_day}"
    span, kept = bridge.measure.span(bridge.spec.window), f"{upper_first(bridge.quantity)} kept"
    if bridge.spec.recurring:
        return f"{kept}, {last_day} against {span} earlier"
    return f"{kept}, {span} to {last_day} against the {span.removeprefix('1 ')} before"


def _describe_groups(bridge: Accounts) -> list[str]:
    """List ways to name the groups behind the last change. Transfers do not explain a change."""
    last, lag = bridge.whole.iloc[-1], bridge.spec.lag
    if not (bridge.by and bridge.has_comparison(lag)[-1]) or math.isclose(
        last["end"], last["start"]
    ):
        return []
    drivers, is_rise = bridge.drivers(), last["end"] > last["start"]
    contributions = (drivers["change"] - drivers["transfers"]) * (1 if is_rise else -1)
    sizes: dict[Any, float] = {
        group: size for group, size in zip(bridge.sizes, contributions, strict=True) if size > 0
    }
    ranked = sorted(sizes.keys() & set(bridge.named), key=lambda g: (-sizes[g], str(g)))
    chosen: list[Any] = []
    for group in ranked[:_MAX_NAMED_GROUPS]:
        chosen.append(group)
        if is_majority := sum(sizes[g] for g in chosen) / sum(sizes.values()) >= _MAJORITY:
            break
    if not chosen:
        return []
    change, direction = ("rise", "up") if is_rise else ("fall", "down")
    if bridge.growth_lags[1:]:
        change += f" on {bridge.format_period(-1 - lag)}"
    lead = (
        f"most of the {change} is from" if is_majority else f"the {change} is spread widely, led by"
    )
    transfers = dict(zip(bridge.sizes, drivers["transfers"], strict=True))
    with_sizes = [
        f"{bridge.name(g)} ({direction} {format_amount(bridge, sizes[g])}"
        f"{' before transfers' if transfers[g] else ''})"
        for g in chosen
    ]
    return [f"{lead} {joined(names)}" for names in (with_sizes, list(map(bridge.name, chosen)))]


def _describe_mix_and_rate(bridge: Accounts) -> str:
    previous, current = bridge.kept_shares
    if len(bridge.sizes) < 2 or math.isnan(previous + current) or previous == current == 1:
        return ""
    mix, rate = map(points, bridge.drivers()[["mix", "rate"]].sum())
    lag = bridge.spec.lag
    change = f"went from {percent(previous)} to {percent(current)}"
    if lag == 1:
        change = f"from one {bridge.period.name} to the next {change}"
    else:
        change = f"from {name_comparison(bridge, lag)} {change} in the last {bridge.period.name}"
    return (
        f"The share of {bridge.quantity} kept {change}: {mix} from the mix of groups, and "
        f"{rate} from their own rates."
    )


def make_periods_grid(bridge: Accounts) -> Grid:
    """Tabulate the last few periods of the whole business."""
    frame = bridge.whole.iloc[-_MAX_GRID_ROWS:]
    labels = [
        bridge.period.label(int(day)) + ("" if is_complete else " (partial)")
        for day, is_complete in zip(bridge.starts[-_MAX_GRID_ROWS:], frame["complete"], strict=True)
    ]
    return _make_grid(bridge, bridge.period.name.capitalize(), labels, frame)


def make_groups_grid(bridge: Accounts) -> Grid:
    """Tabulate the last period for the largest groups."""
    frame = bridge.last_by_group
    frame = frame[frame["group"].isin(bridge.shown)]
    has_more = len(frame) < len(bridge.sizes)
    return _make_grid(
        bridge,
        " / ".join(map(str, bridge.by)),
        list(map(str, frame["group"])),
        frame,
        f" in {bridge.format_period(-1)}",
        f"These are the largest of {len(bridge.sizes):,} groups." if has_more else "",
    )


def _make_grid(
    bridge: Accounts,
    heading: str,
    labels: list[str],
    frame: pd.DataFrame,
    caption_suffix: str = "",
    footnote: str = "",
) -> Grid:
    table = {
        label: [format_amount(bridge, x, signed=name in MOVEMENTS, bare=True) for x in frame[name]]
        for name, label in select_labels(frame).items()
    }
    caption = bridge.measure.in_money(bridge.quantity.capitalize()) + caption_suffix
    if bridge.spec.lag > 1:
        caption += f", against {name_comparison(bridge, bridge.spec.lag)}"
    if frame["start"].isna().any():
        footnote += " n/a: the log does not cover the whole comparison period."
    return Grid(pd.DataFrame({heading: labels, **table}), f"{caption}.", footnote.strip())
