"""A run of `audit`: its data as stored, and its checked evidence."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from flipbound._audit.case import ARRAYS, NAMES, Case
from flipbound._audit.yardstick import YARDSTICK, Yardstick
from flipbound.evidence.audit.certificate import Bound, Established, check_lemmas
from flipbound.evidence.audit.check import check_finding
from flipbound.evidence.audit.findings import Finding, Findings
from flipbound.evidence.audit.format1 import upgraded_findings
from flipbound.runs.archive import Archive, packed, unpacked
from flipbound.runs.run import Run


@dataclass(frozen=True, eq=False)
class AuditEntry:
    """One file's checked findings. Their proofs stay compressed, as in the file: they are far larger than the rest."""

    content: bytes
    complete: bool
    findings: tuple[Finding, ...]
    lemmas: Established = field(default_factory=dict)
    yardstick: Yardstick | None = None

    @classmethod
    def of(cls, found: Findings, lemmas: Established, content: bytes | None = None) -> AuditEntry:
        findings = tuple(map(_without_proofs, found.findings))
        return cls(content or packed(found.to_json()), found.complete, findings, lemmas)

    @classmethod
    def of_yardstick(cls, yardstick: Yardstick, complete: bool) -> AuditEntry:
        content = packed(Findings(complete).to_json() | {YARDSTICK: yardstick.to_json()})
        return cls(content, complete, (), yardstick=yardstick)


def _without_proofs(finding: Finding) -> Finding:
    claims = tuple(Bound(certificate.bound, certificate.coverage) for certificate in finding.certificates)
    attack = finding.attack and replace(finding.attack, hyperplane=None)
    return replace(finding, direction=None, certificates=claims, attack=attack)


class AuditRun(Run[Case, AuditEntry]):
    question = "audit"

    @property
    def lemmas(self) -> Established:
        return self.ledger["shared"].lemmas if "shared" in self.ledger else {}

    @property
    def yardstick(self) -> Yardstick:
        return (self.ledger[YARDSTICK].yardstick if YARDSTICK in self.ledger else None) or Yardstick()

    def archive(self) -> Archive:
        case = self.dataset
        optional = tuple(name for name in ("sources", "target_labels") if getattr(case, name) is not None)
        return Archive.of(case, ARRAYS + optional, NAMES if case.sources is None else (*NAMES, "source_ids"))

    @staticmethod
    def read(archive: Archive, manifest: dict[str, Any]) -> Case:
        return Case.read(archive, manifest)

    def checked(self, content: bytes, proofs: bool = True) -> AuditEntry:
        data = unpacked(content)
        found, problem = self._parsed(data), self.dataset.problem
        if YARDSTICK in data:
            yardstick = Yardstick.from_json(data[YARDSTICK], int(self.dataset.open.sum()))
            return AuditEntry(content, found.complete, (), yardstick=yardstick)
        if not proofs:
            found = Findings(found.complete, tuple(replace(finding, certificates=()) for finding in found.findings))
        for finding in found.findings:
            check_finding(problem, finding, self.lemmas)
        return AuditEntry.of(found, check_lemmas(problem, found.lemmas), content)

    def _parsed(self, data: Any) -> Findings:
        form = self.dataset.record.form
        return Findings.from_json(upgraded_findings(data, form.loss if form else None) if self.format == 1 else data)

    def merged(self, old: AuditEntry, new: AuditEntry) -> AuditEntry:
        """Two attempts at a lemma start alike, so the one that got further serves the findings of both."""
        if new.yardstick is not None:  # which went on from the old one
            return new
        attempts = [(entry, self._parsed(unpacked(entry.content))) for entry in (old, new)]
        lemmas = [(lemma, entry) for entry, found in attempts for lemma in found.lemmas]
        furthest = {
            (lemma.kind, lemma.coverage): (lemma, entry) for lemma, entry in sorted(lemmas, key=lambda x: x[0].extent)
        }
        findings = {_claims(finding): finding for _, found in attempts for finding in found.findings}
        both = Findings(False, tuple(findings.values()), tuple(lemma for lemma, _ in furthest.values()))
        return AuditEntry.of(both, {key: entry.lemmas[key] for key, (_, entry) in furthest.items()})

    def supersedes(self, old: Run) -> bool:
        """Whether it audits the same rows and objective. The command's presets have changed their solvers since."""
        ours, theirs = self.dataset, old.dataset
        same_rows = ours.X.shape == theirs.X.shape and all(
            np.array_equal(getattr(ours, name), getattr(theirs, name))
            for name in ("y", "weights", "flippable", "desired", "prediction")
        )
        new_model, old_model = ours.record, theirs.record
        heads = [record.name.rpartition(", then ")[2].partition("(")[0] for record in (new_model, old_model)]
        return (
            same_rows
            and (new_model.threat, new_model.coefficients, ours.source_ids) == (old_model.threat, False, ())
            and (heads[0], new_model.threshold) == (heads[1], old_model.threshold)
            and old_model.form in (None, new_model.form)
            and np.allclose(ours.score, theirs.score, rtol=0.05, atol=0.05)
        )


def _claims(finding: Finding) -> tuple[object, ...]:
    bounds = tuple((certificate.bound, certificate.coverage) for certificate in finding.certificates)
    return finding.target, bounds, len(finding.attack.rows) if finding.attack else 0, finding.refits.miss
