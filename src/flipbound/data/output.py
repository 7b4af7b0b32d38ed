"""Write a file whole or not at all, and never over something that the user may want."""

import os
import uuid
from pathlib import Path

from flipbound.data.errors import InputError


def require_new(out: Path) -> None:
    if os.path.lexists(out):
        raise InputError(f"{out} already exists. Give a new name, or remove it.")


def write_new(out: Path, content: bytes) -> None:
    require_new(out)
    write_whole(out, content)


def write_whole(out: Path, content: bytes) -> None:
    partial = out.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        out.parent.mkdir(parents=True, exist_ok=True)
        try:
            partial.write_bytes(content)
            partial.replace(out)
        finally:
            partial.unlink(missing_ok=True)
    except OSError as error:
        raise InputError(f"Cannot write {out}: {error.strerror}. Free some space or choose another place.") from None
