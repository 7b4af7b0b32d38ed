"""Who may read what is written: those who may read all of its input files or, without any, only its owner."""

import os
import stat
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path

OWNER, GROUP, EVERYONE = 0o700, 0o770, 0o777  # the umask narrows these further

_inputs: ContextVar[tuple[Path, ...] | None] = ContextVar("inputs", default=None)


@contextmanager
def derived_from(inputs: Iterable[Path]) -> Iterator[None]:
    """What the block writes comes from these files, and from those that an enclosing block names."""
    token = _inputs.set((*(_inputs.get() or ()), *inputs))
    try:
        yield
    finally:
        _inputs.reset(token)


def mode_in(folder: Path) -> int:
    """Return the most permissions that a new file or folder may have in this folder."""
    status = folder.stat()
    # A new file gets the folder's group or the process's, depending on the system.
    certain = status.st_mode & stat.S_ISGID or os.name != "posix" or status.st_gid == os.getegid()
    return _mode(folder, status.st_gid if certain else None)


def restrict(path: Path) -> None:
    """Take from an existing file or folder the permissions that a new one would not get."""
    status = path.stat()
    withheld = status.st_mode & EVERYONE & ~_mode(path.parent, status.st_gid)
    if withheld and not path.is_symlink():
        with suppress(PermissionError):  # it is someone else's
            path.chmod(stat.S_IMODE(status.st_mode) & ~withheld)


def _mode(folder: Path, group: int | None) -> int:
    inputs, place = _inputs.get(), folder.resolve()
    if inputs is None:
        return OWNER
    mode = EVERYONE
    for file in map(Path.resolve, inputs):
        # A closed folder hides an input too, unless it also hides the output.
        gates = [(parent, stat.S_IXOTH) for parent in file.parents if not place.is_relative_to(parent)]
        for gate, permission in [(file, stat.S_IROTH), *gates]:
            mode &= _admitted(gate, permission, group)
    return mode


def _admitted(gate: Path, for_others: int, group: int | None) -> int:
    try:
        status = gate.stat()
    except OSError:  # a pipe that has closed, or a file that has gone
        return OWNER
    if not status.st_mode & for_others << 3:
        return OWNER
    return EVERYONE if status.st_mode & for_others else GROUP if status.st_gid == group else OWNER


def private_cache(name: str) -> Path | None:
    """Return a folder in the user's cache that only they can enter, or None if that cannot be had."""
    with suppress(OSError, RuntimeError):  # the second, if there is no home folder
        chosen = os.environ.get("FLIPBOUND_CACHE")
        folder = Path(chosen or Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "flipbound"), name)
        folder.mkdir(OWNER, parents=True, exist_ok=True)
        if is_own(folder):  # what someone else has cached must not be believed
            folder.chmod(OWNER)
            return folder
    return None


def is_own(path: Path) -> bool:
    return os.name != "posix" or path.stat().st_uid == os.geteuid()
