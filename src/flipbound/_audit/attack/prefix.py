"""The shortest prefix of a ranking that works, when each trial is a fit."""

from collections.abc import Callable
from typing import TypeVar

from flipbound.utils.deadline import Deadline

Found = TypeVar("Found")

TRIES = 24  # fits along one ranking: enough to gallop and bisect over thousands of rows


def shortest(
    trial: Callable[[int], Found | None], sizes: range, start: int, stride: int, tries: int, deadline: Deadline
) -> Found | None:
    """Gallop from ``start``, doubling the stride, until the outcome changes; then bisect."""
    least, most = sizes.start, sizes.stop - 1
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
            size = min(size + stride, most) if failed else max(size - stride, least)
            stride *= 2
    return best
