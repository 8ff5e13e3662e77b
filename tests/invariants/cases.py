"""The cases: every declared analysis, on each shape that it takes, in each of its variants."""

from dataclasses import dataclass
from functools import cache

import pytest

from tests.invariants.figures import collect_figures
from tests.invariants.inputs import ORIGIN, build_input, build_subjects
from valuekm import Panel
from valuekm.core.options import Options
from valuekm.frontend.analysis import Analysis
from valuekm.frontend.calls import Script
from valuekm.frontend.declared import ANALYSES
from valuekm.frontend.sources import LOGS
from valuekm.results.result import Result

_ARMS = {"arm": "variant", "control": "control"}
_COVARIATES = ["spend", "age", "region"]


def _get_origin_options():
    return {"roster": build_subjects(), "origin": ORIGIN}


def _get_survival_variants(shape):
    compared = {"by": "variant", "control": "control", "horizon": 365}
    return {"pooled": {}, "by": compared, "adjusted": compared | {"adjust": _COVARIATES}}


def _get_value_variants(shape):
    clocks = {"": {}, "-origin": {"origin": ORIGIN}}
    groups = {"": {}, "-by": {"by": "tier"}}
    return {
        f"{curve}{clock}{group}": {"curve": curve} | clocks[clock] | groups[group]
        for curve in ANALYSES["value"].options["curve"].choices
        for clock in clocks
        for group in groups
    }


def _get_experiment_variants(shape):
    options = _ARMS | {"adjust": _COVARIATES, "subgroups": ["spend"], "by": "region"}
    if shape == "times":
        return {"adjusted": options | {"horizon": 365}}
    options |= {"cost": {"call": 2.0, "voucher": 0.5}}
    if shape == "values":
        guardrails = {"churned": "lower", "revenue / order_count": "higher"}
        return {"adjusted": options | {"guardrails": guardrails}}
    guardrails = ["orders", "buyers"] if shape == "orders" else ["subscribers"]
    panel = _get_origin_options() | {"horizon": 12}
    details = {"guardrails": guardrails, "subgroups": ["baseline"]}
    # With under a year of log before the origin, the log's start sets the baseline's length.
    early = _ARMS | panel | {"origin": "2022-09-01"}
    return {"early": early, "adjusted": options | panel | details}


def _get_uplift_variants(shape):
    options = _ARMS | {"features": _COVARIATES}
    if shape == "times":
        return {"numeric": options | {"horizon": 365}}
    options |= {"cost": {"call": 2.0, "voucher": 0.5}}
    if shape == "values":
        # With only a category, many subjects tie on all their features.
        tied = {"features": ["region"], "model": "tree"}
        return {"numeric": options, "tied": options | tied}
    panel = _get_origin_options() | {"horizon": 12, "features": ["age", "baseline"]}
    return {"baseline": options | panel}


def _get_plan_variants(shape):
    if shape == "values":
        return {"size": {"effect": 0.1, "adjust": _COVARIATES}, "rate": {"value": "churned"}}
    return {"replayed": {"horizon": 27, "customers": 2000, "effect": 0.1}}


#: For each analysis, a function from a shape to the options of its variants, by name.
#: An analysis that is not listed runs with its defaults, and fails if it has required options.
_VARIANTS = {
    "survival": _get_survival_variants,
    "value": _get_value_variants,
    "experiment": _get_experiment_variants,
    "uplift": _get_uplift_variants,
    "plan": _get_plan_variants,
    "cox": lambda shape: {
        "features": {"features": ["variant", *_COVARIATES], "reference": {"variant": "control"}}
    },
    "bridge": lambda shape: {"pooled": {}, "by": {"by": "tier"}},
    "forecast": lambda shape: {"pooled": {"cac": 60.0}, "by": {"by": "tier"}},
}


@dataclass(frozen=True, eq=False)
class Case:
    analysis: Analysis
    shape: str
    variant: str
    options: dict

    def __str__(self):
        return f"{self.analysis.name}-{self.shape}-{self.variant}"

    @property
    def is_log(self):
        return self.shape in LOGS

    @property
    def input(self):
        return build_input(self.shape).with_options(**self.options)

    def run(self, data):
        """Run the analysis on an `Input` as the front ends do; return its results, in order."""
        script = Script(data.table)
        script.run(*self.analysis.plan(data.table, Options(data.options)))
        results = (value for value in script.variables.values() if isinstance(value, Result))
        return [result for result in results if not isinstance(result, Panel)]

    def compute_figures(self, data):
        return collect_figures(self.run(data))


@cache
def compute_expected_figures(case):
    """Return the figures of the case's own input. A refusal of that input fails every test."""
    return case.compute_figures(case.input)


def list_cases(analysis):
    get_variants = _VARIANTS.get(analysis.name, lambda shape: {"default": {}})
    return [
        Case(analysis, shape, variant, options)
        for shape in analysis.takes
        for variant, options in get_variants(shape).items()
    ]


CASES = [case for analysis in ANALYSES.values() for case in list_cases(analysis)]


def parametrize_cases(is_applicable=lambda case: True):
    """Parametrize a test's `case` over those to which it applies, of which there must be some."""
    cases = list(filter(is_applicable, CASES))
    assert cases
    return pytest.mark.parametrize("case", cases, ids=str)
