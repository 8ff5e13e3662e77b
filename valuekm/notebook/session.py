"""From the controls' values to results, keeping whatever was learnt on the way to an error."""

from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import pandas as pd
import pyarrow as pa

from valuekm.core.errors import DataError, find_label
from valuekm.core.groups import named_control
from valuekm.core.options import FILE, OPTIONS, Options, Typed, listed
from valuekm.frontend import sources
from valuekm.frontend.analysis import Analysis, closest
from valuekm.frontend.calls import Call, Script, Variable
from valuekm.frontend.sources import LOGS, SUBJECTS, TABLES
from valuekm.notebook import choosing, guess
from valuekm.notebook.columns import Columns
from valuekm.notebook.script import NewCustomers, RowFilter, writable
from valuekm.results.panel import Panel


class Unanswered(Exception):
    """Nothing is wrong, but more must be chosen. Its arguments name the controls."""


@dataclass
class Attempt:
    """How far one set of choices got."""

    choices: dict[str, Any]
    guessed: list[str] = field(default_factory=list)
    table: Columns | None = None
    roster: Columns | None = None
    #: Before any filter.
    panel: Panel | None = None
    #: What the analysis was given, a roster having been read.
    options: Options = field(default_factory=Options)
    script: Script = field(default_factory=lambda: Script(None))
    #: The variable that the analysis reads: the table or the panel, after any filter.
    subject: str = "data"
    result: Any = None

    @property
    def variables(self) -> dict[str, Any]:
        return self.script.variables

    @property
    def analysis(self) -> Analysis:
        return choosing.analysis_of(self.choices)

    @property
    def is_log(self) -> bool:
        return self.choices.get("shape") not in TABLES

    @property
    def filtered(self) -> bool:
        """Whether only some values of a column are kept."""
        return self.subject in ("rows", "chosen")

    @property
    def attributes(self) -> list[Hashable]:
        """The columns that could tell subjects or customers apart, without those with a role."""
        if self.table is None:
            return list(self.panel.attributes) if self.panel else []
        roles = {*choosing.SHAPES[self.choices["shape"]].columns, "id", "origin"}
        used = [
            self.choices.get(role) for role in choosing.applicable(self.choices) if role in roles
        ]
        names = [*self.table.names, *(self.roster.names if self.roster else ())]
        if self.is_log:
            names.append("cohort")
        return [name for name in dict.fromkeys(names) if name not in used]

    @property
    def groupings(self) -> list[Hashable]:
        """Those of the attributes that have few values."""
        tables = [table for table in (self.table, self.roster) if table]
        few = ["cohort", *(name for table in tables for name in table.few)]
        return [name for name in self.attributes if name in few or self.table is None]

    def carried(self, question: str) -> dict[str, Any]:
        """What another question must be told, to be asked of the same study in the same way."""
        kept = Options(self.choices).given(["origin", "arm", "control", "horizon"])
        if isinstance(kept.horizon, str):  # not every analysis knows "median"
            kept["horizon"] = getattr(self.result, "horizon", None)
        if choosing.has_arms({"question": question}):
            return Options(arm=next(iter(guess.named("arm", self.groupings)), None)) | kept
        if (
            self.result is not None
            and choosing.has_arms(self.choices)
            and not self.choices.get("by")
        ):
            kept["by"] = kept.arm
        return kept

    def labels(self, column: Hashable) -> list[Any]:
        """The values of an attribute, as far as they are known."""
        try:
            for table in (self.roster, self.table):
                if table and column in table.table:
                    return table.values(column)
            return list(self.panel.grouping([column]).labels) if self.panel else []
        except DataError:  # the analysis will meet it too, and report it
            return []

    @property
    def filter_values(self) -> list[Any]:
        """What the filter can choose among."""
        where = self.choices.get("where")
        if self.is_log:
            known = self.panel is not None and where in self.panel.attributes
            return list(self.panel.grouping([where]).labels) if self.panel and known else []
        if self.table is None or where not in self.table.names:
            return []
        return self.table.cells(where).values


class Session:
    """One table or panel under changing choices. A call whose inputs stand is not made again."""

    def __init__(self, data: Any, analyses: Sequence[Analysis]) -> None:
        if isinstance(data, pa.RecordBatchReader):  # it can be read only once
            data = data.read_all()
        # A column that the user sets or drops later must not reach some results and miss others.
        self._data = data.copy(deep=False) if isinstance(data, pd.DataFrame) else data
        #: Those among which the first question is found.
        self._analyses = analyses
        self._memory: dict[str, Any] = {}
        self._columns: dict[str, Columns] = {}

    def carry_out(self, attempt: Attempt) -> None:
        """Fill an attempt in, up to its result or to the first error or open question."""
        choices = attempt.choices
        self._parse(choices, FILE)
        self._read(attempt)
        self._ask(attempt)
        self._guess(attempt)
        if missing := choosing.unanswered(choices):
            raise Unanswered(*missing)
        for name, value in attempt.analysis.suggested(Options(choices)).items():
            choices.setdefault(name, value)
        names = [name for name in choosing.applicable(choices) if name not in FILE]
        self._parse(choices, names)
        attempt.options = Options(choices).given(names)
        if attempt.roster is not None:
            attempt.options["roster"] = attempt.roster.frame
        attempt.result = attempt.script.run(*self._filter(attempt))
        # Defaults that depend on the data are written out, so that the controls can show them.
        if settled := {name: writable(v) for name, v in attempt.result.settled.items()}:
            choices.update(settled)
            attempt.options.update(settled)
            last = attempt.script.calls.pop()
            attempt.result = attempt.script.run(
                replace(last, keywords={**last.keywords, **settled})
            )

    @staticmethod
    def _parse(choices: dict[str, Any], names: Iterable[str]) -> None:
        for name in names:
            if isinstance(choices.get(name), Typed):
                choices[name] = OPTIONS[name].parse(name, str(choices[name]))

    def _read(self, attempt: Attempt) -> None:
        attempt.script = Script(self._data, self._memory)
        if isinstance(self._data, Panel):
            attempt.panel = self._data
            return
        how = {n: attempt.choices[n] for n in FILE if attempt.choices.get(n) is not None}
        if how or not isinstance(self._data, pd.DataFrame):
            self._narrow(attempt, Call("table", "vk.read", (Variable("data"),), how))
        attempt.table = self._profiled("table", attempt.variables[attempt.subject])
        if "shape" not in attempt.choices:
            possible = [s for s in choosing.SHAPES if any(s in a.takes for a in self._analyses)]
            attempt.choices["shape"] = guess.guess_shape(attempt.table, attempt.choices, possible)
            attempt.guessed.append("shape")
        roster = attempt.choices.get("roster")
        if roster is not None and attempt.is_log:
            how = Options(how).without(sources.NOT_FOR_ROSTER)
            if how or not isinstance(roster, pd.DataFrame):
                attempt.script.run(Call("roster_table", "vk.read", (roster,), how))
                roster = attempt.variables["roster_table"]
            attempt.roster = self._profiled("roster", roster)

    def _ask(self, attempt: Attempt) -> None:
        """Choose the question that the shape allows and the options point to, unless one is."""
        choices = attempt.choices
        if "question" not in choices:
            possible = choosing.analyses_for(choices["shape"])
            preferred = [each for each in self._analyses if each in possible]
            choices["question"] = closest([*preferred, *possible], Options(choices)).name

    def _guess(self, attempt: Attempt) -> None:
        choices = attempt.choices

        def offer(name: str, found: Sequence[Any]) -> None:
            if found and name not in choices:
                choices[name] = found[0]
                attempt.guessed.append(name)

        if attempt.table is not None:
            for role, name in guess.guess_columns(attempt.table, choices["shape"], choices).items():
                offer(role, [name])
        if attempt.roster is not None and attempt.analysis.from_origin:
            offer("origin", guess.named("origin", attempt.roster.of("date")))
        if not choosing.has_arms(choices):
            return
        offer("arm", guess.named("arm", attempt.groupings))
        if choices.get("arm") is not None:
            offer("control", listed(named_control(attempt.labels(choices["arm"]))))
        if choices["shape"] in SUBJECTS and attempt.analysis.first_horizon:
            offer("horizon", [attempt.analysis.first_horizon])

    def _filter(self, attempt: Attempt) -> list[Call]:
        """Make the calls up to the filtered table or panel, and return those that remain."""
        where, among = attempt.choices.get("where"), listed(attempt.choices.get("among"))
        shape, table = attempt.choices["shape"], attempt.table
        if where is not None and table is not None and shape in TABLES:
            where = attempt.choices["where"] = table.table.find(where)
            if among:
                values, as_text = table.cells(where)
                among = [values[find_label(str(where), value, values)] for value in among]
                arguments = (Variable(attempt.subject), where, among)
                self._narrow(attempt, RowFilter("rows", "rows", arguments, as_text=as_text))
        in_roster = attempt.roster is not None and where in attempt.roster.table
        if where not in (None, "cohort") and shape in LOGS and not in_roster:
            attempt.options = Options(attempt.options, keep=[*listed(attempt.options.keep), where])

        plan = attempt.analysis.plan(attempt.variables[attempt.subject], attempt.options)
        if shape in LOGS:
            building = plan.pop(0).renamed({"data": attempt.subject})
            if "roster_table" in attempt.variables:
                keywords = {**building.keywords, "roster": Variable("roster_table")}
                building = replace(building, keywords=keywords)
            self._narrow(attempt, building)
            attempt.panel = attempt.variables["panel"]
        elif shape == "panel" and attempt.choices.get("only_new"):
            self._narrow(attempt, NewCustomers("new", "new", (Variable("data"),)))
        if where is not None and attempt.panel is not None:
            where = attempt.choices["where"] = attempt.panel.attribute(where)
            if among:
                labels = {where: list(map(writable, among))}
                self._narrow(attempt, Call("chosen", f"{attempt.subject}.select", (labels,)))
        return [call.renamed(dict.fromkeys(("data", "panel"), attempt.subject)) for call in plan]

    def _narrow(self, attempt: Attempt, call: Call) -> None:
        """Make a call whose result the analysis reads in place of what it would have."""
        attempt.script.run(call)
        attempt.subject = call.result

    def _profiled(self, role: str, frame: pd.DataFrame) -> Columns:
        if role not in self._columns or self._columns[role].frame is not frame:
            self._columns[role] = Columns(frame)
        return self._columns[role]
