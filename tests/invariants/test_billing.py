"""Free rows and the way in which a subscription is invoiced change no figure."""

from tests.invariants import transformations
from tests.invariants.cases import compute_expected_figures, parametrize_cases
from tests.invariants.figures import assert_same_figures
from valuekm import DataError

parametrize_subscriptions = parametrize_cases(lambda case: case.shape == "subscriptions")


@parametrize_cases(lambda case: case.is_log)
def test_rows_worth_zero_change_no_figure(case):
    actual = case.compute_figures(transformations.add_zero_rows(case.input))
    assert_same_figures(actual, compute_expected_figures(case))


@parametrize_subscriptions
def test_monthly_invoices_give_the_figures_of_spells(case):
    invoices = transformations.split_into_invoices(case.input, term_months=1)
    assert_same_figures(case.compute_figures(invoices), compute_expected_figures(case))


@parametrize_subscriptions
def test_yearly_invoices_give_the_figures_of_spells(case):
    invoices = transformations.split_into_invoices(case.input, term_months=12)
    try:
        actual = case.compute_figures(invoices)
    except DataError as error:
        suggestions = error.options["per"]
        actual = case.compute_figures(invoices.with_options(per=suggestions[0]))
    assert_same_figures(actual, compute_expected_figures(case))
