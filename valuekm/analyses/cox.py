"""`cox`: what raises or lowers the hazard?"""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

import valuekm as vk
from valuekm.analyses.subjects import (
    opened,
    read_strata,
    read_subjects,
    require_apart,
    require_one_form,
)
from valuekm.core.arrays import Bools, Floats, Ints, summed
from valuekm.core.audit import Audit, AuditLine
from valuekm.core.errors import DataError, check_level, find_label, quoted
from valuekm.core.groups import named_control
from valuekm.core.keywords import keyword
from valuekm.core.measures import Measure
from valuekm.core.threads import one_thread
from valuekm.data import meaning
from valuekm.data.reader.read import selected
from valuekm.data.reader.tables import Table
from valuekm.data.subjects import naming
from valuekm.data.subjects.covariates import Covariate, read_as_given, refuse_timed
from valuekm.data.subjects.durations import Durations
from valuekm.data.subjects.features import refuse_echoes
from valuekm.data.subjects.spells import read_spells
from valuekm.estimators.regression import regress
from valuekm.results import cox_text, privacy
from valuekm.results.cox import Cox
from valuekm.results.ratios import Term

#: With fewer clusters than this, robust intervals are too narrow.
_ENOUGH_CLUSTERS = 30
#: Among no more rows than this, one often has half of the spread.
_FEW_ROWS = 20


def cox(
    data: object = None,
    *,
    features: Any,
    time: Any = None,
    event: Any = None,
    event_value: Any = None,
    competing: Any = None,
    reference: Mapping[Any, Any] | None = None,
    strata: Any = None,
    entry: Any = None,
    id: Any = None,
    cluster: Any = None,
    weights: Any = None,
    start: Any = None,
    end: Any = None,
    as_of: Any = None,
    event_name: str | None = None,
    level: float = 0.95,
    rows: Mapping[Any, Any] | None = None,
    query: str | None = None,
) -> Cox:
    """Cox regression: each feature's hazard ratio, with the others held fixed.

    Args:
        data: A table or a path. Without it, give arrays in place of column names.
        features: Numbers, and categories, whose levels are each compared with a reference.
        time: How long each subject was followed, or when a row ends. Timedeltas are days.
        event: Whether follow-up ended in the event: 0/1, yes/no or true/false.
        event_value: The value or values of `event` that are events, for any other coding.
        competing: Its values that rule the event out. The hazard ratios are then cause-specific.
            An empty list says that all other values are censoring.
        reference: The level that a feature's others are compared with, such as {"stage": 1}. It
            makes a number a category. By default: one named like "Placebo", or else the first.
        strata: Columns whose every combination has a baseline hazard of its own.
        entry: When each row comes under observation, if later than time 0. With dates, a date.
        id: The subject's id. A subject may have a row for each stretch from `entry` to `time`.
            If anyone has several events, the intervals are robust.
        cluster: A column whose rows are not independent, such as a clinic, for robust intervals.
        weights: How many subjects each row stands for.
        start: In place of `time`, the date on which each subject's clock starts.
        end: The date of the event; empty for those still going. With `event`, it may be a drop-out.
        as_of: The last day of follow-up. Those still going then are censored.
        event_name: What sentences and charts call the event, such as "churn".
        level: The confidence level.
        rows: The values to keep in some columns, such as {"PARAMCD": "OS"}. See `read`.
        query: One SELECT, on a database or on `data`. See `read`.

    >>> from valuekm.datasets import colon
    >>> fit = cox(colon(), time="time", event="status", features=["rx", "nodes"])
    >>> fit.to_frame()[["term", "estimate"]].round(2).values.tolist()
    [['rx = Lev', 0.93], ['rx = Lev+5FU', 0.58], ['nodes', 1.09]]
    """
    check_level(level)
    if isinstance(data, vk.Panel):
        raise DataError(
            "A panel has values, and no event. Say when a customer is lost, as in "
            "vk.cox(panel.lapses(after=3), features=[...])."
        )
    # `Panel.lapses` describes its own `time` and `event`.
    described = data.attrs.get("measure") if isinstance(data, pd.DataFrame) else None
    if isinstance(described, Measure) and time is None and start is None:
        time, event = "time", "event" if event is None else event
    outcome = {"time": time, "event": event, "end": end}
    columns = outcome | {"start": start, "entry": entry, "weights": weights, "strata": strata}
    columns |= {"features": features, "id": id, "cluster": cluster}
    reading = {"event_value": event_value, "competing": competing, "as_of": as_of}
    require_one_form(columns | reading)
    table, columns = opened(selected(data, rows, query), columns)
    repeats = any(given is not None for given in (entry, weights, id, cluster))
    several = (
        f"For rows that run side by side, such as two eyes, give {keyword('cluster')}; for rows "
        f"that follow one another, {keyword('entry')} and {keyword('id')}."
    )
    meaning.check_subjects(table, columns["strata"], repeats=repeats, advice=several)
    found = read_subjects(table, columns | reading | {"id": None})

    references = _references(table, columns["features"], reference)
    require_apart(table, columns, "features", [*outcome, "id"])
    covariates = read_as_given(table, columns["features"], references)
    refuse_echoes(((c.name, c.values[found.rows]) for c in covariates), found.event, "features")
    for covariate in covariates:
        item, why = f'rows with no "{covariate.name}"', "a row needs every feature"
        found = _without(found, covariate.missing, item, why)
    clusters = None if cluster is None else table.id_codes(columns["cluster"])
    if clusters is not None:
        why = f'"{columns["cluster"]}" is empty'
        found = _without(found, clusters < 0, "rows with no cluster", why)
        clusters = clusters[found.rows]
    within = f"Subjects are compared within {quoted(columns['strata'])}."
    stratum, strata_lines = read_strata(table, columns["strata"], found, within)
    subject = None if id is None else read_spells(table, columns["id"], found, stratum)
    if clusters is None and subject is not None and _recurring(subject, found):
        clusters = subject
    cluster_lines = _cluster_lines(table, columns, found, clusters)

    weight = np.ones(len(found.time)) if found.weight is None else found.weight
    terms, x = [], []
    covariates = [covariate.take(found.rows) for covariate in covariates]
    if found.entry is None:  # a later row may well know of something on the way
        late = f" If it is when subjects were first seen, give it as {keyword('entry')}."
        refuse_timed(covariates, found.time, "features", late)
    for covariate in covariates:
        own = _terms(covariate, references, found, weight, subject)
        terms += [term for term, _ in own]
        x += [values for _, values in own]
    events = int(weight @ found.event)
    _require_events(events, len(terms))
    # Wald's test finds effects in levels with a few early events. The likelihood ratio does not,
    # but needs independent rows.
    thin = (term.feature for term in terms if term.events < cox_text.EVENTS_PER_TERM)
    sparse = tuple(dict.fromkeys(thin if clusters is None else ()))
    with one_thread():
        regression = regress(
            *(found.time, found.event, np.array(x, float).T),
            entry=found.entry,
            stratum=stratum,
            weight=found.weight,
            cluster=clusters,
            leave_out=[np.array([term.feature == name for term in terms]) for name in sparse],
        )
    words = naming.measure(table, columns | reading | {"event_name": event_name})
    if isinstance(described, Measure) and event == "event":
        words = replace(described, event=event_name or described.event)
    fit = Cox(
        tuple(terms),
        regression,
        (*table.audit, *found.lines, *strata_lines, *cluster_lines, *_outlier_lines(terms, x)),
        level,
        subjects=_size(np.ones(len(weight), bool), weight, subject),
        events=events,
        event=words.event,
        members=words.members,
        strata=tuple(str(table.find(name)) for name in columns["strata"]),
        sparse=sparse,
        robust=clusters is not None,
        cause_specific=found.competing is not None,
    )
    if not regression.finite.any():
        reasons = " ".join(line.detail for line in cox_text.unestimated(fit))
        raise DataError(f"No hazard ratio can be estimated. {reasons}", {"features": ()})
    return fit


def _without(found: Durations, lacking: Bools, item: str, why: str) -> Durations:
    """Leave out the table's rows that lack something. The audit counts each row only once."""
    own = lacking[found.rows]
    if gone := int(lacking.sum() - own.sum()):
        why += f". It is also missing in {gone:,} that had already been left out"
    return found.without(own, item, why)


def _references(table: Table, features: list[Any], reference: object) -> dict[Any, Any]:
    if not features:
        raise DataError(f"{keyword('features')} is empty. Name the columns.", {"features": ()})
    if not isinstance(reference, Mapping | None):
        example = keyword("reference", {"stage": "I"})
        raise DataError(f"{keyword('reference')} gives a feature and its level, as in {example}.")
    own = list(map(table.find, features))
    return {own[find_label("feature", name, own)]: at for name, at in (reference or {}).items()}


def _terms(
    covariate: Covariate,
    references: Mapping[Any, Any],
    found: Durations,
    weight: Floats,
    subject: Ints | None,
) -> list[tuple[Term, Any]]:
    """A feature's terms, each with its values."""
    name, values, levels = covariate.name, covariate.values, covariate.levels
    if len(levels) < 2:
        # A number that all but one or two share singles those out, as a rare level would.
        ends = values.min(), values.max()
        above, below = (values != end for end in ends)
        fewest = min(_size(rows, weight, subject) for rows in (above, below))
        pair = ends if (above != below).all() and not covariate.unit else ()
        return [(Term(name, size=fewest or np.inf, unit=covariate.unit, pair=pair), values)]
    sizes = [_size(values == code, weight, subject) for code in range(len(levels))]
    events = summed(values.astype(np.intp), weight * found.event)
    if name in references:
        base = find_label(f'"{name}" level', references[name], levels)
    else:
        # Against a level with no events, every other would have an infinite ratio.
        control = named_control(levels)
        base = min(
            range(len(levels)),
            key=lambda code: (not events[code], privacy.tiny(sizes[code]), levels[code] != control),
        )
    others = (code for code in range(len(levels)) if code != base)
    return [
        (Term(name, levels[code], levels[base], min(sizes[code], sizes[base]), events[code]), rows)
        for code, rows in zip(others, covariate.terms(reference=base), strict=True)
    ]


def _outlier_lines(terms: list[Term], x: list[Any]) -> Audit:
    """A line for the numbers of which one row has more spread than all the rest together."""
    swayed = []
    for term, values in zip(terms, x, strict=True):
        if term.level is None and not term.pair and len(values) > _FEW_ROWS:
            squares = (values - values.mean()) ** 2
            if squares.max() > squares.sum() / 2:
                swayed.append(term.feature)
    detail = (
        f"One row lies far from the rest in {quoted(swayed)}, and can decide its ratio. Check that "
        "value, or take the column's logarithm."
    )
    line = AuditLine("features with an outlier", len(swayed), detail, notable=True, kind="model")
    return (line,) if swayed else ()


def _size(rows: Bools, weight: Floats, subject: Ints | None) -> float:
    """How many subjects some rows are of."""
    if subject is None:
        return float(weight @ rows)
    each = np.zeros(subject.max() + 1)
    each[subject[rows]] = weight[rows]
    return float(each.sum())


def _recurring(subject: Ints, found: Durations) -> int:
    """How many subjects have several events."""
    return int((np.bincount(subject[found.event & (subject >= 0)]) > 1).sum())


def _cluster_lines(
    table: Table, columns: Mapping[str, Any], found: Durations, clusters: Ints | None
) -> Audit:
    if clusters is None:
        name = None if columns["entry"] is None else meaning.id_column(table)
        if columns["id"] is not None or name is None:
            return ()
        subject = table.values(name).factorize()[0][found.rows]
        if not (count := _recurring(subject, found)):
            return ()
        detail = (
            f'"{name}" repeats among the events, which are taken as independent. If it is the '
            f"subject, the intervals are too narrow: give {keyword('id', name)}."
        )
        return (AuditLine("ids with several events", count, detail, notable=True),)
    name = columns["id"] if columns["cluster"] is None else columns["cluster"]
    count = int(np.count_nonzero(np.bincount(clusters)))
    if count < 2:
        raise DataError(
            f'Column "{name}" has one value, and robust intervals rest on many. Name the column '
            "that tells subjects or clusters apart."
        )
    detail = f'The intervals are robust: rows with the same "{name}" are not taken as independent.'
    few = count < _ENOUGH_CLUSTERS
    if few:
        detail += f" With under {_ENOUGH_CLUSTERS} clusters, such intervals tend to be too narrow."
    return (AuditLine("clusters", count, detail, notable=few),)


def _require_events(events: int, terms: int) -> None:
    if events <= terms:
        fix = "Use fewer features, or merge levels." if events > 1 else "Check the event column."
        raise DataError(
            f"There are too few events: {events:,}, for {terms:,} hazard ratio"
            f"{'s' if terms > 1 else ''}. Each one needs about {cox_text.EVENTS_PER_TERM}. {fix}",
            {"features": ()},
        )
