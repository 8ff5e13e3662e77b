"""Transformations of an `Input` that leave the business that it describes unchanged."""

import re
from string import ascii_lowercase

import numpy as np
import pandas as pd

from tests.invariants.inputs import (
    ARMS,
    AS_OF,
    ID_COLUMN,
    MONEY_COLUMNS,
    MONEY_OPTIONS,
    Input,
    add_months,
)


def add_zero_rows(data):
    """Give every customer a free trial before their first payment, and some a later free row."""
    rng, table = np.random.default_rng(0), data.table
    date_column = data.options.get("date") or data.options["start"]
    first_rows = table.sort_values(date_column).drop_duplicates(ID_COLUMN)
    trials = first_rows.assign(**{date_column: first_rows[date_column] - pd.Timedelta(days=45)})
    later = first_rows.sample(frac=0.5, random_state=0)
    later[date_column] += (AS_OF - later[date_column]) * rng.random(len(later))
    later[date_column] = later[date_column].dt.floor("D")
    free = pd.concat([trials, later]).assign(**{data.options["value"]: 0.0})
    if "end" in data.options:
        free = free.assign(end_date=free[date_column] + pd.Timedelta(days=45), tier="free")
    return Input(pd.concat([free, table], ignore_index=True), data.options)


def split_into_invoices(data, *, term_months):
    """Bill spells by consecutive invoices, each with the `amount` for its own start to end.

    Every second customer is billed for `term_months` at a time. Other customers, and whatever is
    less than a whole term up to `AS_OF`, are billed monthly.
    """
    spells, invoices = data.table, []
    while len(spells):
        term_end = add_months(spells["start_date"], term_months)
        has_term = (spells[ID_COLUMN] % 2 == 0) & (term_end <= spells["end_date"].fillna(AS_OF))
        months = np.where(has_term, term_months, 1)
        end = add_months(spells["start_date"], months)
        invoices.append(spells.assign(end_date=end, amount=spells["mrr"] * months))
        spells = spells.assign(start_date=end)[(end <= AS_OF) & (end != spells["end_date"])]
    table = pd.concat(invoices, ignore_index=True).drop(columns="mrr")
    return Input(table, data.options | {"value": "amount"})


def shuffle_rows(data):
    return data.map_tables(lambda table: table.sample(frac=1, random_state=0, ignore_index=True))


def scale_currency(data, factor):
    def scale_amount(amount):
        if isinstance(amount, dict):
            return {arm: cost * factor for arm, cost in amount.items()}
        return amount * factor

    options = {
        name: scale_amount(data.options[name]) for name in MONEY_OPTIONS if name in data.options
    }
    return data.with_options(**options).map_tables(
        lambda table: table.assign(
            **{c: scale_amount(table[c]) for c in MONEY_COLUMNS if c in table}
        )
    )


def neutralize_names(data):
    """Rename all columns and arms, in reverse alphabetical order. Also return the inverse."""
    roster = data.options.get("roster", pd.DataFrame())
    names = sorted({*data.table, *roster, *ARMS}, reverse=True)
    neutral = {name: f"q{letter}x" for name, letter in zip(names, ascii_lowercase, strict=False)}
    rename = _build_translator(neutral)

    def rename_option(value):
        if isinstance(value, dict):
            return {rename(key): rename_option(item) for key, item in value.items()}
        if isinstance(value, list):
            return list(map(rename, value))
        return rename(value) if isinstance(value, str) else value

    renamed = Input(data.table, {name: rename_option(v) for name, v in data.options.items()})
    renamed = renamed.map_tables(lambda t: t.replace({"variant": neutral}).rename(columns=neutral))
    return renamed, _build_translator({new: old for old, new in neutral.items()})


def _build_translator(names):
    pattern = re.compile(rf"\b({'|'.join(names)})\b")
    return lambda text: pattern.sub(lambda match: names[match[0]], text)


def take_logarithms(data):
    return data.map_tables(lambda t: t.assign(spend=np.log(t["spend"]), age=np.log(t["age"])))


def repeat_rows(data):
    return data.map_tables(lambda table: pd.concat([table] * 3, ignore_index=True))
