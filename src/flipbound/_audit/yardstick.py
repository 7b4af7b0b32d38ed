"""The yardstick: how many decisions random changes moved, in refits of the user's model."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

from flipbound.errors import VerificationError
from flipbound.evidence.reading import in_format, optional, whole

YARDSTICK = "yardstick"  # its name in the ledger, and its key in that file
Draw = tuple[int, int]  # a number of changes, and which of the draws of so many


@dataclass(frozen=True)
class Yardstick:
    """It is a record and no proof: the checker cannot repeat a refit."""

    moved: dict[Draw, int | None] = field(default_factory=dict)  # open targets; None if the fit failed

    def at(self, k: int) -> list[int]:
        """For each fit with k random changes, the targets that it moved."""
        return [count for (changes, _), count in self.moved.items() if changes == k and count is not None]

    def to_json(self) -> list[dict[str, int | None]]:
        return [{"changes": k, "draw": draw, "moved": count} for (k, draw), count in sorted(self.moved.items())]

    @classmethod
    def from_json(cls, data: Any, n_open: int) -> Yardstick:
        with in_format():
            moved = {(whole(fit["changes"]), whole(fit["draw"])): optional(whole, fit["moved"]) for fit in data}
        if not all(0 <= (count or 0) <= n_open for count in moved.values()):
            raise VerificationError("a random fit moves more targets than there are to move")
        return cls(moved)
