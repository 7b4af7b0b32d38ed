"""A column as its distinct values and a code for each row, so that each value is examined once."""

import datetime as dt
import unicodedata
from dataclasses import dataclass
from decimal import Decimal
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

Column: TypeAlias = np.ndarray | pd.api.extensions.ExtensionArray

PADDING = " \t\r\n\0\xa0\u200b\u202f\u3000\ufeff"  # unseen around a value, and never meant as part of it
NOT_AVAILABLE = frozenset({"na", "n/a", "#n/a", "<na>", "nan", "-nan", "null", "\\n"})
GAPS = NOT_AVAILABLE | {"", "none", "nat"}  # among numbers and times; in a text column only the empty text is a gap


@dataclass(frozen=True, eq=False)
class Cells:
    """Row i holds ``values[codes[i]]``. Values come in the order of their first rows, and may repeat."""

    values: list[Any]
    codes: np.ndarray

    @classmethod
    def of(cls, column: Column) -> "Cells":
        """Raises TypeError if a cell is a list or another container."""
        if column.dtype.kind in "mM":  # NumPy would turn nanoseconds into plain integers
            column = pd.Index(column).array
        items = np.asarray(column, dtype=object).tolist()
        index = {value: code for code, value in enumerate(dict.fromkeys(items))}
        values = list(index)
        if str(column.dtype).lower() in ("float16", "float32"):  # so that float32's 0.1 is spelled 0.1
            narrow = np.dtype(str(column.dtype).lower()).type
            values = [narrow(value) if isinstance(value, float) else value for value in values]
        return cls(values, np.fromiter(map(index.__getitem__, items), np.intp, len(items)))

    def as_text(self) -> "Cells":
        """The same cells as distinct texts; a missing cell is the empty text."""
        index: dict[str, int] = {}
        codes = [index.setdefault(text(value), len(index)) for value in self.values]
        return Cells(list(index), np.array(codes, np.intp)[self.codes])

    def first_row(self, code: int) -> int:
        return int(np.argmax(self.codes == code))

    def counts(self) -> np.ndarray:
        return np.bincount(self.codes, minlength=len(self.values))

    def rows(self) -> list[Any]:
        return [self.values[code] for code in self.codes.tolist()]


def tidy(cell: str) -> str:
    """Without padding, and with one spelling for each accented letter."""
    return unicodedata.normalize("NFC", cell.strip(PADDING))


def text(value: object) -> str:
    """A cell as a CSV file would spell it, so that a table reads the same in every format."""
    if isinstance(value, bytes):
        value = value.decode(errors="backslashreplace")
    if isinstance(value, str):
        value = tidy(value)
        return "" if value == "?" else value
    if value is None or value is pd.NA or value != value:
        return ""
    if isinstance(value, float | np.floating):
        return str(value).removesuffix(".0")
    if isinstance(value, dt.datetime):
        return str(value).removesuffix(" 00:00:00")
    return str(value)


def plain(value: Any) -> Any:
    """A label or an id as a Python string, number or boolean, or a tuple of these."""
    if isinstance(value, tuple):
        return tuple(map(plain, value))
    if isinstance(value, np.number | np.bool_ | np.str_):
        value = value.item()
    return value if isinstance(value, str | int | float) else text(value)


def meaning(cell: str) -> Decimal | str:
    """What stays of a value however a program writes it: 1 is 1.0, and true is TRUE."""
    if cell.lower() in ("true", "false"):
        return cell.lower()
    try:
        number = Decimal(cell)
    except ArithmeticError:
        return cell
    return number if number.is_finite() and "_" not in cell else cell


def sort_key(cell: str) -> tuple[bool, Decimal | str, str]:
    """Numbers by value, then other text."""
    meant = meaning(cell)
    return (False, meant, cell) if isinstance(meant, Decimal) else (True, cell, cell)
