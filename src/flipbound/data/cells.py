"""One cell: how it is spelled, what it means, and whether it is missing."""

import datetime as dt
import unicodedata
from decimal import Decimal
from string import ascii_lowercase
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

Column: TypeAlias = np.ndarray | pd.api.extensions.ExtensionArray

PADDING = " \t\r\n\0\xa0\u200b\u202f\u3000\ufeff"  # unseen around a value, and never meant as part of it
NOT_AVAILABLE = frozenset({"na", "n/a", "#n/a", "<na>", "nan", "-nan", "null", "\\n"})
NOT_AVAILABLE |= {".", "._", *(f".{letter}" for letter in ascii_lowercase)}  # of SAS and Stata
GAPS = NOT_AVAILABLE | {"", "none", "nat"}  # among numbers and times; in a text column only the empty text is a gap


def text(value: object) -> str:
    """Spell a cell as a CSV file would, so that a table reads the same in every format."""
    if isinstance(value, bytes):
        value = value.decode(errors="backslashreplace")
    if isinstance(value, str):
        value = unicodedata.normalize("NFC", value.strip(PADDING))
        return "" if value == "?" else value
    if value is None or value is pd.NA or value != value:
        return ""
    if isinstance(value, float | np.floating):
        return str(value).removesuffix(".0")
    if isinstance(value, dt.datetime):
        return str(value).removesuffix(" 00:00:00")
    return str(value)


def is_gap(value: object) -> bool:
    return text(value).lower() in GAPS


def plain(value: Any) -> Any:
    """Convert a label or an id to a Python string, number or boolean, or a tuple of these."""
    if isinstance(value, tuple):
        return tuple(map(plain, value))
    if isinstance(value, np.number | np.bool_ | np.str_):
        value = value.item()
    return value if isinstance(value, str | int | float) else text(value)


def meaning(cell: str) -> Decimal | str:
    """Return what stays of a value however a program writes it: 1 is 1.0, and true is TRUE."""
    if cell.lower() in ("true", "false"):
        return cell.lower()
    try:
        number = Decimal(cell)
    except ArithmeticError:
        return cell
    return number if number.is_finite() and "_" not in cell else cell


def sort_key(cell: str) -> tuple[bool, Decimal | str, str]:
    """Return a key that sorts numbers by value, and then other text."""
    meant = meaning(cell)
    return (False, meant, cell) if isinstance(meant, Decimal) else (True, cell, cell)
