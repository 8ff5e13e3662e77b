"""The customers, rows, trials and contract terms that a forecast reads from a panel."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from valuekm.core.arrays import Bools, Ints
from valuekm.core.errors import DataError
from valuekm.core.keywords import keyword
from valuekm.core.periods import NEVER, Period
from valuekm.core.rows import Contracts, Rows
from valuekm.data.customers.cells import Cells, concatenate_ids
from valuekm.data.customers.clock import Clock
from valuekm.data.customers.store import attribute_groups
from valuekm.estimators.forecast.renewals import TERM_MONTHS
from valuekm.estimators.forecast.trials import Trials, find_running_trials
from valuekm.results.panel import Panel

#: A term's renewal has been seen once so many customers have finished a term of its length.
_MIN_FINISHED_TERMS = 10
#: A term may differ by this many days from a whole number of months.
_TERM_TOLERANCE_DAYS = 6
#: A forecast is refused if more than this share of it lies beyond renewals never seen.
_MAX_UNSEEN_SHARE = 0.05


class ForecastInputs(NamedTuple):
    """The customers who have paid, followed by those on trial."""

    #: The orders, or the paid segments, of those who have paid.
    rows: Rows
    ids: pa.Array
    #: Each customer's index among `labels`, all of which have customers.
    group: Ints
    labels: list[Any]
    trials: Trials | None
    #: For each who has paid: the end of a running term whose renewal has not been seen, or NEVER.
    unseen_term_end: Ints
    term_days: Ints
    #: The customers of the panel who have neither paid nor a running trial.
    never_paid_count: int


def read_forecast_inputs(panel: Panel, by: Sequence[Any], as_of: int) -> ForecastInputs:
    cells, grouping = panel.store.cells("forecast"), panel.grouping(by)
    rows, labels = cells.rows, list(grouping.labels)
    if panel.recurring and not (is_paid := rows.value > 0).all():
        rows = rows.take(is_paid)
    has_paid = rows.added(rows.value > 0) > 0
    rows = rows if has_paid.all() else rows.only(has_paid)
    ids, codes = [cells.ids.filter(has_paid)], [grouping.codes(cells)[has_paid]]
    never_paid_count, trial_tables = int((~has_paid).sum()), []
    unseen_terms = np.full(rows.customers, NEVER), np.zeros(rows.customers, int)
    if cells.contracts.shape[1]:
        contracts = Contracts(*cells.contracts[has_paid].T)
        unseen_terms = _find_unseen_terms(contracts), contracts.term_days
        # Under an origin the panel holds those who never paid; otherwise they are beside it.
        sources = [each for each in (cells, cells.unpaid) if each is not None]
        trial_tables = [
            _list_trials(each, list(map(panel.attribute, by)), labels) for each in sources
        ]
        has_finished = any(
            (np.minimum(table[1], table[2]) <= as_of).any() for table in trial_tables
        )
        for source, table in zip(sources, trial_tables, strict=True) if has_finished else ():
            is_running = find_running_trials(table[0], table[1], table[2], as_of)
            ids.append(source.ids.filter(source.contracts[:, 0] != NEVER).filter(is_running))
            codes.append(table[3, is_running])
            never_paid_count -= int(is_running.sum()) * (source is cells)
    present, group = np.unique(np.concatenate(codes), return_inverse=True)
    trials = None
    if trial_tables:
        # A label that only trial rows carry would have the failures and none of the conversions.
        paying_group = np.full(len(labels), -1)
        paying_group[codes[0]] = group[: rows.customers]
        start, end, first_paid, code = np.hstack(trial_tables)
        trials = Trials(start, end, first_paid, paying_group[code])
    return ForecastInputs(
        *(rows, concatenate_ids(ids), group, [labels[index] for index in present]),
        *(trials, *unseen_terms, never_paid_count),
    )


def _list_trials(cells: Cells, by: list[Any], labels: list[Any]) -> Ints:
    """Return rows of starts, ends, first paid days and indices among `labels`, for each trial."""
    contracts = Contracts(*cells.contracts.T)
    has_trial = contracts.trial_start != NEVER
    days = np.array([contracts.trial_start, contracts.trial_end, cells.first_paid])[:, has_trial]
    return np.vstack([days, _assign_groups(cells, has_trial, by, labels)])


def _assign_groups(cells: Cells, mask: Bools, by: list[Any], labels: list[Any]) -> Ints:
    """Return some customers' indices among `labels`, to which any new label is appended."""
    if not by or not mask.any():
        return np.zeros(mask.sum(), np.intp)
    codes, trial_labels = attribute_groups(cells.columns(by)[mask])
    labels += [label for label in trial_labels if label not in labels]
    return np.array([labels.index(label) for label in trial_labels]).take(codes)


def _find_unseen_terms(contracts: Contracts) -> Ints:
    term_end = np.full(len(contracts.term_end), NEVER)
    for days in np.multiply(TERM_MONTHS, Period("month").days):
        finished = (contracts.longest_finished_days >= days - _TERM_TOLERANCE_DAYS).sum()
        if finished < _MIN_FINISHED_TERMS:
            has_term = np.abs(contracts.term_days - days) <= _TERM_TOLERANCE_DAYS
            term_end[has_term] = contracts.term_end[has_term]
    return term_end


def check_renewals_seen(inputs: ForecastInputs, clock: Clock, horizon: int) -> None:
    """Refuse a forecast that rests on the renewal of terms which have never yet come to an end."""
    rows, term_end = inputs.rows, inputs.unseen_term_end
    if rows.end is None or (term_end == NEVER).all():
        return
    rate = rows.added(rows.value * (rows.end > clock.as_of))
    days = clock.period.boundary(clock.as_of + 1, np.arange(1, horizon + 1)) - 1
    ending = np.bincount(days.searchsorted(term_end), rate, horizon + 1)[:horizon]
    shares = ending.cumsum().cumsum() / np.arange(1, horizon + 1) / rate.sum()
    if shares[-1] <= _MAX_UNSEEN_SHARE:
        return
    supported = int((shares <= _MAX_UNSEEN_SHARE).sum())
    shorter = f", or forecast no further than {keyword('horizon', supported)}" if supported else ""
    raise DataError(
        f"{shares[-1]:.0%} of this forecast lies beyond the end of contracts whose term is longer "
        "than any that has yet come up for renewal, so the log cannot tell how many renew. Give "
        f"the share that you expect, as in {keyword('renewal_rate', 0.7)}{shorter}.",
        {"renewal_rate": [0.7]} | ({"horizon": [supported]} if supported else {}),
    )
