"""A question, and the checked evidence found for it so far."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, ClassVar, Generic, TypeVar

from flipbound.runs.archive import Archive

FORMAT = 2  # of the run folders that this version starts

Data = TypeVar("Data")  # has classes, row_ids, target_ids, feature_names, positions, notes, encoding and source
Entry = TypeVar("Entry")  # one unit's checked evidence; has content, the bytes of its file, and complete

Progress = Callable[[str, int, int], None]  # the stage, and how many of how many targets are done


@dataclass(frozen=True, eq=False)
class Run(ABC, Generic[Data, Entry]):
    question: ClassVar[str]

    dataset: Data
    effort: str
    seed: int
    train_path: str | None = None  # as seen from the run folder
    method: dict[str, Any] | None = None  # the settings of a paper's method, if it is not flipbound's own
    versions: dict[str, str] | None = None  # of the packages that began the run, if it comes from a folder
    ledger: dict[str, Entry] = field(default_factory=dict)
    on_keep: Callable[[str, Entry], None] | None = None
    format: int = FORMAT  # a run keeps that of the folder which it was begun in

    @abstractmethod
    def archive(self) -> Archive: ...

    @staticmethod
    @abstractmethod
    def read(archive: Archive, manifest: dict[str, Any]) -> Data: ...

    @abstractmethod
    def checked(self, content: bytes, proofs: bool = True) -> Entry:
        """Raises VerificationError unless the file proves what it claims. Batches may rest on other entries."""

    @abstractmethod
    def merged(self, old: Entry, new: Entry) -> Entry:
        """The best of two attempts at a unit that were both cut short."""

    def supersedes(self, old: Run) -> bool:
        """Whether ``old``, of an earlier format, asks what this run does but cannot be continued by it."""
        return False

    def is_complete(self, name: str) -> bool:
        return getattr(self.ledger.get(name), "complete", False)

    def keep(self, name: str, entry: Any) -> None:
        """Record a unit's result. A complete one stands alone and for good, so resuming changes no answer."""
        if not self.is_complete(name):
            alone = entry.complete or name not in self.ledger
            self.ledger[name] = entry if alone else self.merged(self.ledger[name], entry)
            if self.on_keep is not None:
                self.on_keep(name, self.ledger[name])

    def batches(self, n_targets: int, size: int) -> dict[str, range]:
        """Those that are left to do, by name."""
        every = {f"batch-{i:07}": range(i, min(i + size, n_targets)) for i in range(0, n_targets, size)}
        return {name: batch for name, batch in every.items() if not self.is_complete(name)}
