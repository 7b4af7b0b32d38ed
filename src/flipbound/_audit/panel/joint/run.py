"""A run for a list of models: an ordinary audit of each, and the sets that change them all, in one folder."""

from typing import Any

from flipbound._audit.case import Case
from flipbound._audit.panel.joint.case import joint_case
from flipbound._audit.run import AuditRun
from flipbound.runs.archive import Archive


class JointRun(AuditRun):
    question = "joint audit"

    def archive(self) -> Archive:
        """Store the first model's parts, and each other model's under its prefix."""
        first, *others = (member.archive() for member in self.members())
        return first.with_parts({f"model{number}_": other for number, other in enumerate(others, 2)})

    @staticmethod
    def read(archive: Archive, manifest: dict[str, Any]) -> Case:
        members = [Case.read(archive, manifest)]
        while (prefix := f"model{len(members) + 1}_") + "model" in archive.names:
            members.append(Case.read(archive.part(prefix), manifest))
        return joint_case(members)
