"""Copies of a subject's row are not further evidence."""

import numpy as np
import pytest

from tests.invariants.cases import parametrize_cases
from tests.invariants.figures import split_table
from tests.invariants.inputs import ID_COLUMN
from tests.invariants.transformations import repeat_rows
from valuekm import DataError

#: Copies tie, and Efron's approximation for ties moves a Cox model's limits slightly.
_TOLERANCE = 0.01


def collect_interval_widths(tables):
    """Return the width of every interval, and a plan's smallest detectable effect."""
    widths = []
    for table in tables.values():
        columns = split_table(table)[1]
        if {"lower", "upper"} <= set(columns):
            widths += list(columns["upper"] - columns["lower"])
        widths += list(columns.get("effect", ()))
    return np.array(widths)


@parametrize_cases(lambda case: not case.is_log)
def test_repeating_rows_within_clusters_narrows_no_interval(case):
    options = case.analysis.own_options()
    if "cluster" not in options:
        data = case.input.with_options(id=ID_COLUMN) if "id" in options else case.input
        with pytest.raises(DataError, match=ID_COLUMN):
            case.run(repeat_rows(data))
        return
    data = case.input.with_options(cluster=ID_COLUMN)
    expected = collect_interval_widths(case.compute_figures(data))
    actual = collect_interval_widths(case.compute_figures(repeat_rows(data)))
    assert np.isfinite(expected).any()
    assert not (actual < (1 - _TOLERANCE) * expected).any()
