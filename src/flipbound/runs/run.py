"""A question, and the checked evidence found for it so far."""

from __future__ import annotations

import datetime as dt
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, ClassVar, Generic, Protocol, TypeVar

from flipbound.report.content import EncodedRows
from flipbound.runs.archive import Archive

FORMAT = 3  # of the run folders that this version starts


@dataclass(frozen=True, match_args=False)  # which makes a protocol's attributes read-only
class Entry(Protocol):
    """One unit of work's checked evidence."""

    content: bytes  # of its file
    complete: bool  # whether the work ran to the end of its budget


DataT = TypeVar("DataT", bound=EncodedRows)
EntryT = TypeVar("EntryT", bound=Entry)


@dataclass(frozen=True, eq=False)
class Run(ABC, Generic[DataT, EntryT]):
    question: ClassVar[str]

    dataset: DataT
    effort: str
    seed: int
    train_path: str | None = None  # as seen from the run folder
    method: dict[str, Any] | None = None  # the settings of a paper's method, if it is not flipbound's own
    versions: dict[str, str] | None = None  # of the packages that began the run, if it comes from a folder
    ledger: dict[str, EntryT] = field(default_factory=dict)
    on_keep: Callable[[str, EntryT], None] | None = None
    format: int = FORMAT  # a run keeps that of the folder which it was begun in
    checked_on: dt.date | None = None  # the day of an earlier check, if the ledger was recalled on the strength of it

    @abstractmethod
    def archive(self) -> Archive: ...

    @staticmethod
    @abstractmethod
    def read(archive: Archive, manifest: dict[str, Any]) -> DataT: ...

    @abstractmethod
    def checked(self, content: bytes, proofs: bool = True) -> EntryT:
        """Raises VerificationError unless the file proves what it claims. Batches may rest on other entries."""

    @abstractmethod
    def recalled(self, content: bytes) -> EntryT:
        """Parse a file without checking it. Only for bytes that `checked` has passed, and only to read results."""

    @abstractmethod
    def merged(self, old: EntryT, new: EntryT) -> EntryT:
        """Keep the best of two attempts at a unit that were both cut short."""

    @staticmethod
    def method_in_words(method: dict[str, Any] | None) -> dict[str, Any]:
        """Put each setting of a stored method under the name that a message gives it."""
        return method or {}

    def is_complete(self, name: str) -> bool:
        return name in self.ledger and self.ledger[name].complete

    def keep(self, name: str, entry: EntryT) -> None:
        """Record a unit's result. A complete one stands alone and for good, so resuming changes no answer."""
        if not self.is_complete(name):
            alone = entry.complete or name not in self.ledger
            self.ledger[name] = entry if alone else self.merged(self.ledger[name], entry)
            if self.on_keep is not None:
                self.on_keep(name, self.ledger[name])

    def batches(self, n_targets: int, size: int) -> dict[str, range]:
        """Return the batches that are left to do, by name."""
        every = {f"batch-{i:07}": range(i, min(i + size, n_targets)) for i in range(0, n_targets, size)}
        return {name: batch for name, batch in every.items() if not self.is_complete(name)}
