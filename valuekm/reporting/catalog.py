"""Templates and parameter files: ours by name, and users' own by path."""

import ast
import json
import os
import re
from collections.abc import Mapping
from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path
from typing import Any

import yaml

from valuekm.core.errors import DataError, unknown
from valuekm.core.options import FILE, OPTIONS, Option, Options, is_url, number, truth
from valuekm.frontend.analysis import Analysis
from valuekm.frontend.declared import ANALYSES
from valuekm.reporting.formats import FORMAT, TEMPLATE_FORMAT, handed_over, migrated
from valuekm.reporting.scaffold import scaffold

#: The key of valuekm's part of a notebook's metadata, and of an output's.
KEY = "valuekm"
EXAMPLES = ("mouse", "ecommerce", "ecommerce-experiment", "colon")

_VARIABLE = re.compile(r"\$\{(\w+)\}|\$([A-Z_][A-Z\d_]*)")
_NULL = ("", "~", "null", "Null", "NULL")


@dataclass(frozen=True)
class Template:
    """A notebook, and what its cell tagged `parameters` declares."""

    #: What `vk.report` calls it, with no folder.
    name: str
    path: Path
    text: str
    #: Each parameter's default; None where that is not a literal.
    defaults: Mapping[str, Any]
    format: int
    #: The names that are options if it declares them.
    declarable: frozenset[str]
    #: The analysis whose page it shows, if its metadata says.
    analysis: Analysis | None

    def options(self, values: Mapping[str, Any]) -> Options:
        """The options among some values."""
        return Options({name: value for name, value in values.items() if self._is_option(name)})

    @property
    def reads_itself(self) -> frozenset[str]:
        """The options for reading that it declares and does not hand over: it applies them."""
        return migrated(self.format).intersection(FILE, self.defaults)

    def _is_option(self, name: str) -> bool:
        return name in OPTIONS and (name not in self.defaults or name in self.declarable)

    def parse(self, name: str, written: Any) -> Any:
        """Read a parameter's text: as the option of that name, or as its default's type."""
        if self._is_option(name):
            return OPTIONS[name].parse(name, written)
        default = self.defaults[name]
        if isinstance(default, list | tuple):
            return Option("", _reader(next(iter(default), "")), list).parse(name, written)
        if default is None or isinstance(default, dict):
            return written
        return Option("", _reader(default)).parse(name, written)


def shipped(name: str) -> Path:
    """One of the files that are installed with valuekm."""
    return Path(str(files("valuekm_templates") / name))


def templates() -> dict[str, Analysis]:
    """The analyses, by the names of their templates."""
    return {analysis.template: analysis for analysis in ANALYSES.values()}


def load_template(name: str | Path) -> Template:
    """One of our templates, or the notebook at a path."""
    if is_url(name):
        raise DataError("A URL stands where the template should. Name the template first.")
    own = Path(name).suffix == ".ipynb"
    if not own and name not in (*templates(), "colon"):
        advice = "Your own template is a file that ends in .ipynb."
        raise DataError(f"{unknown('template', name, (*templates(), *EXAMPLES))} {advice}")
    path = Path(name).expanduser() if own else shipped(f"{name}.ipynb")
    text = _text(path) if own or path.exists() else scaffold(templates()[str(name)], KEY)
    try:
        notebook = json.loads(text)
        about = notebook["metadata"].get(KEY, {})
        version, analysis = (
            _format(about, TEMPLATE_FORMAT, path),
            ANALYSES.get(about.get("analysis")),
        )
        cells = [c for c in notebook["cells"] if "parameters" in c["metadata"].get("tags", ())]
        statements = ast.parse("".join(cells[0]["source"])).body if cells else []
        code = ["".join(c["source"]) for c in notebook["cells"] if c["cell_type"] == "code"]
    except (json.JSONDecodeError, KeyError, TypeError, AttributeError):
        raise DataError(f'"{path}" is not a notebook. Start from `valuekm template`.') from None
    except SyntaxError as error:
        raise DataError(
            f'Line {error.lineno} of the parameters cell in "{path}" is not plain Python. '
            "Keep that cell to lines such as by = None."
        ) from None
    name, declarable = path.name if own else str(name), migrated(version) | set(handed_over(code))
    return Template(name, path, text, _defaults(statements), version, declarable, analysis)


def read_parameters(path: Path) -> dict[str, Any]:
    """A YAML file's entries, with every value as the text that was written.

    YAML's own typing would turn 007 into 7 and NO into false. Paths are made relative to the file.
    """
    try:
        root = yaml.compose(_text(path), yaml.BaseLoader)
    except yaml.YAMLError as error:
        # Its own message would quote the line, which may hold a password.
        mark, problem = getattr(error, "problem_mark", None), getattr(error, "problem", None)
        where = f" at line {mark.line + 1}, column {mark.column + 1}" if mark else ""
        raise DataError(
            f'"{path}" is not YAML{where}: {problem or "it has a control character"}.'
        ) from None
    written = {} if root is None else _written(root, path)
    if not isinstance(written, dict):
        raise DataError(f'"{path}" must have a line per option, such as by: country.')
    entries = {name.replace("-", "_"): value for name, value in written.items()}
    _format(entries, FORMAT, path)
    entries.pop("format", None)
    for name, value in entries.items():
        if name in ("template", "data", "dataset") and not isinstance(value, str | None):
            raise DataError(f'"{name}" in "{path}" takes one value, and was given several.')
        if name == "data" and value and (variable := _VARIABLE.fullmatch(value)):
            value = entries[name] = _from_environment(variable[1] or variable[2], path)
        if isinstance(value, str) and not is_url(value) and _is_path(name, value):
            entries[name] = str(path.parent / Path(value).expanduser())
    return entries


def _from_environment(name: str, path: Path) -> str:
    if not os.environ.get(name):
        raise DataError(f'"{path}" takes its data from the environment variable {name}. Set it.')
    return os.environ[name]


def _is_path(name: str, value: str) -> bool:
    if name in OPTIONS:
        kind = OPTIONS[name].kind
        return kind in ("file", "companion") and isinstance(OPTIONS[name].parse(name, value), str)
    return name == "data" or (name == "template" and value.endswith(".ipynb"))


def _written(node: yaml.Node, path: Path) -> Any:
    if isinstance(node, yaml.ScalarNode):
        return None if not node.style and node.value in _NULL else node.value
    if isinstance(node, yaml.SequenceNode):
        return [_written(item, path) for item in node.value]
    entries = {}
    for key, value in node.value:
        if str(key.value) in entries:
            raise DataError(f'"{path}" gives "{key.value}" twice. Keep one of the two lines.')
        entries[str(key.value)] = _written(value, path)
    return entries


def _text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise DataError(f'Cannot read "{path}": {error.strerror}. Check the path.') from None
    except UnicodeDecodeError:
        raise DataError(f'"{path}" is not UTF-8 text. Save it as UTF-8.') from None


def _format(entries: Mapping[str, Any], latest: int, path: Path) -> int:
    declared = str(entries.get("format", 1))
    if declared not in map(str, range(1, latest + 1)):
        raise DataError(
            f'"{path}" is in format {declared}, and this valuekm reads up to format {latest}. '
            "Upgrade valuekm."
        )
    return int(declared)


def _defaults(statements: list[ast.stmt]) -> dict[str, Any]:
    defaults = {}
    for statement in statements:
        match statement:
            case (
                ast.Assign(targets=[ast.Name(name)], value=value)
                | ast.AnnAssign(target=ast.Name(name), value=ast.expr() as value)
            ):
                try:
                    defaults[name] = ast.literal_eval(value)
                except ValueError:
                    defaults[name] = None
    return defaults


def _reader(default: object) -> Any:
    if isinstance(default, bool):
        return truth
    return number if isinstance(default, int | float) else str
