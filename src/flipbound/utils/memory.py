"""Refuse a job that cannot fit in memory before it allocates anything."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import psutil

from flipbound.errors import InputError

# What a table will need once it is read, so that a file can be refused before it is expanded.
ENCODED_BYTES = 16  # a cell as a double, in its column and in the matrix
NAME_BYTES = 400  # a column's name and its entry in the encoding, as Python objects
ROW_BYTES = 120  # a row's id, label and position

# Control groups, versions 2 and 1: the folder, the limit, the use, and the cache that can be given back.
CGROUPS = (
    (Path("/sys/fs/cgroup"), "memory.max", "memory.current", "inactive_file"),
    (Path("/sys/fs/cgroup/memory"), "memory.limit_in_bytes", "memory.usage_in_bytes", "total_inactive_file"),
)


def available_memory() -> int:
    return max(min(_headrooms()), 0)


def require_memory(n_bytes: float, what: str, cure: str) -> None:
    """Raise "<what> needs about 3.2 GB of memory, but 1.1 GB is available. <cure>" unless it fits."""
    available = available_memory()
    if n_bytes > available:
        raise InputError(f"{what} needs about {_size(n_bytes)} of memory, but {_size(available)} is available. {cure}")


def _headrooms() -> Iterator[int]:
    yield psutil.virtual_memory().available
    for folder, limit, used, cache in CGROUPS:
        with suppress(OSError, ValueError):  # no such group, or the limit reads "max"
            room = int((folder / limit).read_text()) - int((folder / used).read_text())
            stat = dict(line.split() for line in (folder / "memory.stat").read_text().splitlines())
            yield room + int(stat.get(cache, 0))
    if hasattr(psutil, "RLIMIT_AS"):
        process = psutil.Process()
        soft, _ = process.rlimit(psutil.RLIMIT_AS)
        if soft != psutil.RLIM_INFINITY:
            yield soft - process.memory_info().vms


def _size(n_bytes: float) -> str:
    return f"{n_bytes / 1e9:,.1f} GB" if n_bytes >= 1e9 else f"{n_bytes / 1e6:,.0f} MB"
