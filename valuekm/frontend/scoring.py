"""From flags to a model file, and from that to a table of recommendations.

Nothing heavy may be imported at the top: `valuekm --help` loads this module.
"""

import sys
import warnings
from pathlib import Path
from typing import Annotated, Any

from cyclopts import Parameter

import valuekm as vk
from valuekm.core.errors import DataError
from valuekm.core.keywords import keyword
from valuekm.core.options import FILE, OPTIONS, Option, Options, Typed
from valuekm.frontend.arguments import Arguments
from valuekm.frontend.calls import Script
from valuekm.frontend.declared import ANALYSES


def training_options() -> dict[str, Option]:
    return ANALYSES["uplift"].options | {"output": Option("The model file to write.", kind="file")}


def train(given: Arguments) -> Path:
    """Fit uplift, state its verdict, and save its model."""
    options = given.options(list(training_options()), "a model")
    if len(given.words) != 1 or options.output is None:
        raise DataError(
            "Give a data file and where to save the model, as in: valuekm train test.csv --value "
            "spend --arm arm --control none --features age,city -o model"
        )
    (data,) = given.words
    output = _apart(options.output, data, options.roster)
    fit = Script(data).run(*ANALYSES["uplift"].plan(data, options.without(["output"])))
    fit.save(output)
    print(fit, file=sys.stderr)
    return output


def score(
    model: Any,
    new: Any,
    /,
    *,
    output: Annotated[Path | None, Parameter(alias="-o")] = None,
    budget: float | None = None,
    price: str | None = None,
    check: bool = True,
    **reading: Annotated[str, Parameter(show=False)],
) -> Any:
    """Add the recommended arm and the uplift to each row of a table.

    It also takes the options for reading data, such as --rows, --query and --sheet.

    Args:
        model: A file that `valuekm train` or `save` wrote.
        new: The rows to score, with the model's features.
        output: The .csv or .parquet file to write.
        budget: The most that all the rows' arms may cost together.
        price: What a treated arm takes from the budget if not its cost, or each, such as A=1,B=2.
        check: Refuse a column that is plainly not what was learned, such as an age in days.
    """
    import pandas as pd

    from valuekm.data.reader.tables import open_table
    from valuekm.frontend import writing
    from valuekm.results.recommender import Recommender

    flags = {name.replace("-", "_"): Typed(text) for name, text in reading.items()}
    how: Options = Arguments((), flags).options(list(FILE), "scoring")
    if output is not None:
        output = writing.checked(_apart(output, model, new))
    model = model if isinstance(model, Recommender) else vk.load(model)
    prices = None if price is None else OPTIONS["cost"].parse("price", price)
    table = new.customers() if isinstance(new, vk.Panel) else vk.read(new, **how)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", UserWarning)
        arms = model.recommend(table, budget, price=prices, check=check)
    uplift = model.predict(table, check=False)

    added = {"recommend": arms} | {
        f"uplift_{arm}" if model.several else "uplift": column
        for arm, column in pd.DataFrame(uplift).items()
    }
    if taken := [name for name in added if name in table]:
        without = f'select * exclude ("{taken[0]}") from data'
        raise DataError(
            f'The table has a column "{taken[0]}" already. Rename it, or leave it out with '
            f"{keyword('query', without)}."
        )
    notes = [*(line for line in open_table(table).audit if line.notable), *caught]
    counts = ", ".join(f"{arm} {(arms == arm).sum():,}" for arm in model.arms)
    said = [model.headline, *(getattr(note, "message", note) for note in notes)]
    print(*said, f"Recommended: {counts}.", sep="\n", file=sys.stderr)
    scored = table.assign(**added)
    if output is not None:
        writing.write(scored, output)
    return scored


def _apart(output: Any, *inputs: Any) -> Path:
    path = Path(output).expanduser()
    files = [Path(each).expanduser() for each in inputs if isinstance(each, str | Path)]
    if path.exists() and any(file.exists() and path.samefile(file) for file in files):
        raise DataError(f'"{output}" is one of the inputs. Choose another {keyword("output")}.')
    return path
