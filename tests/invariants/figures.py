"""Collect every figure from results' public tables, and compare two such collections."""

import inspect
import re
from contextlib import suppress

import numpy as np
import pandas as pd

from valuekm import DataError
from valuekm.results.result import Result

#: Sums in another order differ in their last digits, and iterative fits stop within about 1e-9.
RELATIVE_TOLERANCE = 1e-7
#: The audit counts input rows, which transformations change. `splits` refits a model 20 times.
_EXCLUDED_MEMBERS = ("audit", "splits")
#: The values for the required parameters of methods that return tables.
_ARGUMENTS = {"horizon": 3}


def collect_figures(results):
    """Return the tables of some results and of the results that they hold, by attribute path."""
    tables, visited_ids = {}, set()

    def add_tables(path, result):
        if id(result) in visited_ids:
            return
        visited_ids.add(id(result))
        for name, value in _read_public_members(result):
            if isinstance(value, Result):
                add_tables(f"{path}.{name}", value)
            elif isinstance(value, pd.DataFrame):
                tables[f"{path}.{name}"] = value
            elif isinstance(value, float):
                tables[f"{path}.{name}"] = pd.DataFrame({name: [value]})
            elif name == "decision":
                decisions = value if isinstance(value, dict) else {"all": value}
                tables[f"{path}.{name}"] = pd.DataFrame(decisions.items(), columns=["group", name])

    for result in results:
        add_tables(type(result).__name__, result)
    return tables


def _read_public_members(result):
    for name in dir(result):
        if name.startswith("_") or name in _EXCLUDED_MEMBERS:
            continue
        member = inspect.getattr_static(result, name)
        function = getattr(member, "fget", None) or getattr(member, "func", member)
        if not inspect.isfunction(function):
            yield name, member
        elif re.search(r"DataFrame|float'|Curves|decision", f"{_get_return_type(function)} {name}"):
            if function is not member:
                with suppress(DataError):  # such as the curves of an outcome with no time
                    yield name, getattr(result, name)
            elif "DataFrame" in _get_return_type(function):
                yield from _call_method(result, name)


def _get_return_type(function):
    return str(function.__annotations__.get("return"))


def _call_method(result, name):
    method = getattr(result, name)
    parameters = inspect.signature(method).parameters.values()
    required = [parameter.name for parameter in parameters if parameter.default is parameter.empty]
    if set(required) <= set(_ARGUMENTS):
        yield name, method(*(_ARGUMENTS[parameter] for parameter in required))


def split_table(table, translate=str):
    """Return a table's sorted row labels, and its numeric columns in that order of rows.

    Numbers within a label, such as a subgroup's limits, are masked: they have the currency's scale.
    """
    numbers = table.select_dtypes(["number", "bool"])
    text = table.drop(columns=numbers.columns).select_dtypes(exclude="datetime")
    labels = [
        re.sub(r"-?\d[\d,.]*(e[-+]\d+)?", "#", translate(" | ".join(map(str, row))))
        for row in text.to_numpy()
    ]
    order = np.argsort(labels, kind="stable")
    columns = {translate(name): numbers[name].to_numpy(float)[order] for name in numbers}
    for name in table.select_dtypes("datetime"):
        columns[name] = (table[name] - pd.Timestamp(0)).dt.days.to_numpy(float)[order]
    return sorted(labels), columns


def assert_same_figures(
    actual, expected, *, translate=str, rescalings=(), tolerance=RELATIVE_TOLERANCE
):
    """Assert that two collections of tables have the same labels and numbers.

    Args:
        actual: The tables from the transformed input.
        expected: The tables from the original input.
        translate: Maps text in `actual` to its spelling in `expected`.
        rescalings: Functions that undo a change of unit. A number may match through any of them.
        tolerance: The largest difference, relative to the largest magnitude in the column.
    """
    assert list(actual) == list(expected)
    differences, compared_count = [], 0
    for path, table in expected.items():
        expected_labels, expected_columns = split_table(table)
        actual_labels, actual_columns = split_table(actual[path], translate)
        if actual_labels != expected_labels or set(actual_columns) != set(expected_columns):
            differences.append(f"{path} has other rows or columns:\n{actual[path]}\n{table}")
            continue
        for name, values in expected_columns.items():
            magnitudes = np.abs(values[np.isfinite(values)])
            compared_count += np.count_nonzero(magnitudes)
            limits = {"rtol": 0, "atol": tolerance * (magnitudes.max(initial=0) + 1e-6)}
            matches = np.any(
                [
                    np.isclose(rescale(actual_columns[name]), values, equal_nan=True, **limits)
                    for rescale in (np.asarray, *rescalings)
                ],
                axis=0,
            )
            if not matches.all():
                row = int(matches.argmin())
                differences.append(
                    f"{path}[{name!r}] differs in {np.sum(~matches)} of {len(values)} rows: "
                    f"{actual_columns[name][row]:.10g} for {values[row]:.10g} in row {row}"
                )
    assert not differences, "\n".join(differences)
    assert compared_count, "The results have no public table with a figure other than 0."
