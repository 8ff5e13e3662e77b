"""Four exports of one business, each holding only what a billing system knows on `as_of`.

All have the columns `customer`, `channel`, `plan`, `start`, `end` (exclusive) and `amount`.
"""

import pandas as pd

import valuekm as vk
from benchmarks.subscriptions.simulator import add_months

COLUMNS = ["customer", "channel", "plan", "start", "end", "amount"]


def export_trial_rows(business, as_of):
    """Return spells at their monthly rate, with rows worth 0 for free trials and pauses."""
    return business.build_spells(as_of).rename(columns={"mrr": "amount"})[COLUMNS]


def export_spells(business, as_of):
    """Return the paid spells at their monthly rate. A running spell has an empty end."""
    return export_trial_rows(business, as_of).query("amount > 0").reset_index(drop=True)


def export_invoices(business, as_of):
    """Return a row per billing period. A change in mid-period splits it, prorated by days."""
    rows = _select_billed_segments(business, as_of)
    # A change after `as_of` is not known yet, so the row runs to the end of its period.
    rows["end"] = rows["end"].where(rows["end"] <= pd.Timestamp(as_of), rows["period_end"])
    return rows.assign(amount=_prorate_amounts(rows, rows["mrr"]))[COLUMNS]


def export_invoice_lines(business, as_of):
    """Return a line per billing period, and a credit and a charge line per change in mid-period."""
    rows = _select_billed_segments(business, as_of)
    rows["end"] = rows["period_end"]
    charges = rows.assign(amount=_prorate_amounts(rows, rows["mrr"]))
    credits = rows.assign(
        plan=rows["plan"].shift(), amount=-_prorate_amounts(rows, rows["mrr"].shift())
    )
    lines = pd.concat([credits[rows["start"] > rows["period_start"]], charges])
    return lines.sort_index(kind="stable", ignore_index=True)[COLUMNS]


#: Each export's function, and the `per` that reads its amounts.
EXPORTS = {
    "spells": (export_spells, "month"),
    "invoices": (export_invoices, "service_period"),
    "invoice lines": (export_invoice_lines, "service_period"),
    "trial rows": (export_trial_rows, "month"),
}


def read_export(business, export_name, as_of, **options):
    """Export `business` in the form `export_name`, and read it as a panel."""
    export, per = EXPORTS[export_name]
    columns = {"customer": "customer", "start": "start", "end": "end", "value": "amount"}
    rows = export(business, as_of)
    return vk.Panel.from_subscriptions(rows, **columns, per=per, as_of=as_of, **options)


def _select_billed_segments(business, as_of):
    rows = business.segments
    return rows[(rows["start"] <= pd.Timestamp(as_of)) & (rows["mrr"] > 0)].reset_index(drop=True)


def _prorate_amounts(rows, mrr):
    """Return the price of each row's days, as a share of its billing term, rounded to cents."""
    months = rows["term_months"].where(rows["state"] != "trial", 1)
    month_after = add_months(rows["period_start"].to_numpy().astype("M8[D]"), 1)
    term_end = rows["period_end"].where(rows["state"] != "trial", month_after)
    share = (rows["end"] - rows["start"]) / (term_end - rows["period_start"])
    return (mrr * months * share).round(2)
