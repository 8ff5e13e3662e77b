"""What was asked for: a template, data and parameters, merged from their sources and checked."""

import os
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from numbers import Real
from pathlib import Path
from typing import Any

import valuekm as vk
from valuekm.core.errors import DataError
from valuekm.core.keywords import as_flags, in_flags, keyword
from valuekm.core.options import DELIVERY, FILE, LOG, OPTIONS, Options, Typed, check_names
from valuekm.frontend import sources
from valuekm.frontend.analysis import leaving_out
from valuekm.frontend.calls import Call
from valuekm.reporting.catalog import EXAMPLES, Template, load_template, read_parameters, shipped

#: What every template takes, whether or not it declares them.
_UNIVERSAL = (*DELIVERY, *FILE, "title", "note")


@dataclass(frozen=True, eq=False)
class Request:
    """One call of `vk.report`. The kernel is handed this very object."""

    #: The stem of the default file name.
    name: str
    template: Template
    data: Any
    #: The function in `vk.datasets` that gives the data, for an example.
    dataset: str | None
    #: Every parameter that was given, valuekm's options and the template's own.
    values: Mapping[str, Any]
    #: The files that must not be written over.
    inputs: tuple[Path, ...]
    #: Whether the caller typed flags, so that messages should name them.
    flags: bool

    @property
    def options(self) -> Options:
        return self.template.options(self.values)

    @property
    def reading(self) -> list[Call]:
        """The calls that read the files."""
        if sources.on_cluster(self.data):
            return []
        return sources.reading(self.options.without(self.template.reads_itself))

    @property
    def title(self) -> str:
        """The title that was given, or the template's."""
        return str(self.values.get("title", self.template.defaults.get("title") or ""))


def resolve(source: str | os.PathLike[str], data: Any, keywords: Mapping[str, Any]) -> Request:
    """Keywords override `params`, which overrides an example or YAML file named as `source`."""
    source = os.fspath(source)
    files = [Path(path).expanduser() for path in [keywords.get("params")] if path is not None]
    written: dict[str, Any] = {}
    named_file = source in EXAMPLES or Path(source).suffix in (".yaml", ".yml")
    if named_file:
        files.insert(0, shipped(f"{source}.yaml") if source in EXAMPLES else Path(source))
    for path in files:
        written |= read_parameters(path)
    named, dataset, stored = (written.pop(key, None) for key in ("template", "dataset", "data"))
    if named_file and named is None:
        raise DataError(f'"{source}" names no template. Add a line such as template: retention.')
    template = load_template(named if named_file else source)
    if "params" in written:
        raise DataError("One parameter file cannot name another. Copy the lines across.")

    with as_flags(False):  # these are keys in a file
        _check_names(written, template)
        values = {
            name: template.parse(name, text)
            for name, text in written.items()
            if text is not None and keywords.get(name) is None
        }
    _check_names(keywords, template)
    for name, value in keywords.items():
        if value is not None:
            # In Python, text is one column's name even if it holds a comma.
            listing = name in OPTIONS and OPTIONS[name].gather and not isinstance(value, Typed)
            typed = isinstance(value, str) and not listing
            values[name] = template.parse(name, str(value)) if typed else value
    timeout = values.get("timeout")
    if timeout is not None and not (isinstance(timeout, Real) and float(timeout) > 0):
        raise DataError(f"{keyword('timeout')} is {timeout!r}. Give a number of seconds above 0.")

    data = stored if data is None else data
    if data is not None and (source in EXAMPLES or dataset):
        raise DataError(
            f'"{source}" is an example with its own data. For yours, name a template, such as '
            f'"{"uplift" if template.name == "colon" else template.name}".'
        )
    needs_data = "data" in template.defaults and template.defaults["data"] is None
    if data is None and dataset is None and needs_data:
        raise DataError(f'The template "{template.name}" needs data. Give a file or a table.')
    everything = {**template.defaults, **values}
    outputs = template.options(everything).given(DELIVERY)
    given = [data, *(v for name, v in everything.items() if name not in outputs)]
    paths = [Path(os.path.expanduser(v)) for v in given if isinstance(v, str | os.PathLike)]  # noqa: PTH111
    inputs = (template.path, *files, *paths)
    if _package(data) == "pyspark":
        data, values = _netted(data, template, values)
    values = {name: _portable(value) for name, value in values.items()}
    return Request(
        Path(source).stem, template, _portable(data), dataset, values, inputs, in_flags()
    )


def accepted(template: Template) -> list[str]:
    """The names that can be given to a template. Options that are newer than it reach it too."""
    reached = (
        template.analysis.options
        if template.analysis
        else LOG
        if "customer" in template.defaults
        else ()
    )
    names = [*template.defaults, *_UNIVERSAL, *(n for n in reached if n not in template.declarable)]
    return [name for name in dict.fromkeys(names) if name != "data"]


def _check_names(names: Collection[str], template: Template) -> None:
    if set(names) <= {*template.defaults, *_UNIVERSAL} - {"data"}:
        return  # which spares importing the analysis
    taker, takes = f'the template "{template.name}"', accepted(template)
    if "arm" in names and "by" in takes:
        check_names(["arm"], takes, taker, f"Name the column of groups with {keyword('by')}.")
    if template.name.endswith(".ipynb"):
        check_names(names, takes, taker, 'Leave it out, or add it to the cell tagged "parameters".')
    check_names(names, takes, taker, leaving_out(names, takes))


def _netted(log: Any, template: Template, values: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
    """A Spark log and the parameters, for a kernel that has no session: Spark makes the panel."""
    from valuekm.results.panel import NettedLog

    options = template.options({**template.defaults, **values})
    if options.customer is None:  # a row per subject, which is refused
        return log, values
    panel = sources.panel_of(log, options).collect()
    if _package(options.roster) == "pyspark":  # to tell which columns the log gave, names will do
        values = values | {"roster": {name: [None] for name in options.roster.columns}}
    return NettedLog(panel), values


def _portable(value: Any) -> Any:
    """A query or a stream lives in this process, so its rows have to go in its place."""
    package = _package(value)
    if package == "valuekm" and isinstance(value, vk.Panel):
        return value.collect()
    if package == "pyspark":
        return vk.read(value)  # which refuses, and says how to collect it
    if package not in ("pandas", "polars") and hasattr(value, "__arrow_c_stream__"):
        import pyarrow as pa

        return pa.table(value)
    return value


def _package(value: Any) -> str:
    """Where a value's type is from, without importing anything to compare it with."""
    return type(value).__module__.partition(".")[0]
