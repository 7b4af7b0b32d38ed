"""A run of `bounds`: its data as stored, and its checked evidence."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from flipbound.data.dataset import Dataset
from flipbound.evidence.bounds.bundle import Bundle, LowerBound, OwnResult, Witness
from flipbound.evidence.bounds.problem import Problem, Targets
from flipbound.evidence.bounds.stored import plain_bundle, read_bundle
from flipbound.runs.archive import Archive, packed, unpacked
from flipbound.runs.run import Run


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
        content = content or packed(plain_bundle(bundle))
        return cls(content, bundle.witnesses, bounds, bundle.targets, bundle.complete, bundle.own)


def parse(content: bytes) -> Bundle:
    return read_bundle(unpacked(content))


NAMES = ("classes", "row_ids", "target_ids", "feature_names")


class BoundsRun(Run[Dataset, BoundsEntry]):
    question = "bounds"

    @cached_property
    def problem(self) -> Problem:
        return Problem(self.dataset.X, self.dataset.y)

    @cached_property
    def targets(self) -> Targets:
        return Targets(self.dataset.targets, self.dataset.desired)

    def archive(self) -> Archive:
        return Archive.of(self.dataset, ("y", "desired", "positions", "X", "targets"), NAMES)

    @staticmethod
    def read(archive: Archive, manifest: dict[str, Any]) -> Dataset:
        names = {name: archive.names[name] for name in NAMES}
        if len(names["classes"]) != 2 or not names["row_ids"]:
            raise ValueError("there must be two classes and some rows")
        return Dataset(
            X=archive.matrix("X", "row_ids"),
            y=archive.vector("y", "row_ids", np.int8, (-1, 1)),
            targets=archive.matrix("targets", "target_ids"),
            desired=archive.vector("desired", "target_ids", np.int8, (-1, 1)),
            positions=archive.arrays["positions"],
            notes=tuple(manifest["notes"]),
            encoding=manifest["encoding"],
            source=manifest["inputs"],
            **names,
        )

    @staticmethod
    def method_in_words(method: dict[str, Any] | None) -> dict[str, Any]:
        settings = {f"Algorithm 1's {key}": value for key, value in (method or {}).items()}
        return {"the method": "robustrange" if method else "flipbound", **settings}

    def checked(self, content: bytes, proofs: bool = True) -> BoundsEntry:
        bundle = parse(content)
        bundle = bundle if proofs else replace(bundle, proofs=())
        bundle.check(self.problem, self.targets)
        return BoundsEntry.of(bundle, content)

    def recalled(self, content: bytes) -> BoundsEntry:
        return BoundsEntry.of(parse(content), content)

    def merged(self, old: BoundsEntry, new: BoundsEntry) -> BoundsEntry:
        if old.own or new.own:  # these name their witnesses by position, and are not mixed
            return max(new, old, key=lambda entry: (len(entry.witnesses), sum(entry.bounds.values())))
        first, second = parse(old.content), parse(new.content)
        best: dict[int | None, LowerBound] = {
            claim.target: claim for claim in sorted(first.proofs + second.proofs, key=lambda claim: claim.bound)
        }
        witnesses = {witness.hyperplane.tobytes(): witness for witness in first.witnesses + second.witnesses}
        return BoundsEntry.of(replace(second, witnesses=tuple(witnesses.values()), proofs=tuple(best.values())))
