"""The `valuekm` command: parse, call, and say what happened."""

import atexit
import gc
import sys
from collections.abc import Sequence
from functools import wraps
from pathlib import Path
from typing import Annotated, Any

from cyclopts import App, CycloptsError, Parameter

import valuekm as vk
from valuekm.core.errors import DataError, one_of
from valuekm.core.keywords import as_flags
from valuekm.core.options import OPTIONS, Option
from valuekm.frontend import arguments, scoring
from valuekm.frontend.declared import every_option
from valuekm.reporting.catalog import EXAMPLES, load_template, templates
from valuekm.reporting.errors import ReportError
from valuekm.reporting.launch import skip_slow_imports
from valuekm.reporting.request import accepted

_HELP = ("--help", "-h")
_Output = Parameter(alias="-o")


@as_flags()
def main(tokens: Sequence[str] | None = None) -> int:
    """Run a command, and return the exit code: 1 if a run failed, 2 if the input is at fault."""
    if tokens is None:
        skip_slow_imports()
        # Most of this process's life is imports, which make no garbage; nor need it tidy at exit.
        gc.set_threshold(200_000)
        atexit.register(gc.freeze)
    tokens = list(sys.argv[1:] if tokens is None else tokens)
    try:
        if tokens[:1] == ["report"] and not set(tokens) & set(_HELP):
            report(arguments.parse(tokens[1:]))
        elif tokens[:1] == ["train"] and not set(tokens) & set(_HELP):
            print(scoring.train(arguments.parse(tokens[1:])))
        else:
            function, bound, _ = _app(tokens).parse_args(
                tokens, exit_on_error=False, print_error=False
            )
            function(*bound.args, **bound.kwargs)
    except (DataError, CycloptsError, ReportError) as error:
        print(f"valuekm: {error}", file=sys.stderr)
        return 1 if isinstance(error, ReportError) else 2
    return 0


def report(given: arguments.Arguments) -> None:
    words, options = list(given.words), dict(given.flags)
    for place, name in enumerate(("template", "data")):  # these may be flags too, as in YAML
        if name in options:
            words.insert(place, str(options.pop(name)))
    if not 1 <= len(words) <= 2:
        raise DataError(
            "Give a template and then a data file, as in: valuekm report retention orders.csv. "
            "Several columns are separated by commas, with no space."
        )
    print(vk.report(*words, **options))


@wraps(scoring.score)
def score(*given: Any, output: Path | None = None, **options: Any) -> None:
    from valuekm.frontend.writing import csv_text

    scored = scoring.score(*given, output=output, **options)
    print(output or csv_text(scored).removesuffix("\n"))


def demo(*, output: Annotated[Path, _Output] = Path("valuekm-demo")) -> None:
    """Write every example report, and an index page.

    Args:
        output: The folder to write into.
    """
    from valuekm.reporting import jobs

    print(jobs.demo(output))


def template(name: str, /, *, output: Annotated[Path | None, _Output] = None) -> None:
    """Copy one of the template notebooks, to start your own from.

    Args:
        name: The template, such as retention.
        output: The notebook to write; by default NAME.ipynb.
    """
    from valuekm.reporting.outputs import write

    original = load_template(one_of("template", name, list(templates())))
    path = output or Path()
    if path.is_dir():
        path /= f"{name}.ipynb"
    if path.suffix != ".ipynb":
        raise DataError(f'A template is a notebook, and "{path}" does not end in .ipynb.')
    if path.exists():
        raise DataError(f'"{path}" exists, and may hold your work. Choose another name with -o.')
    write({path: original.text})
    print(path)


def _described(tokens: Sequence[str]) -> dict[str, Option]:
    """The options that `report --help` describes: a template's own, if one is named."""
    if not tokens or tokens[0] != "report":
        return {}
    if tokens[1] not in templates() and not tokens[1].endswith(".ipynb"):
        return OPTIONS  # without their defaults, which would mean importing every analysis
    takes = accepted(load_template(tokens[1]))
    return {name: option for name, option in every_option().items() if name in takes}


def _app(tokens: Sequence[str]) -> App:
    app = App(
        name="valuekm",
        help="Survival analysis for when no one dies: from a file to a report.",
        version=vk.__version__,
        help_flags=_HELP,
        help_format="plaintext",
    )
    usage = "Usage: valuekm report TEMPLATE [DATA] [OPTIONS]"
    about = (
        "Write an analysis up as one HTML file.\n\n"
        f"TEMPLATE is one of {', '.join(templates())}; your own .ipynb; or a .yaml parameter file "
        "that names one. DATA is a file, or the URL of a database. The examples "
        f"({', '.join(EXAMPLES)}) bring their own data.\n\n"
        "Name a template before --help to see only its options, with their choices and defaults."
    )
    app.command(arguments.command(_described(tokens)), name="report", help=about, usage=usage)
    app.command(
        arguments.command(scoring.training_options() if tokens[:1] == ["train"] else {}),
        name="train",
        help="Fit uplift, print its verdict, and save its model as one file.",
        usage="Usage: valuekm train DATA [OPTIONS] -o MODEL",
    )
    app.command(score)
    app.command(demo)
    app.command(template)
    return app
