"""Stored JSON as typed records, and back. msgspec checks every field against its dataclass, and coerces nothing."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import fields, is_dataclass
from typing import Any, ClassVar, TypeAlias, TypeVar

import msgspec
import numpy as np

from flipbound.errors import VerificationError

# As the type of a field, each says which JSON its array is read from.
Wholes: TypeAlias = np.ndarray[Any, np.dtype[np.int64]]
Numbers: TypeAlias = np.ndarray[Any, np.dtype[np.float64]]
Table: TypeAlias = np.ndarray[tuple[Any, ...], np.dtype[np.float64]]
ARRAYS: dict[Any, tuple[Any, type]] = {
    Wholes: (list[int], np.int64),
    Numbers: (list[float], np.float64),
    Table: (list[list[float]], np.float64),
}

T = TypeVar("T")


class Tagged:
    """The base of records that are stored with their ``kind``. A field of such a type may hold any known kind."""

    kind: ClassVar[str]


def read(data: Any, record: type[T], kinds: Iterable[type[Tagged]] = ()) -> T:
    """Build a record from parsed JSON. Raises VerificationError, with the place of the fault."""

    def built(wanted: Any, value: Any) -> Any:
        if wanted in ARRAYS:
            layout, dtype = ARRAYS[wanted]
            try:
                return np.array(msgspec.convert(value, layout), dtype)
            except msgspec.ValidationError as error:  # msgspec adds the field's name to other errors only
                raise TypeError(str(error).partition(" - at ")[0]) from None
        for kind in kinds:
            if issubclass(kind, wanted) and kind.kind == value["kind"]:
                return msgspec.convert(value, kind, dec_hook=built)
        raise VerificationError(f"the kind of proof {value['kind']!r} is unknown")

    with in_format():
        return msgspec.convert(data, record, dec_hook=built)


def plain(value: Any) -> Any:
    """Turn a record into what `read` takes."""
    if is_dataclass(value):
        tag: dict[str, Any] = {"kind": value.kind} if isinstance(value, Tagged) else {}
        return tag | {field.name: plain(getattr(value, field.name)) for field in fields(value)}
    if isinstance(value, tuple | list):
        return list(map(plain, value))
    return value.tolist() if isinstance(value, np.ndarray | np.generic) else value


@contextmanager
def in_format() -> Iterator[None]:
    try:
        yield
    except (msgspec.ValidationError, KeyError, TypeError, ValueError, OverflowError, RecursionError) as error:
        raise VerificationError(f"it is not in the evidence format ({type(error).__name__}: {error})") from None
