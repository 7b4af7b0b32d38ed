"""What an audit of a list of models gives back."""

from __future__ import annotations

from dataclasses import replace
from statistics import median_low
from typing import Any

from flipbound._audit.decision import Decision
from flipbound._audit.results import AuditResults
from flipbound.errors import quoted
from flipbound.report.content import ReportWords, Section
from flipbound.utils.phrases import aligned, brief

ALONE = "Each model alone"


class JointResults(AuditResults):
    """The results for a list of models, which also show each model alone."""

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
