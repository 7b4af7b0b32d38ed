"""Write a file whole or not at all, and never over something that the user may want."""

import os
import tempfile
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from flipbound.errors import InputError
from flipbound.utils.privacy import mode_in

PARTIAL = ".partial"  # ends the name of a file that is still being written


@contextmanager
def failing_to_write(out: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(f"Cannot write {out}: {error.strerror}. Free some space or choose another place.") from None


def require_writable(out: Path) -> None:
    """Rehearse the write in a scratch folder, so that a bad path is found before the work and nothing is left."""
    path = out.absolute()
    existing = next(parent for parent in path.parents if os.path.lexists(parent))
    with failing_to_write(out), tempfile.TemporaryDirectory(PARTIAL, ".", existing) as scratch:
        trial = Path(scratch, *(part for part in path.relative_to(existing).parts if part != ".."))
        trial.parent.mkdir(parents=True, exist_ok=True)
        trial.write_bytes(b"\n")


def require_new(out: Path) -> None:
    if os.path.lexists(out):
        raise InputError(f"{out} already exists. Give a new name, or remove it.")
    require_writable(out)


def unused(folder: Path) -> Path:
    """The folder, or else the first of folder-2, folder-3 and so on that does not exist."""
    return next(path for n in range(1, 10**6) if not (path := Path(f"{folder}-{n}") if n > 1 else folder).exists())


def write_new(out: Path, content: bytes) -> None:
    require_new(out)
    write_whole(out, content)


def write_whole(out: Path, content: bytes) -> None:
    with writing(out) as file:
        file.write(content)


@contextmanager
def writing(out: Path, scratch: Path | None = None) -> Iterator[IO[bytes]]:
    """A file that becomes ``out`` when the block ends. Until then it lies in ``scratch``, or else beside ``out``."""
    partial = (scratch or out.parent) / f".{uuid.uuid4().hex}{PARTIAL}"
    with failing_to_write(out):
        out.parent.mkdir(parents=True, exist_ok=True)
        mode = mode_in(partial.parent) & 0o666
        try:
            with open(partial, "xb", opener=lambda path, flags: os.open(path, flags, mode)) as file:
                yield file
                file.flush()
                os.fsync(file.fileno())
            partial.replace(out)
        finally:
            partial.unlink(missing_ok=True)
