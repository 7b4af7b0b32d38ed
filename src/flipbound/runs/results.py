"""What a user gets back: an interval for each target, drawn from checked evidence."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, overload

import numpy as np

from ..data.dataset import Dataset
from ..data.errors import InputError, listing, quoted
from ..data.spreadsheet import cell
from ..evidence.bundle import Witness
from ..evidence.pooling import best_witnesses, constant_witnesses
from ..evidence.witness import wrong_rows
from .folder import RunFolder
from .run import Run
from .words import explanation, summary

if TYPE_CHECKING:
    import pandas as pd

COLUMNS = (
    "target",
    "desired",
    "lower",
    "upper",
    "exact",
    "status",
    "fewest_errors_lower",
    "fewest_errors_upper",
)


@dataclass(frozen=True, eq=False)
class Interval:
    """Proven bounds on a number of label flips, and the plane that shows the upper one.

    Attributes
    ----------
    id, desired : the target's id and the label desired for it; None for `fewest_errors`.
    lower, upper : no fewer than ``lower`` flips will do, and ``upper`` are enough.
    status : "exact" if they are equal; "bounded" if the effort ran out first; "cut short" if time did.
    """

    id: Any
    desired: Any
    lower: int
    upper: int
    status: str
    _plane: np.ndarray = field(repr=False)
    _run: Run = field(repr=False)

    @property
    def exact(self) -> bool:
        return self.lower == self.upper

    @property
    def flips(self) -> np.ndarray:
        """Positions in X of the ``upper`` rows to relabel: those that the plane gets wrong."""
        return wrong_rows(self._run.problem, self._plane)

    @property
    def flip_ids(self) -> list[Any]:
        return [self._run.dataset.row_ids[i] for i in self.flips]

    @property
    def coef(self) -> np.ndarray:
        """Over `feature_names`, in the units of X. ``X @ coef + intercept > 0`` means the later class."""
        return self._plane[:-1].copy()

    @property
    def intercept(self) -> float:
        return float(self._plane[-1])

    @property
    def feature_names(self) -> list[str]:
        return list(self._run.dataset.feature_names)


class Results(Sequence[Interval]):
    """An `Interval` for each target, in their order; and `fewest_errors`, the one without a target."""

    def __init__(self, run: Run, interrupted: bool = False) -> None:
        self.run = run
        self.interrupted = interrupted  # whether Ctrl-C ended the work
        data, entries = run.dataset, [run.ledger[name] for name in sorted(run.ledger)]
        witnesses = [witness for entry in entries for witness in entry.witnesses]
        bounds = dict(sorted((item for e in entries for item in e.bounds.items()), key=lambda item: item[1]))
        finished = {position for entry in entries if entry.complete for position in entry.targets}

        def interval(id: Any, desired: Any, lower: int, witness: Witness, complete: bool) -> Interval:
            status = "exact" if lower == witness.errors else "bounded" if complete else "cut short"
            return Interval(id, desired, lower, witness.errors, status, witness.plane, run)

        floor = bounds.get(None, 0)
        best = min([*witnesses, *constant_witnesses(run.problem)], key=lambda witness: witness.errors)
        self.fewest_errors = interval(None, None, floor, best, run.is_complete("shared"))
        self._items = tuple(
            interval(
                data.target_ids[i],
                data.classes[int(data.desired[i] > 0)],
                max(floor, bounds.get(i, 0)),
                witness,
                i in finished,
            )
            for i, witness in enumerate(best_witnesses(run.problem, run.targets, witnesses))
        )

    def __len__(self) -> int:
        return len(self._items)

    def __iter__(self) -> Iterator[Interval]:
        return iter(self._items)

    @overload
    def __getitem__(self, index: int) -> Interval: ...
    @overload
    def __getitem__(self, index: slice) -> Sequence[Interval]: ...
    def __getitem__(self, index: int | slice) -> Interval | Sequence[Interval]:
        return self._items[index]

    def __repr__(self) -> str:
        return summary(self.dataset, self.fewest_errors, self._items)

    @property
    def dataset(self) -> Dataset:
        """The encoded rows that the evidence speaks of."""
        return self.run.dataset

    @property
    def feature_names(self) -> list[str]:
        return list(self.dataset.feature_names)

    @property
    def notes(self) -> list[str]:
        """How the input was read and encoded."""
        return list(self.dataset.notes)

    @cached_property
    def _by_id(self) -> dict[Any, Interval]:
        as_text = {spell(item.id): item for spell in (cell, str) for item in self}
        return as_text | {item.id: item for item in self}

    def find(self, id: Any) -> Interval:
        """The interval of the target with this id, given as it is or as results.csv spells it."""
        if id not in self._by_id:
            raise InputError(f"There is no target {quoted(id)}. The ids are {listing(self.dataset.target_ids)}.")
        return self._by_id[id]

    def explain(self, id: Any) -> str:
        """One target's result in plain words."""
        return explanation(self.dataset, self.fewest_errors, self.find(id))

    def rows(self) -> list[tuple[Any, ...]]:
        """The lines of results.csv, under `COLUMNS`."""
        floor = self.fewest_errors
        return [(i.id, i.desired, i.lower, i.upper, i.exact, i.status, floor.lower, floor.upper) for i in self]

    def to_frame(self) -> pd.DataFrame:
        """The columns of results.csv, a row for each target."""
        import pandas as pd  # here, so that verifying a run does not wait for it

        return pd.DataFrame(self.rows(), columns=list(COLUMNS))

    def save(self, folder: str | os.PathLike[str]) -> None:
        """Write a run folder for `flipbound.verify` and `flipbound.load`. Another run's folder is refused."""
        with RunFolder(Path(folder)).claim(self.run) as claimed:
            stored = claimed.read_ledger(self.run)
            for name, entry in self.run.ledger.items():
                stored.keep(name, entry)
            claimed.write_results(COLUMNS, Results(stored).rows())
