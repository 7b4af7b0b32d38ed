"""From checked findings to a target's interval. See "What `verify` does" in docs/reference/audit-evidence.md."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from flipbound.evidence.audit.findings import STOPPED_SHORT, UNCONVERGED, Attack, Finding
from flipbound.evidence.audit.threats import Threat


@dataclass(frozen=True, eq=False)
class Conclusion:
    lower: int  # for the user's solver
    lower_converged: int  # for the exact minimiser
    upper: int | None
    attack: Attack | None

    @classmethod
    def of(cls, findings: Sequence[Finding], threat: Threat, solver_kept_its_rule: bool) -> Conclusion:
        """The best of the findings for one target whose decision is not the desired one yet."""
        claims = [claim for finding in findings for claim in finding.certificates]
        of_solver = [claim for claim in claims if claim.coverage >= 1 and solver_kept_its_rule]
        attacks = [finding.attack for finding in findings if finding.attack]
        attack = min(attacks, key=lambda attack: threat.count(attack.rows), default=None)
        return cls(
            lower=max((claim.bound for claim in of_solver), default=1),
            lower_converged=max((claim.bound for claim in claims), default=1),
            upper=threat.count(attack.rows) if attack else None,
            attack=attack,
        )

    def status(self, most_changes: int, complete: bool) -> str:
        if self.lower == self.upper:
            return "exact"
        if self.lower > most_changes:
            return "impossible"
        if not complete:
            return "cut short"
        return "not found" if self.upper is None else "bounded"


def solver_miss(by_target: Iterable[Sequence[Finding]], threat: Threat) -> str:
    """How the solver failed its stopping rule in any fit of a run, or "". One miss voids all claims about it."""
    misses = set()
    for findings in by_target:
        misses |= {finding.refits.miss for finding in findings}
        conclusion = Conclusion.of(findings, threat, solver_kept_its_rule=True)
        if conclusion.upper is not None and conclusion.upper < conclusion.lower:
            misses.add(STOPPED_SHORT)
    return next((miss for miss in (UNCONVERGED, STOPPED_SHORT) if miss in misses), "")
