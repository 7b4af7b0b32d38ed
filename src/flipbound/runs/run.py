"""A question, and the checked evidence found for it so far."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property

from ..data.dataset import Dataset
from ..evidence.problem import Problem, Targets
from .ledger import Entry, merged


@dataclass(frozen=True, eq=False)
class Run:
    dataset: Dataset
    effort: str
    seed: int
    train_path: str | None = None  # as seen from the run folder
    ledger: dict[str, Entry] = field(default_factory=dict)
    on_keep: Callable[[str, Entry], None] | None = None

    @cached_property
    def problem(self) -> Problem:
        return Problem(self.dataset.X, self.dataset.y)

    @cached_property
    def targets(self) -> Targets:
        return Targets(self.dataset.targets, self.dataset.desired)

    def is_complete(self, name: str) -> bool:
        return name in self.ledger and self.ledger[name].complete

    def keep(self, name: str, entry: Entry) -> None:
        """Record a unit's result, unless the unit is complete already."""
        if not self.is_complete(name):
            self.ledger[name] = merged(self.ledger.get(name), entry)
            if self.on_keep is not None:
                self.on_keep(name, self.ledger[name])
