"""Row order, currency, names and a covariate's scale carry no information."""

import numpy as np

from tests.invariants import transformations
from tests.invariants.cases import CASES, compute_expected_figures, parametrize_cases
from tests.invariants.figures import assert_same_figures, collect_figures
from valuekm.frontend.sources import SUBJECTS

#: Cases take turns, so that each analysis meets very small and very large amounts.
_CURRENCY_FACTORS = (0.000731, 16_273.0)
#: Uplift's model adds up the arms in single precision, in the order of their names.
_SINGLE_PRECISION = 1e-5


@parametrize_cases()
def test_shuffling_rows_changes_nothing(case):
    actual = case.compute_figures(transformations.shuffle_rows(case.input))
    assert_same_figures(actual, compute_expected_figures(case))


@parametrize_cases()
def test_scaling_the_currency_changes_only_the_scale(case):
    factor = _CURRENCY_FACTORS[CASES.index(case) % 2]
    actual = case.compute_figures(transformations.scale_currency(case.input, factor))

    def rescale_hazard_ratio(ratio):
        with np.errstate(over="ignore"):
            return np.abs(ratio) ** factor

    rescalings = [lambda amount: amount / factor]
    rescalings += [rescale_hazard_ratio] if case.shape in SUBJECTS else []
    assert_same_figures(actual, compute_expected_figures(case), rescalings=rescalings)


@parametrize_cases()
def test_neutral_names_change_no_figure(case):
    renamed, translate = transformations.neutralize_names(case.input)
    actual = case.compute_figures(renamed)
    expected = compute_expected_figures(case)
    assert_same_figures(actual, expected, translate=translate, tolerance=_SINGLE_PRECISION)


@parametrize_cases(lambda case: case.shape == "values" and "better" in case.analysis.options)
def test_a_direction_taken_from_a_name_is_stated(case):
    named = case.input.with_options(value="churned", cost=None, guardrails=None)
    renamed, translate = transformations.neutralize_names(named)
    results = case.run(named)
    assert any('"churned"' in str(line) for line in results[-1].cautions)
    actual = case.compute_figures(renamed.with_options(better="lower"))
    expected = collect_figures(results)
    assert_same_figures(actual, expected, translate=translate, tolerance=_SINGLE_PRECISION)


@parametrize_cases(lambda case: case.shape in SUBJECTS and "adjust" in case.options)
def test_the_logarithm_of_a_covariate_gives_the_same_adjusted_curves(case):
    actual = case.compute_figures(transformations.take_logarithms(case.input))
    expected = compute_expected_figures(case)
    assert_same_figures(_drop_balance_tests(actual), _drop_balance_tests(expected))


def _drop_balance_tests(tables):
    """Drop the checks of randomisation, which count subjects in bands of a covariate's values."""
    return {
        path: table[table["test"] != "balance"] if "test" in table else table
        for path, table in tables.items()
    }
