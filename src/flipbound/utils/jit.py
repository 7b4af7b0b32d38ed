"""Compilation of inner loops.

Compiled functions use plain loops, allocate nothing and return no array. They then need no reference counts, which
cost time in every call and in compiling. Array expressions would each take seconds to compile.
"""

import math
from collections.abc import Callable
from typing import Any

import numba
import numpy as np

LINE = 16  # float32 numbers in a cache line, and in the widest vector

OPTIONS: dict[str, Any] = {
    "fastmath": {"reassoc", "contract", "nsz", "arcp"},  # so that loops vectorise; infinities keep their meaning
    "error_model": "numpy",
    "no_cfunc_wrapper": True,
    "_nrt": False,
}


def compiled(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile on first use, release the interpreter lock, and keep the code on disk where possible."""
    try:
        return numba.njit(cache=True, nogil=True, **OPTIONS)(function)
    except RuntimeError:  # numba found no folder that it can write to
        return numba.njit(nogil=True, **OPTIONS)(function)


def subroutine(function: Callable[..., Any]) -> Callable[..., Any]:
    """For a function that only compiled ones call. It is kept on disk as a part of them."""
    return numba.extending.register_jitable(**OPTIONS)(function)


def padded(n: int) -> int:
    """The next whole number of cache lines, so that a loop over it has no slow remainder."""
    return -(-n // LINE) * LINE


def aligned(*shape: int) -> np.ndarray:
    """Float32 zeros that start on a cache line."""
    size = math.prod(shape)
    memory = np.zeros(size + LINE, np.float32)
    start = -(memory.ctypes.data // memory.itemsize) % LINE
    return memory[start : start + size].reshape(shape)
