"""A run for a list of models: an ordinary audit of each, and the sets that change them all, in one folder."""

from __future__ import annotations

from dataclasses import dataclass, fields, replace
from typing import Any

from flipbound._audit.panel.joint.case import JointCase
from flipbound._audit.run import AuditEntry, AuditRun
from flipbound.errors import VerificationError
from flipbound.evidence.reading import in_format, whole
from flipbound.runs.archive import Archive, packed, unpacked


@dataclass(frozen=True, eq=False, kw_only=True)
class MemberEntry(AuditEntry):
    """A file of one model's own audit. It names that model, so that it is checked against the right objective."""

    model: int  # from 1

    @classmethod
    def tagged(cls, entry: AuditEntry, model: int) -> MemberEntry:
        return replace(cls.holding(entry, model), content=packed(unpacked(entry.content) | {"model": model}))

    @classmethod
    def holding(cls, entry: AuditEntry, model: int) -> MemberEntry:
        return cls(**{part.name: getattr(entry, part.name) for part in fields(AuditEntry)}, model=model)


class JointRun(AuditRun):
    question = "joint audit"
    dataset: JointCase

    def member(self, model: int) -> AuditRun:
        """That model's own run. What it keeps is kept here too."""
        suffix = f"-model-{model}"
        ledger: dict[str, AuditEntry] = {
            name.removesuffix(suffix): entry
            for name, entry in self.ledger.items()
            if isinstance(entry, MemberEntry) and entry.model == model
        }

        def keep(name: str, entry: AuditEntry) -> None:
            self.keep(name + suffix, MemberEntry.tagged(entry, model))

        case = self.dataset.members[model - 1]
        return AuditRun(case, self.effort, self.seed, versions=self.versions, ledger=ledger, on_keep=keep)

    def members(self) -> list[AuditRun]:
        return [self.member(model) for model in range(1, len(self.dataset.members) + 1)]

    def archive(self) -> Archive:
        """The first model's, with each other model's parts under its prefix."""
        archives = [(_prefix(model), run.archive()) for model, run in enumerate(self.members(), 1)]
        arrays = {prefix + name: value for prefix, archive in archives for name, value in archive.arrays.items()}
        names = {prefix + name: value for prefix, archive in archives for name, value in archive.names.items()}
        return Archive(arrays, names)

    @staticmethod
    def read(archive: Archive, manifest: dict[str, Any]) -> JointCase:
        members = [AuditRun.read(archive, manifest)]
        while (prefix := _prefix(len(members) + 1)) + "model" in archive.names:
            own = Archive(_under(prefix, archive.arrays), _under(prefix, archive.names))
            members.append(AuditRun.read(own, manifest))
        return JointCase.of(members)

    def checked(self, content: bytes, proofs: bool = True) -> AuditEntry:
        with in_format():
            data = unpacked(content)
            model = whole(data["model"]) if "model" in data else None
        if model is None:
            return super().checked(content, proofs)
        if not 1 <= model <= len(self.dataset.members):
            raise VerificationError(f"there is no model {model}")
        return MemberEntry.holding(self.member(model).checked(content, proofs), model)

    def merged(self, old: AuditEntry, new: AuditEntry) -> AuditEntry:
        if isinstance(new, MemberEntry):
            return MemberEntry.tagged(self.member(new.model).merged(old, new), new.model)
        return super().merged(old, new)

    def with_sets_only(self) -> AuditRun:
        """Without the models' own audits."""
        ledger = {name: entry for name, entry in self.ledger.items() if not isinstance(entry, MemberEntry)}
        return AuditRun(self.dataset, self.effort, self.seed, ledger=ledger)


def _prefix(model: int) -> str:
    return "" if model == 1 else f"model{model}_"


def _under(prefix: str, parts: dict[str, Any]) -> dict[str, Any]:
    return {name.removeprefix(prefix): value for name, value in parts.items() if name.startswith(prefix)}
