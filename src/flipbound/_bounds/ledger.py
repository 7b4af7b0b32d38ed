"""A run's checked evidence, by unit of work."""

from __future__ import annotations

from dataclasses import dataclass

from flipbound.evidence.bounds.bundle import Bundle, OwnResult, Witness
from flipbound.runs.archive import packed, unpacked


@dataclass(frozen=True, eq=False)
class BoundsEntry:
    """A checked bundle. Its proofs stay compressed, as in its file: they are far larger than the rest."""

    content: bytes
    witnesses: tuple[Witness, ...]
    bounds: dict[int | None, int]
    targets: tuple[int, ...]
    complete: bool
    own: tuple[OwnResult, ...]

    @classmethod
    def of(cls, bundle: Bundle, content: bytes | None = None) -> BoundsEntry:
        bounds = {claim.target: claim.bound for claim in sorted(bundle.proofs, key=lambda claim: claim.bound)}
        return cls(
            content or packed(bundle.to_json()), bundle.witnesses, bounds, bundle.targets, bundle.complete, bundle.own
        )


def parse(content: bytes) -> Bundle:
    return Bundle.from_json(unpacked(content))
