"""Example data. Each function says where its data come from, or that they are made up."""

import pandas as pd

from valuekm.datasets.colon import colon
from valuekm.datasets.shops import ecommerce, ecommerce_experiment, email_test
from valuekm.datasets.subscription_business import subscriptions

__all__ = ["colon", "ecommerce", "ecommerce_experiment", "email_test", "mice", "subscriptions"]


def mice() -> pd.DataFrame:
    """Three made-up mice: `mouse`, `treated` and `died`, which is empty for the one still alive.

    They were last seen on 1 November 2025.

    >>> mice()["died"].isna().tolist()
    [False, True, False]
    """
    return pd.DataFrame(
        {
            "mouse": ["a", "b", "c"],
            "treated": pd.to_datetime(["2025-01-01", "2025-04-01", "2025-05-01"]),
            "died": pd.to_datetime(pd.Series(["2025-07-01", None, "2025-09-01"])),
        }
    )
