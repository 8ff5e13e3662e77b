"""The colon example: a published analysis of the bundled trial, repeated beside our own."""

from typing import Any

import pandas as pd

import valuekm as vk
from valuekm.core.measures import p_text, percent
from valuekm.results.display import Grid
from valuekm.results.pages import tables
from valuekm.results.pages.page import Finding, Parts, Record, Tiles
from valuekm.results.uplift import Uplift

# Rzepakowski and Jaroszewicz's figures: thresholds in days, and a set of χ² for each endpoint.
_THRESHOLDS = {
    ("recurrence", "median"): 1052,
    ("recurrence", "q3"): 2227,
    ("death", "median"): 1875,
    ("death", "q3"): 2324,
}
_TESTS = (("naive", "all"), ("log", "all"), ("naive", "none"), ("log", "none"))
_CHI_SQUARES = {
    "recurrence": (22.514, 18.841, 25.450, 21.094),
    "death": (1.605, 1.527, 8.421, 7.504),
}

_NAMES = {"median": "median", "q3": "third quartile"}
_SPARED = {"recurrence": "Free of recurrence", "death": "Alive"}
FEATURES = (
    "sex",
    "age",
    "obstruct",
    "perfor",
    "adhere",
    "nodes",
    "differ",
    "extent",
    "surg",
    "node4",
)
_COLUMNS: dict[str, Any] = {"time": "time", "event": "status", "id": "id", "unit": "day"}
_TREATMENTS = ("Lev", "Lev+5FU")


class ColonPage:
    """The sections of the example. The published protocol is run on `splits` fold splits."""

    def __init__(self, splits: int, seed: int) -> None:
        self.trials = {endpoint: vk.datasets.colon(endpoint) for endpoint in _SPARED}

        def uplift(endpoint: str, treated: Any, **options: Any) -> Uplift:
            options |= {"arm": "rx", "control": "Obs", "treated": treated, "seed": seed}
            return vk.uplift(self.trials[endpoint], **_COLUMNS, features=FEATURES, **options)

        self.published = {
            (endpoint, horizon): uplift(
                endpoint, "Lev", horizon=horizon, model="knn", k=1, censoring="ignore"
            )
            for endpoint, horizon in _THRESHOLDS
        }
        self.ours = {
            (endpoint, treated): uplift(endpoint, treated, horizon=_THRESHOLDS[endpoint, "q3"])
            for treated in _TREATMENTS
            for endpoint in _SPARED
        }
        horizon = _THRESHOLDS["recurrence", "q3"]
        self.all_arms = uplift("recurrence", _TREATMENTS, horizon=horizon)
        self._splits = splits
        self._spread = {key: fit.splits(splits) for key, fit in self.published.items()}

    def finding(self) -> Parts:
        matched = sum(fit.horizon == _THRESHOLDS[key] for key, fit in self.published.items())
        reached = self._chi_squares()["Reached"] == "yes"
        ours = pd.concat(self._spread["recurrence", horizon] for horizon in _NAMES)["naive_all"]
        lev, both = (self.ours["recurrence", treated] for treated in _TREATMENTS)
        yield Finding(
            self.all_arms.headline,
            [
                f"The event is recurrence. {self.all_arms.explanation}",
                f"What reproduced: {matched} of the {len(_THRESHOLDS)} published thresholds, to "
                f"the day; and {reached.sum()} of the {len(reached)} published χ² statistics, in "
                f"any of our {self._splits} fold splits and at either threshold.",
                "The published gain from choosing who gets levamisole alone "
                f"{'reproduced' if reached[0] else 'did not reproduce'}: for recurrence against "
                f"treating everyone, the published χ² is {_CHI_SQUARES['recurrence'][0]:.1f}, and "
                f"ours is typically {ours.median():.1f} and at most {ours.max():.1f}.",
            ],
            {"Lev": lev.decision, "Lev+5FU": both.decision},
        )
        effect, points = "effect on recurrence-free share", self.all_arms.gain_text
        alone, combined = self.all_arms.averages["estimate"]
        yield Tiles(
            patients=("Patients", len(self.trials["recurrence"])),
            lev=(f"Lev, {effect}", alone, points),
            lev_5fu=(f"Lev+5FU, {effect}", combined, points),
        )

    def whom(self) -> Parts:
        title = f"{_SPARED['recurrence']}, under each policy"
        yield from (self.all_arms.figure(title=title, time_unit="year"), self.all_arms.grid())
        yield Record(best=self.all_arms.best, averages=self.all_arms.averages)

    def protocol(self) -> Parts:
        policies = ["Model", "All Lev", "All Obs"]
        rows = [
            {
                "Endpoint": endpoint,
                "Threshold": _NAMES[horizon],
                "Published, days": _THRESHOLDS[endpoint, horizon],
                "Ours, days": f"{fit.horizon:,g}",
                **dict(zip(policies, fit.summary()["estimate"].map(percent), strict=True)),
                "Censoring alike?": p_text(fit.study.censoring_tests[0].p_value),
            }
            for (endpoint, horizon), fit in self.published.items()
        ]
        yield "The percentages are the share without the event at the threshold, under each policy."
        yield Grid(pd.DataFrame(rows))
        for endpoint, spared in _SPARED.items():
            title = f"{spared}: the published protocol at the third quartile"
            yield self.published[endpoint, "q3"].figure(title=title, time_unit="year")

    def chi_squares(self) -> Parts:
        yield from (Grid(self._chi_squares()), Record(chi_squares=self._chi_squares()))

    def default(self) -> Parts:
        table = pd.DataFrame(
            {
                "Treatment": treated,
                "Endpoint": endpoint,
                "Average effect": fit.gain_text(fit.average.estimate),
                "95% interval": " to ".join(
                    map(fit.gain_text, (fit.average.lower, fit.average.upper))
                ),
                "Targeting better?": p_text(fit.p_value),
                "Decision": fit.decision,
            }
            for (endpoint, treated), fit in self.ours.items()
        )
        lev = self.ours["recurrence", "Lev"]
        yield from (Grid(table), f"Recurrence. {lev.explanation}", lev.figure("gain"))
        yield Record(default=table)

    def average(self) -> Parts:
        for endpoint, trial in self.trials.items():
            yield f"{endpoint.capitalize()}. {self.ours[endpoint, 'Lev+5FU'].explanation}"
            yield vk.kaplan_meier(trial, **_COLUMNS, by="rx").figure(
                control="Obs",
                title=f"{_SPARED[endpoint]}, by arm",
                time_unit="year",
                censor_marks=False,
            )

    def audit(self) -> Parts:
        yield "For recurrence, with levamisole against observation."
        yield tables.audit([self.ours["recurrence", "Lev"].audit])

    def _chi_squares(self) -> pd.DataFrame:
        """A published figure is reached if any split, at either threshold, comes up to it."""
        rows = []
        for endpoint, figures in _CHI_SQUARES.items():
            for (test, policy), figure in zip(_TESTS, figures, strict=True):
                row = {"Endpoint": endpoint, "Test": f"{test} against treat {policy}"}
                row["Published"] = f"{figure:.3f}"
                ours = {
                    name: self._spread[endpoint, h][f"{test}_{policy}"]
                    for h, name in _NAMES.items()
                }
                for name, x in ours.items():
                    row[f"Ours at the {name} time"] = (
                        f"{x.median():.1f} ({x.min():.1f} to {x.max():.1f})"
                    )
                reached = any(x.max() >= figure for x in ours.values())
                rows.append(row | {"Reached": "yes" if reached else "no"})
        return pd.DataFrame(rows)
