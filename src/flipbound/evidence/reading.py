"""Numbers out of an evidence file's JSON, with nothing coerced."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

import numpy as np

from flipbound.errors import VerificationError

T = TypeVar("T")


@contextmanager
def in_format() -> Iterator[None]:
    try:
        yield
    except (KeyError, TypeError, ValueError, OverflowError, RecursionError) as error:
        raise VerificationError(f"it is not in the evidence format ({type(error).__name__}: {error})") from None


def whole(value: Any) -> int:
    return int(wholes([value])[0])


def wholes(values: Any) -> np.ndarray:
    if not isinstance(values, list) or not set(map(type, values)) <= {int}:
        raise TypeError("expected whole numbers")
    return np.array(values, np.int64)


def numbers(values: Any) -> np.ndarray:
    if not isinstance(values, list) or not set(map(type, values)) <= {int, float}:
        raise TypeError("expected numbers")
    return np.array(values, np.float64)


def number(value: Any) -> float:
    return float(numbers([value])[0])


def table(rows: Any) -> np.ndarray:
    return np.array(list(map(numbers, rows)))


def optional(read: Callable[[Any], T], value: Any) -> T | None:
    return None if value is None else read(value)
