"""Each command of docs/recipes.md, on a simulated file whose answer is worked out by hand."""

import json
import re
import shlex
from pathlib import Path

import pandas as pd
import pyreadstat
import pytest

from valuekm.cli import main

PAGE = (Path(__file__).parents[1] / "docs" / "recipes.md").read_text(encoding="utf-8")
COMMANDS = {
    words[3]: words[1:]
    for block in re.findall(r"```sh\n(.*?)```", PAGE, re.DOTALL)
    for words in [shlex.split(block.replace("\\\n", ""))]
}


def shop(header, *rows):
    """Four customers, who each have these rows."""
    lines = [row.format(i=i) for i in range(4) for row in rows]
    return lambda path: path.write_text("\n".join([header, *lines]) + "\n")


def adtte(path):
    subjects = pd.DataFrame({"USUBJID": list("abcdefgh"), "TRTP": ["Placebo", "Drug"] * 4})
    overall = subjects.assign(PARAMCD="OS", AVAL=range(10, 90, 10), CNSR=[0, 0, 0, 1, 0, 2, 1, 1])
    both = pd.concat([overall, overall.assign(PARAMCD="PFS", CNSR=0)])
    pyreadstat.write_xport(both, str(path), file_format_version=5)


def cbioportal(path):
    rows = [
        "#Patient Identifier|Overall Survival Status|Overall Survival (Months)",
        "#Identifier of a patient.|Whether they live.|Months since diagnosis.",
        "#STRING|STRING|NUMBER",
        "#1|1|1",
        "PATIENT_ID|OS_STATUS|OS_MONTHS",
        *(f"P-{i}|{'1:DECEASED' if i < 3 else '0:LIVING'}|{i + 1}.5" for i in range(5)),
        "P-5|[Not Available]|9.5",
        "P-6|0:LIVING|[Not Available]",
    ]
    path.write_text("\n".join(rows).replace("|", "\t") + "\n")


#: In each shop, a customer brings 100 in their first month and 40 in their second.
KEPT = {"customers": 4, "revenue_retention": 0.4}
EXPORTS = {
    "orders_export.csv": (
        shop(
            "Name,Email,Financial Status,Currency,Total,Created at,Lineitem name,Refunded Amount",
            "#1{i},{i}@example.com,paid,USD,100.00,2024-01-01 10:00:00 -0500,Tea,0.00",
            "#1{i},{i}@example.com,,,,2024-01-01 10:00:00 -0500,Cup,",
            "#2{i},{i}@example.com,partially_refunded,USD,50,2024-02-03 10:00:00 -0500,Tea,10",
            "#3{i},{i}@example.com,voided,USD,70.00,2024-02-04 10:00:00 -0500,Tea,0.00",
            "#4{i},{i}@example.com,paid,USD,5.00,2024-03-02 10:00:00 -0500,Tea,0.00",
        ),
        KEPT,
    ),
    "payments.csv": (
        shop(
            "id,Created date (UTC),Amount,Currency,Converted Amount,Converted Amount Refunded,"
            "Converted Currency,Status,Customer ID",
            "ch_1{i},2024-01-01 10:00:00,1700.00,mxn,100.00,0.00,usd,Paid,cus_{i}",
            "ch_2{i},2024-02-03 10:00:00,40.00,usd,40.00,0.00,usd,Failed,cus_{i}",
            "ch_3{i},2024-02-04 10:00:00,40.00,usd,40.00,0.00,usd,Paid,cus_{i}",
            "ch_4{i},2024-03-02 10:00:00,9.00,usd,9.00,9.00,usd,Refunded,cus_{i}",
        ),
        KEPT,
    ),
    "woocommerce.csv": (
        shop(
            "order_id,order_date,status,order_total,order_currency,customer_id,billing_email",
            "1{i},2024-01-01 10:00:00,completed,100,EUR,0,{i}@example.com",
            "2{i},2024-02-03 10:00:00,cancelled,55,EUR,0,{i}@example.com",
            "3{i},2024-02-04 10:00:00,completed,40,EUR,0,{i}@example.com",
            "4{i},2024-03-02 10:00:00,processing,5,EUR,0,{i}@example.com",
        ),
        KEPT,
    ),
    "adtte.xpt": (adtte, {"subjects": 8, "events": 4}),
    "data_clinical_patient.txt": (cbioportal, {"subjects": 5, "events": 3}),
}


STRIPE_HEADER = (
    "id,Customer ID,Quantity,Interval,Amount,Status,Start Date (UTC),Current Period Start (UTC),"
    "Current Period End (UTC),Trial Start (UTC),Trial End (UTC),Canceled At (UTC),Ended At (UTC)"
)


def write_stripe_invoices(path):
    shop(
        "id,customer_id,subscription_id,status,livemode",
        "in_1{i},cus_{i},sub_1{i},paid,TRUE",
        "in_2{i},cus_{i},sub_2{i},paid,TRUE",
        "in_3{i},cus_{i},sub_2{i},open,TRUE",
        "in_4{i},cus_{i},sub_2{i},void,TRUE",
        "in_5{i},cus_{i},sub_1{i},uncollectible,TRUE",
        "in_6{i},cus_{i},sub_3{i},paid,FALSE",
    )(path.with_name("invoice.csv"))
    shop(
        "id,invoice_id,amount,currency,livemode,period_start,period_end,proration,subscription_id",
        "il_1{i},in_1{i},0,usd,TRUE,2024-11-17 09:00:00,2024-12-01 09:00:00,FALSE,sub_1{i}",
        "il_2{i},in_1{i},96000,usd,TRUE,2024-12-01 09:00:00,2025-12-01 09:00:00,FALSE,sub_1{i}",
        "il_3{i},in_5{i},96000,usd,TRUE,2025-12-01 09:00:00,2026-12-01 09:00:00,FALSE,sub_1{i}",
        "il_4{i},in_2{i},24000,usd,TRUE,2024-12-16 09:00:00,2025-12-16 09:00:00,FALSE,sub_2{i}",
        "il_5{i},in_2{i},5000,usd,TRUE,2024-12-16 09:00:00,2025-01-16 09:00:00,FALSE,",
        "il_6{i},in_4{i},9900,usd,TRUE,2025-12-16 09:00:00,2026-01-16 09:00:00,FALSE,sub_2{i}",
        "il_7{i},in_3{i},3100,usd,TRUE,2025-12-16 09:00:00,2026-01-16 09:00:00,FALSE,sub_2{i}",
        "il_8{i},in_3{i},-2000,usd,TRUE,2025-12-27 09:00:00,2026-01-16 09:00:00,TRUE,sub_2{i}",
        "il_9{i},in_3{i},4000,usd,TRUE,2025-12-27 09:00:00,2026-01-16 09:00:00,TRUE,sub_2{i}",
        "il_0{i},in_6{i},7700,usd,FALSE,2025-12-05 09:00:00,2026-01-05 09:00:00,FALSE,sub_3{i}",
    )(path)


def format_revenuecat_row(
    subscription, duration, start, end, price, *, sandbox="false", owner="PURCHASED", refunded=False
):
    times = f"{start} 08:27:06,{end and f'{end} 08:27:06'}"
    flags = f"{str(bool(duration)).lower()},{sandbox},{owner}"
    prices = f"{0 if refunded else price},{price},JPY,{150 * price}"
    return f"user_{{i}},{subscription}00{{i}},{duration},{times},{flags},{prices}"


#: For each subscription export: its writer, and a customer's MRR at the end of 2024 and of 2025.
SUBSCRIPTION_EXPORTS = {
    "subscriptions.csv": (
        shop(
            STRIPE_HEADER,
            # Two seats at 30, cancelled with notice.
            "sub_1{i},cus_{i},2,month,30.00,canceled,2024-03-01 09:00,2025-04-01 09:00,"
            "2025-05-01 09:00,,,2025-04-11 09:00,2025-05-01 09:00",
            # 480 a year is 40 a month.
            "sub_2{i},cus_{i},1,year,480.00,active,2024-03-01 09:00,2025-03-15 09:00,"
            "2026-03-15 09:00,2024-03-01 09:00,2024-03-15 09:00,,",
            "sub_3{i},cus_{i},1,month,99.00,incomplete,2025-12-31 09:00,2025-12-31 09:00,"
            "2026-01-31 09:00,,,,",
            "sub_4{i},cus_{i},1,month,25.00,trialing,2025-12-25 09:00,2025-12-25 09:00,"
            "2026-01-08 09:00,2025-12-25 09:00,2026-01-08 09:00,,",
            "sub_5{i},cus_{i},1,month,15.00,paused,2024-12-25 09:00,2025-01-08 09:00,"
            "2025-02-08 09:00,2024-12-25 09:00,2025-01-08 09:00,,",
        ),
        (100, 40),
    ),
    # 960 and 240 a year, then 31 a month, which is upgraded to 62 with 20 of 31 days left.
    "invoice_line_item.csv": (write_stripe_invoices, (100, 62)),
    "transactions.csv": (
        shop(
            "rc_original_app_user_id,original_store_transaction_id,product_duration,start_time,"
            "effective_end_time,is_auto_renewable,is_sandbox,ownership_type,price_in_usd,"
            "purchase_price_in_usd,purchased_currency,price_in_purchased_currency",
            format_revenuecat_row(1, "P1Y", "2024-11-24", "2024-12-01", 0),
            format_revenuecat_row(1, "P1Y", "2024-12-01", "2025-12-01", 120),
            format_revenuecat_row(1, "P1M", "2025-12-05", "2026-01-05", 12),
            format_revenuecat_row(1, "P1M", "2025-12-20", "2026-01-20", 15),
            format_revenuecat_row(2, "P1Y", "2025-12-02", "2025-12-09", 60, refunded=True),
            format_revenuecat_row(3, "P1M", "2025-12-10", "2026-01-10", 7, sandbox="true"),
            format_revenuecat_row(4, "P1M", "2025-12-10", "2026-01-10", 8, owner="FAMILY_SHARED"),
            format_revenuecat_row(5, "P1M", "2025-12-10", "2025-12-08", 9),
            format_revenuecat_row(6, "", "2025-06-10", "", 99),
        ),
        (10, 15),
    ),
    "subscription_history.csv": (
        shop(
            "subscription_uuid,account_code,subscription_state,version_started_at,version_ended_at,"
            "subscription_expires_at,version_plan_interval_unit,version_plan_interval_length,"
            "version_add_ons_total,version_total_recurring_amount,version_in_trial",
            "a{i},{i}@example.com,active,2024-10-01 03:22:25 PDT,2024-10-15 03:22:25 PDT,,"
            "months,12,0,720,Y",
            "a{i},{i}@example.com,active,2024-10-15 03:22:25 PDT,2025-06-01 03:22:25 PDT,,"
            "months,12,0,720,N",
            "a{i},{i}@example.com,active,2025-06-01 03:22:25 PDT,2025-11-20 03:22:25 PST,,"
            "months,12,120,840,N",
            "a{i},{i}@example.com,canceled,2025-11-20 03:22:25 PST,,2026-10-15 03:22:25 PDT,"
            "months,12,120,840,N",
            "b{i},{i}@example.com,active,2024-05-01 03:22:25 PDT,2025-11-01 03:22:25 PDT,,"
            "months,1,0,30,N",
            "b{i},{i}@example.com,paused,2025-11-01 03:22:25 PDT,,,months,1,0,30,N",
            "c{i},{i}@example.com,canceled,2024-12-10 03:22:25 PST,2025-01-11 03:22:25 PST,"
            "2025-01-10 03:22:25 PST,months,1,0,10,N",
            "c{i},{i}@example.com,expired,2025-01-11 03:22:25 PST,,2025-01-10 03:22:25 PST,"
            "months,1,0,10,N",
            "d{i},{i}@example.com,active,2025-12-25 03:22:25 PST,,,months,1,0,55,Y",
        ),
        (100, 70),
    ),
    "subscription_mrr_changes.csv": (
        shop(
            "id,customer_id,subscription_id,currency_code,status,mrr,record_start_at,record_end_at",
            "1{i},c{i},a{i},EUR,in_trial,,2024-10-01 09:00:00,2024-10-15 09:00:00",
            "2{i},c{i},a{i},EUR,active,60,2024-10-15 09:00:00,2025-06-01 09:00:00",
            "3{i},c{i},a{i},EUR,active,80,2025-06-01 09:00:00,2025-12-10 09:00:00",
            "4{i},c{i},a{i},EUR,non_renewing,80,2025-12-10 09:00:00,",
            "5{i},c{i},b{i},EUR,active,40,2024-02-01 09:00:00,2025-03-01 09:00:00",
            "6{i},c{i},b{i},EUR,paused,40,2025-03-01 09:00:00,2025-05-01 09:00:00",
            "7{i},c{i},b{i},EUR,cancelled,0,2025-05-01 09:00:00,",
        ),
        (100, 80),
    ),
}
for name, (write_export, (mrr_before, mrr_after)) in SUBSCRIPTION_EXPORTS.items():
    retention = {"revenue_retention": mrr_after / mrr_before, "revenue_retention_time": 12}
    EXPORTS[name] = (write_export, {"customers": 4} | retention)


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def run_recipe(name):
    assert main([*COMMANDS[name], "--json", "r.json"]) == 0
    return json.loads(Path("r.json").read_text())["figures"]


@pytest.mark.parametrize("name", COMMANDS)
def test_a_recipe_gives_the_right_figures(name):
    write, expected = EXPORTS[name]
    write(Path(name))
    figures = run_recipe(name)
    assert {key: figures[key] for key in expected} == pytest.approx(expected)


STRIPE_ROWS = {
    "payer": "active,2024-03-01,2025-12-01,2026-01-01,,,,",
    "unpaid": "unpaid,2024-03-01,2025-12-01,2026-01-01,,,,",
    "cancelled trial": (
        "canceled,2024-12-25,2024-12-25,2025-01-08,2024-12-25,2025-01-08,2025-01-02,2025-01-08"
    ),
}


@pytest.mark.parametrize(
    ("counts", "expected"),
    [({"payer": 100, "cancelled trial": 50}, 1.0), ({"payer": 70, "unpaid": 30}, 0.7)],
)
def test_stripe_churn_includes_unpaid_subscriptions_and_no_trials(counts, expected):
    rows = [STRIPE_ROWS[kind] for kind, count in counts.items() for _ in range(count)]
    lines = [f"sub_{i},cus_{i},1,month,50.00,{row}" for i, row in enumerate(rows)]
    Path("subscriptions.csv").write_text("\n".join([STRIPE_HEADER, *lines]) + "\n")
    assert run_recipe("subscriptions.csv")["revenue_retention"] == pytest.approx(expected)
