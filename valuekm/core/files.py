"""Writing one file so that it is never left half written."""

import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from valuekm.core.errors import DataError


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """A draft, which takes the file's place once the block has ended without an error."""
    target = path.resolve()
    draft = target.parent / f".valuekm-{secrets.token_hex(8)}.tmp"
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        with draft.open("xb") as file:
            with suppress(FileNotFoundError):  # a private file stays private
                shutil.copymode(target, draft)
            yield file
        draft.replace(target)
    except OSError as error:
        raise DataError(f'Cannot write "{path}": {error.strerror}. Choose another place.') from None
    finally:
        with suppress(OSError):
            draft.unlink()
