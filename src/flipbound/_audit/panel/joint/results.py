"""What an audit of a list of models gives back."""

from __future__ import annotations

from dataclasses import replace
from statistics import median_low
from typing import Any

from flipbound._audit.decision import Decision
from flipbound._audit.panel.joint.run import JointRun
from flipbound._audit.results import AuditResults
from flipbound._audit.run import AuditEntry
from flipbound.errors import quoted
from flipbound.evidence.audit.certificate import Bound
from flipbound.evidence.audit.conclusion import Conclusion
from flipbound.evidence.audit.findings import Finding
from flipbound.report.content import ReportWords, Section
from flipbound.utils.phrases import aligned, brief

ALONE = "Each model alone"


class JointResults(AuditResults):
    """A `Decision` for each target. ``members`` has the results of each model's own audit."""

    def __init__(self, run: JointRun, interrupted: bool = False) -> None:
        self.members = [AuditResults(member) for member in run.members()]
        inherited = tuple(_inherited(target, own) for target, own in enumerate(zip(*self.members, strict=True)))
        with_bounds = run.with_sets_only()
        with_bounds.ledger["members"] = AuditEntry(b"", False, inherited)
        super().__init__(with_bounds, interrupted)
        self.run = run

    def _reason(self, conclusion: Conclusion, findings: list[Finding], complete: bool) -> str:
        """A gap between the two lower bounds is some model's own, unless a joint fit missed its stopping rule."""
        inherited = "".join(finding.reason for finding in findings)
        reason = super()._reason(conclusion, findings, complete)
        return reason or (inherited if conclusion.lower < conclusion.lower_converged else "")

    def explain(self, id: Any) -> str:
        table = [("model", "decision", "flips", "status")]
        for number, item in enumerate((member.find(id) for member in self.members), 1):
            table.append((str(number), quoted(item.prediction), brief(item.lower, item.upper), item.status))
        return "\n".join([super().explain(id), "", f"{ALONE}:", *aligned(table)])

    def _report_words(self, values: bool) -> ReportWords[Decision]:
        words = super()._report_words(values)
        table: list[tuple[str, ...]] = [("Model", "Decisions to change", "Median lower", "Median upper")]
        for number, member in enumerate(self.members, 1):
            changing = [item for item in member if item.lower]
            ends = [item.lower for item in changing], [item.upper for item in changing if item.upper]
            table.append((str(number), f"{len(changing):,}", *(f"{median_low(end):,}" if end else "" for end in ends)))
        note = "The flips that it takes to change one model, whatever the others do."
        return replace(words, sections=[*words.sections, Section(ALONE, [note], table)])


def _inherited(target: int, own: tuple[Decision, ...]) -> Finding:
    """A set that changes all models changes each, so every model's checked lower bound holds for the list."""
    of_solver, of_minimiser = max(item.lower for item in own), max(item.lower_converged for item in own)
    claims = Bound(of_solver, coverage=1), Bound(of_minimiser, coverage=0)
    # Where some model is proved to take more if it converges, that is the gap to explain.
    limited = [item.reason if of_minimiser == 1 or item.lower_converged > of_solver else "" for item in own]
    reason = "; ".join(f"for model {number}, {reason}" for number, reason in enumerate(limited, 1) if reason)
    return Finding(target, certificates=tuple(claim for claim in claims if claim.bound > 1), reason=reason)
