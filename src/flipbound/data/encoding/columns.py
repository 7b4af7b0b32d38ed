"""What the encoders of single columns share, and the one for numbers, dates and durations."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from flipbound.data.encoding.floats import lower_median, widen
from flipbound.data.encoding.reader import ColumnReader, shared_currency
from flipbound.data.encoding.times import days_of
from flipbound.errors import InputError, counted, quoted
from flipbound.utils.matrices import Matrix


@dataclass
class ColumnEncoder(ABC):
    """One column, of the training rows and the targets or else of new rows."""

    name: str
    state: dict[str, Any]  # its entry in the encoding
    readers: Sequence[ColumnReader]

    @abstractmethod
    def fit(self) -> list[str]:
        """Complete the state from the training rows, and return notes for the user."""

    @abstractmethod
    def transform(self) -> Matrix:
        """Return the features of the rows of all the readers, one below the other."""

    @abstractmethod
    def feature_names(self) -> list[str]: ...

    @abstractmethod
    def is_sound(self) -> bool:
        """Say whether the state, read from a file, can be used."""

    def filled(self) -> list[int]:
        """Count each reader's missing cells that get a value."""
        return [0] * len(self.readers)

    def remarks(self) -> list[str]:
        """Return notes on new rows that are unlike the training rows."""
        return []


class QuantityEncoder(ColumnEncoder):
    @cached_property
    def values(self) -> Sequence[np.ndarray]:
        name, kind = self.name, self.state["kind"]
        return widen([r.numbers(name) if kind == "numeric" else days_of(r.table, name, kind) for r in self.readers])

    def fit(self) -> list[str]:
        name, (train, targets) = self.name, self.readers
        if self.state["kind"] == "numeric" and not train.is_typed(name):
            self._refuse_padded_ids()
            if not targets.is_typed(name):  # before the targets' words are refused as no numbers
                self._refuse_empty(train.numerals(name).gap, targets.numerals(name).gap)
        self._refuse_empty(*map(np.isnan, self.values))
        if self.state["kind"] == "numeric":
            if currency := shared_currency(self.readers, name):
                self.state["currency"] = currency
            self._refuse_bare_percentages()
        fill = lower_median(self.values[0])
        self.state["fill"] = 0.0 if math.isnan(fill) else fill
        return [f"Column {quoted(name)} has no values and counts as 0."] if math.isnan(fill) else []

    def transform(self) -> Matrix:
        values = np.concatenate(self.values)
        if self.state["kind"] == "numeric":
            shared_currency(self.readers, self.name, self.state.get("currency"))
        values[np.isnan(values)] = self.state.get("fill", 0.0)
        return values[:, None]

    def feature_names(self) -> list[str]:
        return [self.name]

    def is_sound(self) -> bool:
        return self.state.keys() <= {"kind", "fill", "currency"} and are_numbers([self.state.get("fill", 0)])

    def filled(self) -> list[int]:
        gaps = [int(np.isnan(values).sum()) for values in self.values]
        return gaps if gaps[0] < len(self.values[0]) else super().filled()

    def remarks(self) -> list[str]:
        gaps = int(np.isnan(self.values[0]).sum())
        return [f"Column {quoted(self.name)}: filled {counted(gaps, 'missing cell')} as in training."] if gaps else []

    def _refuse_empty(self, gaps: np.ndarray, target_gaps: np.ndarray) -> None:
        train = self.readers[0].table
        if gaps.all() and not target_gaps.all():
            cure = f"Fill it in, or {train.leave_out(self.name)}."
            raise train.error(self.name, f"the targets have values but no training row has one. {cure}")

    def _refuse_padded_ids(self) -> None:
        name, train, values = self.name, self.readers[0].table, self.readers[0].cells(self.name).values
        codes = len(values) == len(train) and all(isinstance(v, str) and v.strip().isdecimal() for v in values)
        if codes and any(v.strip().startswith("0") and len(v.strip()) > 1 for v in values):
            cure = f"Pass --id {quoted(name)}" if train.reading else "Make it the index"
            raise train.error(
                name,
                f"values such as {quoted(min(values))}, all different, look like ids. {cure}, "
                f"or {train.leave_out(name)}. If they are quantities, remove the leading zeros.",
            )

    def _refuse_bare_percentages(self) -> None:
        """Refuse bare numbers that seem to have lost a percent sign. Beside 12%, 0.15 is 15%, but 15 is suspect."""
        written = [reader for reader in self.readers if not reader.is_typed(self.name)]
        percentages = [size for reader in written for size in reader.numerals(self.name).percentages(reader.mark)]
        for reader, values in zip(self.readers, self.values, strict=True) if percentages else ():
            for row in np.flatnonzero(np.abs(values) > max(1, 10 * np.abs(percentages).max()))[:1].tolist():
                raise InputError(
                    f"{reader.table.at(row, self.name)}: {values[row]:g} has no percent sign, but other cells of this "
                    "column have one. Write the sign in every cell or in none, in the training rows and the targets."
                )


def are_numbers(values: object) -> bool:
    return isinstance(values, list | tuple) and all(type(v) in (int, float) and math.isfinite(v) for v in values)


def are_levels(values: object) -> bool:
    return isinstance(values, list) and all(isinstance(v, str) for v in values) and len(set(values)) == len(values)
