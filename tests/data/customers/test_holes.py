import numpy as np
import pandas as pd
import pytest

import valuekm as vk

CDNOW = vk.datasets.ecommerce()


def panel_of(log, **options):
    return vk.Panel.from_transactions(
        log, customer="customer", date="date", value="amount", **options
    )


def without(first, last, log=CDNOW):
    return log[~log["date"].between(first, last)]


def billed_monthly():
    months = pd.date_range("2023-01-01", "2024-12-01", freq="MS")
    rows = [(who, day, 10) for day in months for who in range(40)]
    return pd.DataFrame(rows, columns=["customer", "date", "amount"])


@pytest.mark.parametrize(
    ("log", "options", "dates"),
    [
        (without("1998-01-01", "1998-02-28"), {}, "1998-01-01 to 1998-02-28"),
        (without("1997-09-01", "1997-09-21"), {"period": "week"}, "1997-09-01 to 1997-09-21"),
        (CDNOW, {"as_of": "1998-08-16"}, "1998-07-01 to 1998-08-16"),
        (CDNOW, {"origin": "1996-12-01"}, "1996-12-01 to 1996-12-31"),
        (without("2024-03-01", "2024-03-31", billed_monthly()), {}, "2024-02-02 to 2024-03-31"),
        (billed_monthly(), {"as_of": "2025-01-17"}, "2024-12-02 to 2025-01-17"),
    ],
)
def test_a_hole_is_refused_by_its_dates_until_the_shop_is_said_to_have_been_shut(
    log, options, dates
):
    with pytest.raises(vk.DataError, match=f'no rows from {dates}.*closed="{dates[:10]}"'):
        panel_of(log, **options)
    for closed in (dates[:10], True):
        assert f"shut from {dates}" in str(panel_of(log, **options, closed=closed))


def test_naming_one_closure_does_not_excuse_another_hole():
    log = without("1997-08-01", "1997-08-31", without("1998-01-01", "1998-02-28"))
    with pytest.raises(vk.DataError, match="no rows from 1998-01-01"):
        panel_of(log, closed="1997-08-15")
    assert panel_of(log, closed=["1997-08-15", "1998-02-01"]).size == 2349


@pytest.mark.parametrize(
    ("log", "options"),
    [
        (without("1997-12-24", "1998-01-03"), {"period": "day"}),
        (billed_monthly(), {"as_of": "2024-12-31"}),
        (without("1998-01-01", "1998-02-28"), {"as_of": "1997-12-31"}),
        (without("1997-06-01", "1997-07-31"), {"origin": "1998-01-01", "baseline": 3}),
    ],
)
def test_a_holiday_a_rhythm_and_a_gap_outside_the_clocks_are_no_holes(log, options):
    assert "days shut" not in set(panel_of(log, **options).audit["item"])


@pytest.mark.parametrize("seed", range(10))
def test_the_chance_gaps_between_rare_invoices_of_many_lines_are_no_holes(seed):
    days = np.random.default_rng(seed).integers(730, size=50).repeat(40)
    log = pd.DataFrame({"customer": days % 7, "date": np.datetime64("2023-01-01") + days})
    assert panel_of(log.assign(amount=5)).size == 7


def test_a_few_stray_rows_do_not_hide_a_hole():
    lost = CDNOW[CDNOW["date"].between("1998-01-01", "1998-02-28")].sort_values("date")
    log = pd.concat([without("1998-01-01", "1998-02-28"), lost[30::55]])
    with pytest.raises(vk.DataError, match=r"only \d rows from 1998-01-\d+ to 1998-02"):
        panel_of(log)
