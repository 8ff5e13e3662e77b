"""A real randomised trial of chemotherapy after surgery for colon cancer."""

from importlib.resources import files

import pandas as pd

from valuekm.core.errors import one_of

_ENDPOINTS = {"recurrence": 1, "death": 2}


def colon(endpoint: str = "recurrence") -> pd.DataFrame:
    """929 patients, followed to "recurrence" or to "death".

    `time` is in days, and `status` is 1 for the event.
    `rx` is the arm: "Obs" (observation), "Lev" (levamisole) or "Lev+5FU" (with fluorouracil).
    Known before treatment are `sex` (1 = male), `age`, `obstruct`, `perfor`, `adhere`, `nodes`,
    `differ`, `extent`, `surg` and `node4`. `id` numbers the patients.

    From `colon` in R's survival package; the trial is reported by Moertel and others, New England
    Journal of Medicine (1990).

    >>> colon("death")["rx"].value_counts().to_dict()
    {'Obs': 315, 'Lev': 310, 'Lev+5FU': 304}
    """
    one_of("endpoint", endpoint, tuple(_ENDPOINTS))
    arms = pd.CategoricalDtype(["Obs", "Lev", "Lev+5FU"])
    with files("valuekm.datasets").joinpath("colon.csv.gz").open("rb") as file:
        both = pd.read_csv(file, compression="gzip", dtype={"rx": arms})
    rows = both[both["etype"] == _ENDPOINTS[endpoint]]
    return rows.drop(columns=["study", "etype"]).reset_index(drop=True)
