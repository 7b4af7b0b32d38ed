"""A run of `audit`: its data as stored, and its checker."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

from ...evidence.model.check import Question
from ...evidence.model.findings import Finding, Findings
from ...evidence.model.region import Region
from ..archive import Archive, packed, unpacked
from ..run import Run
from .case import ARRAYS, NAMES, Case


@dataclass(frozen=True, eq=False)
class Entry:
    """Checked findings. Their planes stay compressed, as in the file: they are far larger than the rest."""

    content: bytes
    complete: bool
    findings: tuple[Finding, ...]
    regions: dict[int, Region] = field(default_factory=dict)

    @classmethod
    def of(cls, found: Findings, regions: dict[int, Region], content: bytes | None = None) -> Entry:
        light = (
            Finding(
                f.target,
                None,
                f.floor and replace(f.floor, planes=()),
                f.flips and replace(f.flips, plane=None),
                f.reason,
            )
            for f in found.findings
        )
        return cls(content or packed(found.to_json()), found.complete, tuple(light), regions)


class AuditRun(Run[Case, Entry]):
    question = "audit"

    @cached_property
    def checker(self) -> Question:
        case = self.dataset
        return Question(case.form, case.X, case.y, case.weights, case.flippable, case.targets, case.desired)

    @property
    def regions(self) -> dict[int, Region]:
        return self.ledger["shared"].regions if "shared" in self.ledger else {}

    def archive(self) -> Archive:
        return Archive.of(self.dataset, ARRAYS, NAMES)

    @staticmethod
    def read(archive: Archive, manifest: dict[str, Any]) -> Case:
        return Case.read(archive, manifest)

    def checked(self, content: bytes, proofs: bool = True) -> Entry:
        found = Findings.from_json(unpacked(content))
        if not proofs:
            found = Findings(found.complete, tuple(replace(finding, floor=None) for finding in found.findings))
        for finding in found.findings:
            self.checker.check(finding, self.regions)
        return Entry.of(found, self.checker.regions(found), content)

    def merged(self, old: Entry, new: Entry) -> Entry:
        """Both ladders of boxes start alike, so the longer one serves the findings of both attempts."""
        if old.regions or new.regions:
            return max(old, new, key=lambda entry: len(entry.regions))
        findings = [finding for e in (old, new) for finding in Findings.from_json(unpacked(e.content)).findings]
        return Entry.of(Findings(False, tuple({_claims(finding): finding for finding in findings}.values())), {})


def _claims(finding: Finding) -> tuple[int, int, int]:
    return finding.target, finding.floor.bound if finding.floor else 0, len(finding.flips.rows) if finding.flips else 0
