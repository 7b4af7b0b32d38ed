"""Compilation of inner loops."""

from collections.abc import Callable
from typing import Any

import numba

# Sums may be reordered, so that loops vectorise; infinities keep their meaning.
OPTIONS: dict[str, Any] = {
    "nogil": True,
    "fastmath": {"reassoc", "contract", "nsz", "arcp"},
    "error_model": "numpy",
}


def compiled(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile on first use, release the interpreter lock, and keep the code on disk where possible.

    Compiled functions use plain loops and allocate nothing: array expressions take seconds to compile.
    """
    try:
        return numba.njit(cache=True, **OPTIONS)(function)
    except RuntimeError:  # numba found no folder that it can write to
        return numba.njit(**OPTIONS)(function)
