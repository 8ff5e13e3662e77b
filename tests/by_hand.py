"""Slow, literal versions of the definitions, and random inputs to try them on."""

import numpy as np
import pandas as pd
from hypothesis import strategies as st

import valuekm as vk

seeds = st.integers(0, 2**32 - 1)
COLUMNS = {"customer": "id", "date": "date", "value": "amount"}


def orders(*rows):
    """A log from (id, "MM-DD" in 2025, amount) rows."""
    log = pd.DataFrame(rows, columns=["id", "date", "amount"])
    return log.assign(date=pd.to_datetime("2025-" + log["date"]))


def panel_of(log, **options):
    return vk.Panel.from_transactions(log, **COLUMNS, **options)


def random_log(seed, customers=25, rows=200, days=400):
    """Orders and refunds, many of them around the ends of months."""
    rng = np.random.default_rng(seed)
    date = pd.Timestamp("2023-12-01") + pd.to_timedelta(rng.integers(days, size=rows), unit="D")
    month_end = date + pd.offsets.MonthEnd(0) - pd.to_timedelta(rng.integers(-1, 3, rows), unit="D")
    moved = (rng.random(rows) < 0.5) & (month_end <= date.max())
    return pd.DataFrame(
        {
            "id": rng.integers(customers, size=rows),
            "date": date.where(~moved, month_end),
            "amount": rng.integers(-10, 60, rows).astype(float),
        }
    )


def random_matrix(seed, customers=60, periods=6, censored=True, returns=True):
    """Skewed values with silences, and NaN past each customer's follow-up."""
    rng = np.random.default_rng(seed)
    size = rng.lognormal(0, 0.8, (customers, 1))
    active = rng.random((customers, periods)) < 0.75
    active[:, 0] = True
    if not returns:
        active = np.logical_and.accumulate(active, axis=1)
    values = size * rng.lognormal(0, 0.5, (customers, periods)) * active
    if censored:
        values[np.arange(periods) > rng.integers(periods + 2, size=(customers, 1))] = np.nan
    return values


def boundary(start, k, unit, count=1):
    months = {"month": 1, "quarter": 3, "year": 12}
    if unit in months:
        return start + pd.DateOffset(months=k * count * months[unit])
    return start + pd.Timedelta(days=k * count * {"day": 1, "week": 7}[unit])


def history(
    worth,
    start,
    as_of,
    unit,
    count=1,
    calendar=False,
    baseline=None,
    first_paid=pd.NaT,
    sampled=False,
):
    """One customer's values, where `worth(first, stop)` is the value of a half-open period."""
    anchor = start.to_period(unit[0].upper()).start_time if calendar else start

    def value(k):
        first, stop = (boundary(anchor, j, unit, count) for j in (k, k + 1))
        return worth(max(first, start) if k == 0 else first, stop)

    values, k = [], 0
    if baseline is not None:
        if anchor > as_of + pd.Timedelta(days=1):
            return []
        # Months, or shorter periods, that were over before the customer first paid do not count.
        months = 0 if sampled else {"month": 1, "quarter": 3, "year": 12}.get(unit, 0) * count
        step = ("month", 1) if months else (unit, count)
        steps = range(baseline * (months or 1))
        since = sum(boundary(anchor, -j, *step) > first_paid for j in steps) or len(steps)
        total = sum(value(-j - 1) for j in range(baseline))
        values.append(total * (months or 1) / (since or 1))
    while boundary(anchor, k + 1, unit, count) <= as_of + pd.Timedelta(days=1):
        values.append(value(k))
        k += 1
    return values


def histories(panel):
    return {who: list(rows["value"]) for who, rows in panel.to_frame().groupby("customer")}


def possible(m, z, scale):
    """A mean curve with nobody filled in beyond the shares of their `scale` that anyone had."""
    z, share = z[:, : len(m)], np.append(z / scale[:, None], 0)
    known, room = np.nansum(z, axis=0), scale @ np.isnan(z)
    low, high = (known + room * bound(share) for bound in (np.nanmin, np.nanmax))
    return np.clip(m, low / len(z), high / len(z))


def mean_curve(z, method, weight=None):
    """The step that every value curve takes, on a matrix with NaN for "not observed"."""
    weight = np.ones(len(z)) if weight is None else weight
    m = [np.average(z[:, 0], weights=weight)]
    for t in range(1, z.shape[1]):
        seen = ~np.isnan(z[:, t])
        if not seen.any() or (m[-1] != 0 and not np.nansum(np.abs(z[seen, t - 1 :]))):
            break
        x, y, w = z[seen, t - 1], z[seen, t], z[seen, :t].sum(axis=1)
        mx, my, mw, mxx, mxy = (
            np.average(v, weights=weight[seen]) for v in (x, y, w, x * x, x * y)
        )
        b = ratio = my / mx if mx > 0 else 0
        if method == "regression":
            slope = (mxy - mx * my) / (mxx - mx**2) if mxx - mx**2 > 1e-12 * mxx else ratio
            b = max(0, min(slope, ratio, 1))
        g = sum(m) / mw if mw > 0 else 1
        m.append(b * m[-1] + g * (my - b * mx))
    return np.array(m)


def simulated_users(n=4000, gain=0.3, harm=0.1, seed=0):
    """A test with a row per user. The arm "new" spends more, and more of it unsubscribe."""
    rng = np.random.default_rng(seed)
    new, history = np.arange(n) % 2 == 1, rng.gamma(2, 20, n)
    orders = rng.poisson(0.2 + history / 40)
    return pd.DataFrame(
        {
            "user": np.arange(n),
            "arm": np.where(new, "new", "control"),
            "history": history,
            "device": rng.choice(["phone", "desktop", "tablet"], n),
            "orders": orders,
            "spend": rng.gamma(2 * orders, 10) * (1 + gain * new),
            "unsubscribed": rng.random(n) < 0.1 + harm * new,
        }
    )
