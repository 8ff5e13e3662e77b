"""Tab completion on a magic's line: tables, flags, and what each flag can be given."""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from types import MappingProxyType
from typing import Any

import pandas as pd
import pyarrow as pa
from IPython.core.completer import CompletionContext, SimpleCompletion, context_matcher
from IPython.core.interactiveshell import InteractiveShell

from valuekm.core.errors import DataError
from valuekm.core.keywords import flag
from valuekm.core.options import SERVICE_PERIOD, Option, truth
from valuekm.data.reader.tables import open_table
from valuekm.notebook import words
from valuekm.notebook.choosing import PERIODS
from valuekm.notebook.columns import MOST_LABELS, distinct
from valuekm.notebook.names import Namespace, tables_in
from valuekm.reporting.catalog import EXAMPLES, templates
from valuekm.results.panel import Panel

_IDENTIFIER = "valuekm.magics"
_MAGIC = re.compile(r"\s*(?:[\w.]+\s*=\s*)?(%%?)(\w+)\s(.*)")
#: A file is read whole for its header, and Tab must not hang.
_MOST_BYTES = 50_000_000
#: Options that take a value of a column, and the options that may name that column.
_LABELS_OF = MappingProxyType(
    {
        "control": ("arm", "by"),
        "treated": ("arm",),
        "event_value": ("event",),
        "competing": ("event",),
    }
)


def register(shell: InteractiveShell, options: Mapping[str, Mapping[str, Option]]) -> None:
    """Complete the lines of some magics, each of which takes the named options."""
    completer: Any = shell.Completer

    @context_matcher(identifier=_IDENTIFIER, priority=100)  # type: ignore[untyped-decorator]
    def matcher(context: CompletionContext) -> Any:
        line = _MAGIC.fullmatch(context.text_until_cursor)
        if line is None or line[2] not in options:
            return {"completions": []}
        takes = options[line[2]]
        *before, current = words.WORD.findall(f"{line[3]}\0")
        after = words.WORD.findall(context.line_with_cursor[context.cursor_position :])
        current = current.removesuffix("\0")
        if current.startswith("--") and "=" in current:
            word, _, current = current.partition("=")
            before.append(word)
        plain, flags, name = _read([*before, "\0", *after], takes)
        fragment, place = current.rpartition(",")[2], plain.index("\0") if not name else None
        first = line[2] == "vkm_report"  # the place of the data
        data = plain[first:][:1]
        if line[1] == "%%":
            data = re.findall(r"\w+", context.full_text.strip().splitlines()[-1])[:1]
        if fragment.startswith("-"):
            offers = [flag(name) for name in takes if name not in flags]
        elif name:
            offers = _values(name, takes[name], flags, data, shell.user_ns)
        elif first and place == 0:
            offers = [*templates(), *EXAMPLES]
        else:
            panels = [n for n, v in shell.user_ns.items() if isinstance(v, Panel) and n[0] != "_"]
            offers = [*tables_in(shell.user_ns), *panels] if place == first else []
        begun = words.unquoted(fragment).casefold()
        found = [words.quoted_if_needed(o) for o in offers if o.casefold().startswith(begun)]
        is_path = takes[name].kind in ("file", "companion") if name else fragment[:1] != "-"
        if is_path and not found and (files := completer.file_matcher(context))["completions"]:
            return {**files, "suppress": True}
        return {
            # IPython offers Python's names unless there is some match, if only what is typed.
            "completions": [SimpleCompletion(text, type="param") for text in found or [fragment]],
            "matched_fragment": fragment,
            "suppress": True,
            "do_not_suppress": {"IPCompleter.file_matcher"} if is_path else set(),
            "ordered": True,
        }

    others = [
        m for m in completer.custom_matchers if getattr(m, "matcher_identifier", "") != _IDENTIFIER
    ]
    completer.custom_matchers[:] = [*others, matcher]


def _read(line: list[str], takes: Mapping[str, Option]) -> tuple[list[str], dict[str, str], str]:
    """A line's plain words, its flags' values, and the flag whose value is at the cursor, "\\0"."""
    plain, flags, name = [], {}, ""
    for word in map(words.unquoted, line):
        if word.startswith("--") or word == "-o":
            name, equals, value = word[2:].partition("=")
            flags[name := name.replace("-", "_") or "output"] = value
            name = "" if equals or name not in takes or takes[name].read is truth else name
        elif name:
            flags[name], name = word, ""
        else:
            plain.append(word)
    return plain, flags, next((name for name, value in flags.items() if value == "\0"), "")


def _values(
    name: str, option: Option, flags: Mapping[str, str], data: list[str], namespace: Namespace
) -> list[str]:
    """What may follow a flag."""
    roster = [flags["roster"]] if "roster" in flags else []
    found: list[Any] = list(option.choices)
    if name in ("period", "per", "unit", "time_unit"):
        found += PERIODS
    if name == "per":
        found.append(SERVICE_PERIOD)
    if name == "roster":
        found += [table for table in tables_in(namespace) if table not in data]
    if option.kind == "column" or name in ("origin", "per"):
        tables = roster if name == "origin" else [*data, *roster]
        found += [column for word in tables for column in _columns(word, namespace)]
    if name == "by" and "customer" in flags:
        found.append("cohort")
    if columns := [flags[other] for other in _LABELS_OF.get(name, ()) if other in flags]:
        found += [v for word in [*roster, *data] for v in _labels(word, columns[0], namespace)]
    return list(dict.fromkeys(map(str, found)))


def _labels(word: str, column: str, namespace: Namespace) -> Sequence[Any]:
    """A column's values, if its table is in memory or in a small file."""
    data = namespace.get(word, word)
    with suppress(DataError, OSError, RuntimeError, TypeError, ValueError):
        if isinstance(data, Panel):
            return data.grouping([column]).labels[:MOST_LABELS]
        in_memory = isinstance(data, pd.DataFrame | pa.Table | dict) or hasattr(data, "get_column")
        if in_memory or _is_small_file(data):
            return distinct(open_table(data).values(column))[:MOST_LABELS]
    return ()


def _is_small_file(data: Any) -> bool:
    return isinstance(data, str | Path) and Path(data).expanduser().stat().st_size <= _MOST_BYTES


def _columns(word: str, namespace: Namespace) -> Sequence[Any]:
    """The names in a table, which is not run or consumed if it is a query or a stream."""
    data = namespace.get(word, word)
    if isinstance(data, Panel):
        return data.attributes
    if isinstance(data, dict):
        return list(data)
    if word in tables_in(namespace):
        names = getattr(getattr(data, "schema", None), "names", None)
        return names if isinstance(names, list) else list(getattr(data, "columns", ()))
    with suppress(DataError, OSError, RuntimeError, ValueError):
        if _is_small_file(data):
            return open_table(data).names
    return ()
