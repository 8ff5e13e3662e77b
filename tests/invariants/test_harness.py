"""The invariants reach a newly declared analysis, and their comparison can fail."""

import pandas as pd
import pytest

from tests.frontend.toy import largest
from tests.invariants import transformations
from tests.invariants.cases import CASES, list_cases
from tests.invariants.figures import assert_same_figures
from valuekm.frontend.analysis import Analysis
from valuekm.frontend.declared import ANALYSES


def test_every_analysis_has_a_case_for_each_shape():
    declared = {
        (analysis.name, shape) for analysis in ANALYSES.values() for shape in analysis.takes
    }
    assert {(case.analysis.name, case.shape) for case in CASES} == declared


def test_an_unlisted_analysis_runs_with_its_defaults():
    (case,) = list_cases(Analysis("largest", largest, takes=("orders",)))
    expected = case.compute_figures(case.input)
    assert_same_figures(case.compute_figures(transformations.shuffle_rows(case.input)), expected)
    with pytest.raises(AssertionError, match="differs"):
        assert_same_figures(case.compute_figures(transformations.repeat_rows(case.input)), expected)


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"estimate": [1, 2.00001]}, "differs"),
        ({"estimate": [1, float("nan")]}, "differs"),
        ({"group": ["b", "a"]}, "differs"),
        ({"group": ["a", "c"]}, "other rows"),
    ],
)
def test_a_changed_cell_is_a_difference(columns, message):
    table = pd.DataFrame({"group": ["a", "b"], "estimate": [1.0, 2.0]})
    with pytest.raises(AssertionError, match=message):
        assert_same_figures({"table": table.assign(**columns)}, {"table": table})


def test_results_without_figures_fail():
    tables = {"table": pd.DataFrame({"estimate": [0, float("nan")]})}
    with pytest.raises(AssertionError, match="no public table"):
        assert_same_figures(tables, tables)
