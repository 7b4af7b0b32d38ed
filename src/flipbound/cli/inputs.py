"""Tie what a command writes to the files that it was given."""

from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import Any

from flipbound.utils.privacy import derived_from


def as_private_as_inputs(command: Callable[..., None]) -> Callable[..., None]:
    """Every path but ``--out`` is an input, and a folder stands for the files in it."""

    @wraps(command)
    def guarded(**given: Any) -> None:
        paths = [value for name, value in given.items() if isinstance(value, Path) and name != "out"]
        inside = [file for path in paths if path.is_dir() for file in path.glob("[!.]*") if file.is_file()]
        with derived_from([*paths, *inside]):
            command(**given)

    return guarded
