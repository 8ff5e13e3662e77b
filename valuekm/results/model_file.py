"""The model file: a zip archive of one JSON description and NumPy arrays of numbers.

Nothing in it is code or a pickle, and the archive's checksums show any damage.
"""

import json
import zipfile
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from numpy.lib.format import read_array, write_array

import valuekm as vk
from valuekm.core.errors import DataError
from valuekm.core.files import replacing
from valuekm.targeting.models import Arrays

T = TypeVar("T")

#: The latest format. Every release opens all those up to its own.
FORMAT = 1
_KIND, _DESCRIPTION = "valuekm uplift model", "model.json"


def write(path: Path, description: Mapping[str, Any], arrays: Arrays) -> None:
    """The same model always gives the same bytes."""
    whole = {"kind": _KIND, "format": FORMAT, "written_by": vk.__version__, **description}
    with replacing(path) as file, zipfile.ZipFile(file, "w") as archive:

        def entry(name: str) -> zipfile.ZipInfo:
            undated = zipfile.ZipInfo(name)
            undated.compress_type = zipfile.ZIP_DEFLATED
            return undated

        archive.writestr(entry(_DESCRIPTION), json.dumps(whole, indent=1, default=_plain))
        for name, array in arrays.items():
            with archive.open(entry(f"{name}.npy"), "w") as member:
                write_array(member, np.asarray(array), allow_pickle=False)


def read(path: Path, build: Callable[[dict[str, Any], Arrays], T]) -> T:
    """What `build` makes of a file's contents. If it fails, the file is taken to be damaged."""
    foreign = DataError(f'"{path}" is not a valuekm model. Give a file that `save` wrote.')
    try:
        with path.open("rb") as file:
            start = file.read(30 + len(_DESCRIPTION))
    except OSError as error:
        raise DataError(f'Cannot read "{path}": {error.strerror}. Check the path.') from None
    # A file that was cut short is no archive any more, but it still begins with the description.
    if not (start.endswith(_DESCRIPTION.encode()) or zipfile.is_zipfile(path)):
        raise foreign
    try:
        with zipfile.ZipFile(path) as archive:
            names = archive.namelist()
            description = json.loads(archive.read(_DESCRIPTION)) if _DESCRIPTION in names else None
            if not isinstance(description, dict) or description.get("kind") != _KIND:
                raise foreign
            if description["format"] > FORMAT:
                raise DataError(
                    f'"{path}" is a model of format {description["format"]}, and valuekm '
                    f"{vk.__version__} reads up to format {FORMAT}. Upgrade valuekm."
                )
            arrays = {
                name.removesuffix(".npy"): read_array(archive.open(name), allow_pickle=False)
                for name in names
                if name.endswith(".npy")
            }
        return build(description, arrays)
    except DataError:
        raise
    except Exception as error:  # zip, zlib, JSON and NumPy each have errors of their own
        raise DataError(
            f'"{path}" is damaged, and cannot be used. Copy it again, or save the model anew.'
        ) from error


def _plain(label: Any) -> Any:
    """A label that JSON has no type for. Its text still finds it in new rows."""
    return label.item() if isinstance(label, np.number | np.bool_) else str(label)
