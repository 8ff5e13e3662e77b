"""The curves of a panel."""

from dataclasses import replace

from valuekm.analyses.annual_retention import add_annual_retention, quote_annual_mean
from valuekm.core.audit import AuditLine
from valuekm.core.errors import DataError, check_level, one_of, quoted
from valuekm.core.keywords import keyword
from valuekm.core.measures import Measure
from valuekm.core.options import listed
from valuekm.core.sums import Track
from valuekm.data.customers.histories import activity
from valuekm.data.customers.sums import group_sums
from valuekm.estimators.value import METHODS, Dating, Method, ValueCurve
from valuekm.results.curves import Curves
from valuekm.results.kinds import COUNT, MONEY, OWN_SHARE, RETAINED
from valuekm.results.panel import Names, Panel

#: The seasonal step carries nobody forward at more than this many times their own start.
_MOST_CARRIED = 100


def value_kaplan_meier(
    panel: Panel, *, by: Names = None, method: Method | None = None, level: float = 0.95
) -> Curves:
    """The share of their own starting value that customers still bring. Each counts equally.

    Customers who started small weigh as much as large ones, so this is not revenue: for that, use
    `revenue_retention`. The curve may rise, and pass 100%.

    Args:
        panel: The customers. Those whose period 0 is not positive are left out.
        by: An attribute to group by, or several.
        method: "seasonal" allows for busy and quiet calendar periods, and is the default for
            orders. "regression" does not, and is the default for subscriptions and matrices.
            "ratio" is the published product, which any season throws far off. "mean" is the plain
            mean of those observed, and the default for a log with `until`.
        level: The confidence level of the limits.

    One customer triples their spending and another halves it: the mean of 300% and 50% is 175%.

    >>> value_kaplan_meier(Panel.from_matrix([[10, 30], [90, 45]])).at(1).estimate.item()
    1.75
    """
    measure = checked(panel).measure("Value Kaplan-Meier", "Share of own starting {value}")
    return quote_annual_mean(fit_curves(panel, "own", measure, by, method, level), panel)


def revenue_retention(
    panel: Panel,
    *,
    by: Names = None,
    gross: bool = False,
    method: Method | None = None,
    level: float = 0.95,
) -> Curves:
    """The share of starting revenue that is still coming in. Money counts equally.

    With `gross`, nobody counts for more than their own start, so growth cannot hide losses.
    A year after an origin, the finding gives net or gross revenue retention as `bridge` does.
    The other arguments are those of `value_kaplan_meier`.

    >>> panel = Panel.from_matrix([[10, 30], [90, 45]])
    >>> revenue_retention(panel).at(1).estimate.item()  # 30 + 45, of 100
    0.75
    >>> revenue_retention(panel, gross=True).at(1).estimate.item()  # 10 + 45, of 100
    0.55
    """
    # Finance keeps the names "net" and "gross revenue retention" for a year, so no curve has them.
    base = "baseline" if checked(panel).origin else "cohort"
    name, quantity = f"{base.capitalize()} {{revenue}} retention", "Share of starting {revenue}"
    if gross:
        name, quantity = f"Gross {base} {{revenue}} retention", "Gross share of starting {revenue}"
    measure = panel.measure(name, quantity)
    curves = fit_curves(panel, "gross" if gross else "net", measure, by, method, level)
    return add_annual_retention(curves, panel, gross=gross) if panel.origin else curves


def customer_value(
    panel: Panel, *, by: Names = None, method: Method | None = None, level: float = 0.95
) -> Curves:
    """Money per customer in each period. Its area is lifetime value so far.

    On a log of events with `until`, that area is the mean cumulative count, which the chart then
    draws. Every customer counts, whatever their start. The arguments are those of
    `value_kaplan_meier`.

    >>> value = customer_value(Panel.from_matrix([[10, 30], [90, 45]]))
    >>> value.at([0, 1]).estimate.tolist(), value.area(2).estimate.item()
    ([50.0, 37.5], 87.5)
    """
    name = "Mean cumulative count" if checked(panel).counts_events else "Customer value"
    measure = panel.measure(name, "{value} per {customer}", share=False)
    curves = fit_curves(panel, "all", measure, by, method, level)
    if panel.counts_events:
        return replace(curves, kind=COUNT).styled(cumulative=True, at_risk=True)
    return curves


def customer_retention(
    panel: Panel, by: Names = None, *, method: Method | None = None, level: float = 0.95
) -> Curves:
    """The share of customers who are active in each period. One who comes back counts again.

    A customer is active if their value in the period is above 0. The arguments are those of
    `value_kaplan_meier`.

    >>> panel = Panel.from_matrix([[10, 0, 5], [90, 45, 1]])
    >>> customer_retention(panel).to_frame()["estimate"].tolist()
    [1.0, 0.5, 1.0]
    """
    measure = checked(panel).measure("Customer retention", "Share of customers who are active")
    curves = fit_curves(panel, "gross", measure, by, method, level, count_active=True)
    return quote_annual_mean(curves, panel)


def checked(panel: Panel) -> Panel:
    if not isinstance(panel, Panel):
        raise DataError(
            f"This needs a Panel, not a {type(panel).__name__}. Make one with "
            'vk.Panel.from_transactions(data, customer="...", date="...", value="...").'
        )
    return panel


def fit_curves(
    panel: Panel,
    track: Track,
    measure: Measure,
    by: Names,
    method: Method | None,
    level: float,
    *,
    count_active: bool = False,
) -> Curves:
    """Fit a curve of `track` to each group. With `count_active`, every positive cell counts 1."""
    if track != "all":
        panel = panel.sampled()
    if count_active:
        panel = replace(panel, store=panel.store.changed(activity))
    method = one_of("method", panel.method if method is None else method, METHODS)
    rhythm = panel.rhythm
    if method == "seasonal" and rhythm is None:
        why = "A matrix has no dates"
        if panel.own_ends:
            why = f"With {keyword('until')}, not all are followed to the same date"
        raise DataError(f"{why}, so no season can be fitted. Leave {keyword('method')} out.")
    check_level(level)
    columns = tuple(listed(by))
    grouping = panel.grouping(columns)
    cap = _MOST_CARRIED if (track, method) == ("own", "seasonal") else None
    sums, census = group_sums(panel.store, grouping, track, cap=cap)
    dating = rhythm and Dating.of(sums, rhythm)
    curves = {
        label: ValueCurve(table, track, method, level, int(panel.origin), dating)
        for label, table, count in zip(grouping.labels, sums, census.tracked, strict=True)
        if count
    }
    if not curves:
        longer = f", or a longer {keyword('baseline')}" if panel.origin else ""
        raise DataError(
            "Nobody has a positive value in period 0, so there is no starting value to measure "
            "against. "
            f"Use `customer_value`{longer}."
        )

    # Those who joined after an origin are no part of revenue retention from it, by definition.
    is_expected = panel.origin and track != "own" and not count_active
    lines = [AuditLine("customers in the curve", census.tracked.sum())]
    if left_out := (census.customers - census.tracked).sum():
        detail = (
            "They have no starting value above 0, so no share of it can be worked out. Value per "
            "customer includes them."
        )
        notable = left_out > 0.05 * census.customers.sum() and not is_expected
        item = "customers left out: baseline not positive"
        lines.append(AuditLine(item, left_out, detail, notable=notable))
    if empty := [label for label in grouping.labels if label not in curves]:
        # A report prints this line, and such groups may be too small to name.
        detail = f"Nobody in {'them' if is_expected else quoted(empty)} can be followed."
        lines.append(AuditLine("groups left out", len(empty), detail))
    return Curves(
        {"all": MONEY, "own": OWN_SHARE}.get(track, RETAINED),
        measure,
        curves,
        (*panel.lines, *lines),
        level,
        columns,
        shared_until=panel.shared_until,
        caution=panel.caution,
        caveat=panel.caveat,
    )
