"""The simulator of `vk.datasets`, loaded by path so that an older valuekm can be measured too."""

import importlib.util
import sys
from pathlib import Path

_PATH = Path(__file__).parents[2] / "valuekm" / "datasets" / "subscription_simulator.py"
_spec = importlib.util.spec_from_file_location("subscription_simulator", _PATH)
_module = sys.modules[_spec.name] = importlib.util.module_from_spec(_spec)
_spec.loader.exec_module(_module)

Scenario = _module.Scenario
add_months = _module.add_months
simulate_business = _module.simulate_business
