"""Columns that say something about each row, such as its weight, and are no features."""

from collections.abc import Callable
from numbers import Real
from typing import NamedTuple

import numpy as np

from flipbound.data.cells import plain, text
from flipbound.errors import InputError, quoted

ANSWERS = {"true": True, "yes": True, "y": True, "1": True, "false": False, "no": False, "n": False, "0": False}


class Role(NamedTuple):
    argument: str  # its name in Python
    noun: str  # what to give for each row
    convert: Callable[[object], object]  # None for a cell that is refused
    dtype: type
    fault: str = ""
    per_target: bool = False

    @property
    def holds_names(self) -> bool:
        """Whether its cells name things, which may then be spelled in several ways."""
        return self.dtype is object

    def column(self, cells: list[object], place: Callable[[int], str]) -> np.ndarray:
        values = list(map(self.convert, cells))
        if None in values:
            row = values.index(None)
            raise InputError(f"{place(row)}: {quoted(plain(cells[row]))} {self.fault}")
        return np.array(values, self.dtype)


def _weight(cell: object) -> float | None:
    return float(cell) if isinstance(cell, Real | np.bool_) and 0 <= float(cell) < np.inf else None


def _answer(cell: object) -> bool | None:
    return ANSWERS.get(text(cell).lower().removesuffix(".0"))


def _source(cell: object) -> object:
    if text(cell) == "" or cell in (np.inf, -np.inf):
        return None
    return text(cell) if isinstance(cell, tuple) else plain(cell)


NO_WEIGHT = "is no weight. Give a finite number, 0 or more."
NO_ANSWER = "does not say whether the row can be edited. Give true or false, yes or no, or 1 or 0."
# Beside these, a dataset's roles may say two things of each target that take no column from the features.
TARGET_LABELS, TARGET_GROUPS = "target_labels", "target_groups"
ROLES = {  # by the field of TableOptions that names the column
    "weight": Role("sample_weight", "weight", _weight, float, NO_WEIGHT),
    "flippable": Role("flippable", "True or False", _answer, bool, NO_ANSWER),
    "sources": Role("sources", "source", _source, object, "names no source. Give every row one."),
    "groups": Role("groups", "group", text, object),
}
