"""The shortest prefix of a ranking that works, when each trial is a fit."""

from collections.abc import Callable
from typing import TypeVar

from ..solvers.deadline import Deadline

Found = TypeVar("Found")


def shortest(
    trial: Callable[[int], Found | None], least: int, most: int, start: int, stride: int, tries: int, deadline: Deadline
) -> Found | None:
    """Gallop from ``start`` until the outcome changes, then bisect. Lengths run from ``least`` to ``most``."""
    best, failed, size = None, False, min(max(start, least), most)
    for _ in range(tries):
        if least > most or deadline.passed:
            break
        if (found := trial(size)) is None:
            least, failed = size + 1, True
        else:
            best, most = found, size - 1
        if best is not None and failed:
            size = (least + most) // 2
        else:
            size, stride = min(size + stride, most) if failed else max(size - stride, least), 2 * stride
    return best
