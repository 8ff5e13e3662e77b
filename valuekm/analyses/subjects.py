"""The steps from a call's options to its subjects, for analyses of a time to an event."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from valuekm.core.arrays import Ints
from valuekm.core.audit import Audit, AuditLine
from valuekm.core.errors import DataError, find_label, quoted
from valuekm.core.groups import MISSING
from valuekm.core.keywords import keyword
from valuekm.core.periods import Period
from valuekm.data.reader.dates import parse_day
from valuekm.data.reader.tables import Table, open_table
from valuekm.data.subjects.durations import Durations, read_durations, read_spans
from valuekm.data.subjects.loose import SEVERAL, gather
from valuekm.estimators.records import without_noise


def require_one_form(options: Mapping[str, object]) -> None:
    """Refuse options that mix times with dates, or give neither."""
    given = {option for option, value in options.items() if value is not None}
    forms = f"{keyword('time')} and {keyword('event')}, or {keyword('start')} and {keyword('end')}"
    if "time" in given:
        for option in ("start", "end", "as_of", "period"):
            if option in given:
                raise DataError(
                    f"{keyword(option)} is for dates, and does not go with {keyword('time')}, "
                    f"whose unit is named by {keyword('unit')}. Give either {forms}."
                )
    elif not given >= {"start", "end"}:
        raise DataError(f"Say how long each subject lasted: give {forms}.")
    elif "unit" in given:
        raise DataError(
            f"{keyword('unit')} describes {keyword('time')}. "
            f"To count dates in months, give {keyword('period', 'month')}."
        )
    for option in ("event_value", "competing"):
        if option in given and "event" not in given:
            raise DataError(
                f"{keyword(option)} needs {keyword('event')}. "
                "Give the column that holds that value."
            )


def opened(data: object, columns: Mapping[str, Any]) -> tuple[Table, dict[str, Any]]:
    """The table, and each option's column name; those in `SEVERAL` have lists of names."""
    if data is None:
        data, columns = gather(columns)
    names, needed = dict(columns), []
    for option, given in columns.items():
        named = [] if given is None else [given]
        if option in SEVERAL:
            named = names[option] = (
                list(given) if isinstance(given, list | tuple | pd.Index) else named
            )
        if not all(isinstance(name, Hashable) for name in named):
            raise DataError(
                f"With a table, {keyword(option)} is the name of a column. "
                "Add the values to the table, or give only arrays and no table."
            )
        needed += named
    return open_table(data, needed), names


def require_apart(
    table: Table, columns: Mapping[str, Any], option: str, others: Sequence[str]
) -> None:
    """Refuse a column that an option lists, if one of some others names it too."""
    own = list(map(table.find, columns[option]))
    for other in others:
        named = columns[other] if other in SEVERAL else [columns[other]]
        if both := [table.find(n) for n in named if n is not None and table.find(n) in own]:
            raise DataError(
                f"{quoted(both)} is in {keyword(option)}, and is {keyword(other)} too. "
                f"Remove it from {keyword(option)}.",
                {option: [[name for name in own if name not in both]]},
            )


def read_subjects(table: Table, options: Mapping[str, Any]) -> Durations:
    """Read times or dates, by the columns that `opened` names and the other options."""
    shared = ("event", "event_value", "competing", "id", "entry", "weights")
    common = {option: options.get(option) for option in shared}
    if options.get("time") is not None:
        found = read_durations(table, time=options["time"], unit=options.get("unit"), **common)
    else:
        as_of, period = options.get("as_of"), options.get("period")
        found = read_spans(
            table,
            start=options["start"],
            end=options["end"],
            as_of=None if as_of is None else parse_day("as_of", as_of),
            period=Period.parse("day" if period is None else period),
            **common,
        )
    return _ever_at_risk(found, table, common["entry"])


def _ever_at_risk(found: Durations, table: Table, entry: Hashable) -> Durations:
    if found.entry is None:
        return found
    entries, times = without_noise(np.stack([found.entry, found.time]))
    if (entries > times).any():
        raise table.refuse(
            entry,
            found.positions[entries > times],
            "has entries after the end of follow-up",
            "Put entry and exit on the same clock, counted from the same origin.",
        )
    return replace(found, entry=entries, time=times).without(
        entries == times, "rows never at risk", "they leave at the moment they enter"
    )


def read_strata(
    table: Table, strata: Sequence[Hashable], found: Durations, detail: str
) -> tuple[Ints | None, Audit]:
    """Each used row's stratum, and audit lines whose `detail` says what the strata do."""
    if not strata:
        return None, ()
    codes, labels = table.groups(strata)
    codes = codes[found.rows]
    line = AuditLine("strata", int(np.count_nonzero(np.bincount(codes))), detail)
    return codes, (line, *unlabelled_lines(codes, labels, "stratum"))


def unlabelled_lines(codes: Ints, labels: Sequence[Any], kind: str) -> Audit:
    count = int(np.count_nonzero(codes == len(labels) - 1)) if labels[-1] == MISSING else 0
    detail = f'They form the {kind} "{MISSING}".'
    return (AuditLine(f"rows with no {kind}", count, detail),) if count else ()


def renamed(labels: tuple[Any, ...], names: Mapping[Any, str] | None) -> tuple[Any, ...]:
    """The labels, with the new names of some."""
    if not names:
        return labels
    if not isinstance(names, Mapping):
        example = keyword("names", {"0": "Placebo", "1": "Drug"})
        raise DataError(f"{keyword('names')} gives groups their new names, as in {example}.")
    new = {find_label("group", old, labels): name for old, name in names.items()}
    named = tuple(new.get(place, label) for place, label in enumerate(labels))
    if len(set(map(str, named))) < len(named):
        raise DataError(
            f"{keyword('names')} would give two groups one name. To merge groups, recode the "
            f"column, in the table or with {keyword('query')}."
        )
    return named
