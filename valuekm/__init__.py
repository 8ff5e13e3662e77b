"""Survival analysis for when no one dies.

Each public name loads its module on first use, so importing the package is instant.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from IPython.core.interactiveshell import InteractiveShell

    from valuekm import datasets
    from valuekm.analyses.bridge import bridge
    from valuekm.analyses.cox import cox
    from valuekm.analyses.experiment import experiment
    from valuekm.analyses.forecast import forecast
    from valuekm.analyses.plan import plan
    from valuekm.analyses.survival import kaplan_meier
    from valuekm.analyses.uplift import uplift
    from valuekm.analyses.value import (
        customer_retention,
        customer_value,
        revenue_retention,
        value_kaplan_meier,
    )
    from valuekm.core.errors import DataError
    from valuekm.data.reader.read import read
    from valuekm.notebook.explorer import explore
    from valuekm.reporting.jobs import report
    from valuekm.results.comparison import Comparison
    from valuekm.results.curves import Curves
    from valuekm.results.panel import Panel
    from valuekm.results.recommender import load
    from valuekm.results.uplift import Uplift

__version__ = "0.3.0"

__all__ = [
    "Comparison",
    "Curves",
    "DataError",
    "Panel",
    "Uplift",
    "bridge",
    "cox",
    "customer_retention",
    "customer_value",
    "datasets",
    "experiment",
    "explore",
    "forecast",
    "kaplan_meier",
    "load",
    "plan",
    "read",
    "report",
    "revenue_retention",
    "uplift",
    "value_kaplan_meier",
]

_HOMES = {
    "Comparison": "results.comparison",
    "Curves": "results.curves",
    "DataError": "core.errors",
    "Panel": "results.panel",
    "Uplift": "results.uplift",
    "bridge": "analyses.bridge",
    "cox": "analyses.cox",
    "customer_retention": "analyses.value",
    "customer_value": "analyses.value",
    "experiment": "analyses.experiment",
    "explore": "notebook.explorer",
    "forecast": "analyses.forecast",
    "kaplan_meier": "analyses.survival",
    "load": "results.recommender",
    "plan": "analyses.plan",
    "read": "data.reader.read",
    "report": "reporting.jobs",
    "revenue_retention": "analyses.value",
    "uplift": "analyses.uplift",
    "value_kaplan_meier": "analyses.value",
}


def __getattr__(name: str) -> Any:
    if name == "datasets":
        return import_module("valuekm.datasets")
    if name in _HOMES:
        return getattr(import_module(f"valuekm.{_HOMES[name]}"), name)
    raise AttributeError(f"module 'valuekm' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__


def load_ipython_extension(shell: "InteractiveShell") -> None:
    """Register the magics: this is what `%load_ext valuekm` calls."""
    import_module("valuekm.notebook.magics").register(shell)
