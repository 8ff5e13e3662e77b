"""Writing files so that none is ever half written or lost."""

import os
import secrets
import shutil
import zlib
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path

from valuekm.reporting.errors import ReportError
from valuekm.reporting.signals import uninterrupted, unwinding_on_termination


def packed(text: str | bytes) -> bytes:
    """A file's text at a third of the size, for when hundreds wait to be written together."""
    return zlib.compress(text if isinstance(text, bytes) else text.encode(errors="replace"), 1)


def _unpacked(text: str | bytes) -> bytes:
    return zlib.decompress(text) if isinstance(text, bytes) else text.encode(errors="replace")


def write(contents: Mapping[Path, str | bytes], stale: Iterable[Path] = ()) -> None:
    """Write texts, plain or `packed`, and remove stale files: all of that, or none of it."""
    drafts: dict[Path, Path] = {}
    with unwinding_on_termination():
        try:
            for path, text in contents.items():
                target = path.resolve()
                target.parent.mkdir(parents=True, exist_ok=True)
                draft = drafts[target] = target.with_name(f".valuekm-{secrets.token_hex(8)}.tmp")
                with draft.open("xb") as file:
                    with suppress(FileNotFoundError):  # a private report stays private
                        shutil.copymode(target, draft)
                    file.write(_unpacked(text))
                    file.flush()
                    os.fsync(file.fileno())
            with uninterrupted():
                # First, since where case does not count, a stale name may also be a new one.
                for path in stale:
                    path.unlink(missing_ok=True)
                for path, draft in drafts.items():
                    draft.replace(path)
        except OSError as error:
            raise ReportError(f'Cannot write "{path}": {error.strerror}.') from None
        finally:
            for draft in drafts.values():
                with suppress(OSError):
                    draft.unlink()
