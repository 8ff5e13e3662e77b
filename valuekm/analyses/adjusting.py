"""The steps of `kaplan_meier` that `adjust` adds."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from valuekm.analyses.subjects import require_apart
from valuekm.core.arrays import Ints
from valuekm.core.audit import Audit
from valuekm.core.errors import DataError, quoted
from valuekm.core.groups import GROUPS_SHOWN, unlabelled
from valuekm.core.keywords import keyword
from valuekm.core.threads import one_thread
from valuekm.data.reader.tables import Table
from valuekm.data.subjects.covariates import Covariate, read_covariates, refuse_timed
from valuekm.data.subjects.durations import Durations
from valuekm.estimators.adjusted import AdjustedCurve, standardised
from valuekm.estimators.doubly_robust import Arm, Followed, arms
from valuekm.estimators.working_models import compute_normal_scores
from valuekm.results.adjustment import Adjustment

#: Each group has models of its own, and needs this many subjects, and this many for each term.
_FEWEST, _FEWEST_PER_TERM = 10, 5
#: Rows with weights are written out, up to this many subjects.
_MOST_WEIGHTED = 5_000_000
#: If more than this share of subjects could not be in every group, nothing can be standardised.
_MOST_UNMATCHED = 0.75


def adjustable(table: Table, columns: Mapping[str, Any], found: Durations) -> Durations:
    """The subjects who have a group, if the other options can go with `adjust`."""
    adjust = keyword("adjust")
    if not columns["by"]:
        raise DataError(
            f"{adjust} is for comparing groups, and there are none. Give {keyword('by')}.",
            {"by": ()},
        )
    if found.entry is not None and found.entry.any():
        raise DataError(
            f"{adjust} does not go with {keyword('entry')}: those who enter late have survived so "
            "far, and their mix is not that of everyone at time 0. A Cox regression takes both, "
            "and gives an adjusted hazard ratio.",
            {"entry": ()},
        )
    require_apart(table, columns, "adjust", ["time", "event", "end", "by", "id", "weights"])
    codes, labels = table.groups(columns["by"])
    nameless = np.array([unlabelled(label) for label in labels])[codes[found.rows]]
    return found.without(nameless, "rows with no group", "adjustment needs everyone's group")


def adjusted(
    table: Table,
    columns: Mapping[str, Any],
    found: Durations,
    groups: tuple[Ints, Sequence[Any]],
    stratum: Ints | None,
    level: float,
    interval: str,
) -> tuple[list[AdjustedCurve], Adjustment, Audit]:
    """Each group's standardised curve. Strata are adjusted for as one more category."""
    group, labels = groups
    rows = _each_subject(found)
    covariates = read_covariates(table.take(found.positions), columns["adjust"])
    covariates.refuse_echoes(found.event)
    refuse_timed(covariates.features, found.time, "adjust")
    features = (_make_scale_free(feature, rows) for feature in covariates.features)
    named = ((feature.name, term) for feature in features for term in feature.terms())
    terms = [(name, term) for name, term in named if (term != term[0]).any()]
    stratum = None if stratum is None else stratum[rows]
    strata = [] if stratum is None else np.unique(stratum)[1:].tolist()
    _require_enough(np.bincount(group[rows]), labels, len(terms) + len(strata))
    within = " / ".join(str(table.find(name)) for name in columns["strata"])
    terms += [(within, stratum == code) for code in strata]
    x = np.array([term for _, term in terms], float).reshape(len(terms), len(rows)).T
    competing = None if found.competing is None else found.competing[rows]
    subjects = Followed(found.time[rows], found.event[rows], group[rows], x, competing)
    names = tuple(name for name, _ in terms)
    with one_thread():
        models = arms(subjects, level, interval)
        _require_overlap(models, names)
        curves = standardised(models)
    adjustment = Adjustment(subjects, stratum, names)
    return curves, adjustment, covariates.lines


def _make_scale_free(covariate: Covariate, rows: Ints) -> Covariate:
    """Select `rows` of a covariate, and replace a numeric one by its normal scores among them."""
    values = covariate.values[rows]
    return replace(covariate, values=values if covariate.levels else compute_normal_scores(values))


def _each_subject(found: Durations) -> Ints:
    rows = np.arange(len(found.time))
    if found.weight is None:
        return rows
    if found.weight.sum() > max(_MOST_WEIGHTED, len(rows)):
        raise DataError(
            f"{keyword('adjust')} takes {keyword('weights')} that add up to at most "
            f"{_MOST_WEIGHTED:,}. Use {keyword('strata')} in its place, or a Cox regression."
        )
    return np.repeat(rows, found.weight.astype(np.intp))


def _require_enough(sizes: Ints, labels: Sequence[Any], terms: int) -> None:
    if not 2 <= len(labels) <= GROUPS_SHOWN:
        raise DataError(
            f"{keyword('adjust')} takes 2 to {GROUPS_SHOWN} groups, and there are "
            f"{len(labels):,}. Choose groups with {keyword('rows')}, or use a Cox regression.",
            {"by": ()},
        )
    need = max(_FEWEST, _FEWEST_PER_TERM * terms)
    if small := [label for label, size in zip(labels, sizes, strict=True) if size < need]:
        raise DataError(
            f"Too few subjects are in {quoted(small)}: to adjust for {terms:,} "
            f"term{'' if terms == 1 else 's'} (numbers and levels), each group needs "
            f"{need:,}. Adjust for less, or leave the group out with {keyword('rows')}.",
            {"adjust": ()},
        )


def _require_overlap(models: Sequence[Arm], names: Sequence[Any]) -> None:
    unmatched = np.any([arm.overlap[1] for arm in models], axis=0).mean()
    if unmatched > _MOST_UNMATCHED:
        apart = np.max([arm.overlap[0].outside for arm in models], axis=0)
        worst = f', above all by "{names[apart.argmax()]}"' if apart.any() else ""
        raise DataError(
            f"The groups do not overlap: {unmatched:.0%} of the subjects could not have been in "
            f"every group{worst}. Remove from {keyword('adjust')} any column that is a result or a "
            "copy of the group. If there is none, these data cannot compare the groups.",
            {"adjust": ()},
        )
