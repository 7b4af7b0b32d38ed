"""A run of `audit` as it is stored: its data, and its checked evidence."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import Any

from flipbound._audit.audited import ARRAYS, NAMES, AuditedModel, jointly
from flipbound.errors import VerificationError
from flipbound.evidence.audit.certificate import Bound, Established, check_lemmas
from flipbound.evidence.audit.check import check_finding
from flipbound.evidence.audit.findings import Finding, Findings, upgraded
from flipbound.evidence.records import in_format, plain, read
from flipbound.runs.archive import Archive, packed, unpacked
from flipbound.runs.run import Run

YARDSTICK = "yardstick"  # its name in the ledger, and its key in that file
LEAST_REFITS = 3  # that a figure of the yardstick must rest on, to be shown
Draw = tuple[int, int]  # a number of changes, and which of the draws of so many


@dataclass(frozen=True)
class RandomFit:
    changes: int
    draw: int
    moved: int | None


@dataclass(frozen=True)
class Yardstick:
    """How many decisions random changes moved. It is a record and no proof: the checker cannot repeat a refit."""

    moved: dict[Draw, int | None] = field(default_factory=dict)  # open targets; None if the fit failed

    def at(self, k: int) -> list[int]:
        """Return how many targets each fit with k random changes moved."""
        return [count for (changes, _), count in self.moved.items() if changes == k and count is not None]

    def to_json(self) -> list[dict[str, int | None]]:
        return list(plain([RandomFit(*draw, count) for draw, count in sorted(self.moved.items())]))

    @classmethod
    def from_json(cls, data: Any, n_open: int) -> Yardstick:
        moved = {(fit.changes, fit.draw): fit.moved for fit in read(data, list[RandomFit])}
        if not all(0 <= (count or 0) <= n_open for count in moved.values()):
            raise VerificationError("a random fit moves more targets than there are to move")
        return cls(moved)


@dataclass(frozen=True, eq=False)
class AuditEntry:
    """One file's checked findings. Their proofs stay compressed, as in the file: they are far larger than the rest."""

    content: bytes
    complete: bool
    findings: tuple[Finding, ...]
    lemmas: Established = field(default_factory=dict)
    yardstick: Yardstick | None = None
    model: int = 0  # from 1, if it is of a member's own audit, so that it is checked against the right objective

    def tagged(self, model: int) -> AuditEntry:
        return replace(self, content=packed(unpacked(self.content) | {"model": model}), model=model)

    @classmethod
    def of(cls, found: Findings, lemmas: Established, content: bytes | None = None) -> AuditEntry:
        findings = tuple(map(_without_proofs, found.findings))
        return cls(content or packed(found.to_json()), found.complete, findings, lemmas)

    @classmethod
    def of_yardstick(cls, yardstick: Yardstick, complete: bool) -> AuditEntry:
        content = packed(Findings(complete).to_json() | {YARDSTICK: yardstick.to_json()})
        return cls(content, complete, (), yardstick=yardstick)


def _without_proofs(finding: Finding) -> Finding:
    claims = tuple(Bound(certificate.bound, certificate.tol_multiple) for certificate in finding.certificates)
    attack = finding.attack and replace(finding.attack, hyperplane=None)
    return replace(finding, direction=None, certificates=claims, attack=attack)


class AuditRun(Run[AuditedModel, AuditEntry]):
    question = "audit"

    @property
    def lemmas(self) -> Established:
        return self.ledger["shared"].lemmas if "shared" in self.ledger else {}

    @property
    def yardstick(self) -> Yardstick:
        return (self.ledger[YARDSTICK].yardstick if YARDSTICK in self.ledger else None) or Yardstick()

    def member(self, model: int) -> AuditRun:
        """Return the own run of a list's model, or of a search's candidate. What it keeps is kept here too."""
        suffix = f"-model-{model}"
        ledger = {name.removesuffix(suffix): replace(e, model=0) for name, e in self.ledger.items() if e.model == model}

        def keep(name: str, entry: AuditEntry) -> None:
            self.keep(name + suffix, entry.tagged(model))

        audited = self.dataset.members[model - 1]
        return AuditRun(audited, self.effort, self.seed, None, None, self.versions, ledger, keep, self.format)

    def members(self) -> list[AuditRun]:
        return [self.member(model) for model in range(1, len(self.dataset.members) + 1)]

    def archive(self) -> Archive:
        """Store the run's parts. A candidate stores only what differs from its search."""
        own, parts = _archive(self.dataset), {}
        for number, member in enumerate(self.dataset.members, 1):
            full = _archive(member)
            arrays = {k: v for k, v in full.arrays.items() if member.X is not self.dataset.X or k.split("_")[0] != "X"}
            names = {k: v for k, v in full.names.items() if k == "model" or v != own.names.get(k)}
            parts[f"candidate{number}_"] = Archive(arrays, names)
        return own.with_parts(parts)

    @staticmethod
    def read(archive: Archive, manifest: dict[str, Any]) -> AuditedModel:
        candidates: list[AuditedModel] = []
        while (part := archive.part(f"candidate{len(candidates) + 1}_")).names:
            has_rows = "X" in part.arrays or "X_data" in part.arrays
            rows = {k: v for k, v in archive.arrays.items() if k.split("_")[0] == "X" and not has_rows}
            candidates.append(AuditedModel.read(Archive(rows | part.arrays, archive.names | part.names), manifest))
        return AuditedModel.read(archive, manifest).with_candidates(candidates)

    def checked(self, content: bytes, proofs: bool = True) -> AuditEntry:
        with in_format():
            data = unpacked(content)
            model = read(data["model"], int) if "model" in data else None
        if model is None:
            return self._checked(content, data, proofs)
        if not 1 <= model <= len(self.dataset.members):
            raise VerificationError(f"there is no model {model}")
        return replace(self.member(model)._checked(content, data, proofs), model=model)

    def _checked(self, content: bytes, data: Any, proofs: bool) -> AuditEntry:
        found, problem = self._parsed(data), self.dataset.problem
        if YARDSTICK in data:
            yardstick = Yardstick.from_json(data[YARDSTICK], int(self.dataset.open.sum()))
            return AuditEntry(content, found.complete, (), yardstick=yardstick)
        if not proofs:
            found = Findings(found.complete, tuple(replace(finding, certificates=()) for finding in found.findings))
        for finding in found.findings:
            check_finding(problem, finding, self.lemmas)
        return AuditEntry.of(found, check_lemmas(problem, found.lemmas), content)

    def recalled(self, content: bytes) -> AuditEntry:
        data = unpacked(content)
        model = data.get("model", 0)
        return replace((self.member(model) if model else self)._unchecked(content, data), model=model)

    def _unchecked(self, content: bytes, data: Any) -> AuditEntry:
        return (
            self._checked(content, data, False) if YARDSTICK in data else AuditEntry.of(self._parsed(data), {}, content)
        )

    def _parsed(self, data: Any) -> Findings:
        form = self.dataset.record.form
        return Findings.from_json(upgraded(data, self.format, form.loss if form else None))

    def merged(self, old: AuditEntry, new: AuditEntry) -> AuditEntry:
        """Merge two attempts. They start each lemma alike, so the one that got further serves the findings of both."""
        if new.model:
            return self.member(new.model).merged(replace(old, model=0), replace(new, model=0)).tagged(new.model)
        if new.yardstick is not None:  # which went on from the old one
            return new
        attempts = [(entry, self._parsed(unpacked(entry.content))) for entry in (old, new)]
        lemmas = [(lemma, entry) for entry, found in attempts for lemma in found.lemmas]
        furthest = {
            (lemma.kind, lemma.tol_multiple): (lemma, entry)
            for lemma, entry in sorted(lemmas, key=lambda x: x[0].extent)
        }
        findings = {_claims(finding): finding for _, found in attempts for finding in found.findings}
        both = Findings(False, tuple(findings.values()), tuple(lemma for lemma, _ in furthest.values()))
        return AuditEntry.of(both, {key: entry.lemmas[key] for key, (_, entry) in furthest.items()})


def _archive(audited: AuditedModel) -> Archive:
    arrays = (name for name in ("sources", "target_labels", "target_groups") if getattr(audited, name) is not None)
    names = (name for name in ("source_ids", "group_ids") if getattr(audited, name))
    return Archive.of(audited, (*ARRAYS, *arrays), (*NAMES, *names))


def _claims(finding: Finding) -> tuple[object, ...]:
    bounds = tuple((certificate.bound, certificate.tol_multiple) for certificate in finding.certificates)
    return finding.target, bounds, len(finding.attack.rows) if finding.attack else 0, finding.refits.miss


class JointRun(AuditRun):
    """The run of a list of models."""

    question = "joint audit"

    def archive(self) -> Archive:
        """Store the first model's parts, and each other model's under its prefix."""
        first, *others = (member.archive() for member in self.members())
        return first.with_parts({f"model{number}_": other for number, other in enumerate(others, 2)})

    @staticmethod
    def read(archive: Archive, manifest: dict[str, Any]) -> AuditedModel:
        members = [AuditedModel.read(archive, manifest)]
        while (prefix := f"model{len(members) + 1}_") + "model" in archive.names:
            members.append(AuditedModel.read(archive.part(prefix), manifest))
        return jointly(members)
