"""The simulated businesses. Each is exported on `AS_OF`, the day of its last signup."""

from benchmarks.subscriptions.simulator import Scenario

AS_OF = "2025-12-31"

_TRIALS = {"trial_days": 14}
_PRICE_RISE = {"price_rise": 0.2}
_TERMS = {"term_shares": {1: 0.4, 12: 0.3, 24: 0.2, 36: 0.1}}
_PAUSES = {"pause_rate": 0.03}
_PLAN_CHANGES = {"upgrade_rate": 0.01, "downgrade_rate": 0.005}
_FRAILTY = {"frailty_variance": 0.5}

SCENARIOS = {
    "constant churn": Scenario(),
    "heterogeneous churn": Scenario(**_FRAILTY),
    "plan changes": Scenario(**_PLAN_CHANGES),
    "free trials": Scenario(**_TRIALS),
    "paid trials": Scenario(**_TRIALS, trial_mrr=1.0),
    "late price rise": Scenario(**_PRICE_RISE),
    "price rise at renewal": Scenario(
        **_PRICE_RISE, price_rise_date="2025-11-15", price_rise_timing="renewal"
    ),
    "multi-year terms": Scenario(**_TERMS),
    "pauses": Scenario(**_PAUSES),
    "all together": Scenario(
        **_TRIALS, **_PRICE_RISE, **_TERMS, **_PAUSES, **_PLAN_CHANGES, **_FRAILTY
    ),
    "renewal never seen": Scenario(
        first_signup="2024-05-01", term_shares={24: 1.0}, term_churn=0.4
    ),
}
