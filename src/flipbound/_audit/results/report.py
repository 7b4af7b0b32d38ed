"""What the report page says of an audit."""

import re
from collections.abc import Sequence
from functools import partial
from statistics import median_low

from flipbound._audit.audited import AuditedModel
from flipbound._audit.results.decision import Decision
from flipbound._audit.results.measures import Measures
from flipbound._audit.results.summary import (
    ALONE,
    Decisions,
    findings_lines,
    model_lines,
    set_notes,
    solver_lines,
    source_parts,
    surprises,
)
from flipbound._audit.results.wording import STOPPING_RULE, Wording
from flipbound.report.content import ReportWords, Section, UserText
from flipbound.report.flips import one_at_a_time
from flipbound.report.headline import headline

NAMED_LEVEL = re.compile("the level .*(?= of column )")  # in a reason; it is the value of a cell
REFITS = "Refits are recorded, not repeated, by the checker. Other library versions may shift a fit slightly."


def report_words(
    results: Decisions, members: Sequence[Decisions], measures: Measures, values: bool
) -> ReportWords[Decision]:
    audited, wording = results.dataset, Wording.of(results.dataset)
    threat, subject, nouns = wording.threat, wording.subject, wording.nouns
    assumptions = [threat.assumption, one_at_a_time(nouns), *wording.victim.assumptions, REFITS]
    if results.run.format == 1 or audited.record.vote:  # the first has no bounds for a solver, and the second no solver
        assumptions.remove(STOPPING_RULE)
    if (rule := audited.record.rule) is not None:
        assumptions.append(f"The solver is {rule.solver}{f', with tol={rule.tol:g}' * bool(rule.tol)}.")
    assumptions += solver_lines(results)
    assumptions += subject.assumptions
    if values:  # a model's settings can hold cell values, such as an encoder's categories
        assumptions.append(f"The model in full: {audited.record.description}")
    findings = [line for line in findings_lines(results, measures.refit_errors) if line not in wording.scope]
    if not values:
        findings = [NAMED_LEVEL.sub("a level", line) for line in findings]
    return ReportWords(
        title=f"{threat.title} of {wording.victim.title or subject.title}",
        headline=headline(results, nouns, subject.noun, subject.verb, subject.none_needed),
        scope=wording.scope,
        question=wording.question,
        caveat=wording.victim.caveat,
        details=[*model_lines(audited), *measures.accuracy_lines(), *findings],
        assumptions=assumptions,
        nouns=nouns,
        columns=subject.columns(),
        items_are_rows=audited.question.targets_are_rows,
        item_note=partial(_movement, audited),
        sections=[section for section in (surprises(results), members and _members_section(members)) if section],
        budget_columns=measures.columns(),
        budget_notes=measures.notes(),
        accuracy=measures.certified.curve() if measures.certified else None,
    )


def _members_section(members: Sequence[Decisions]) -> Section:
    table: list[tuple[str, ...]] = [("Model", "Decisions to change", "Median lower", "Median upper")]
    for number, member in enumerate(members, 1):
        changing = [item for item in member if item.lower]
        ends = [item.lower for item in changing], [item.upper for item in changing if item.upper]
        table.append((str(number), f"{len(changing):,}", *(f"{median_low(end):,}" if end else "" for end in ends)))
    note = "The flips that it takes to change one model, whatever the others do."
    return Section(ALONE, [note], table)


def _movement(audited: AuditedModel, item: Decision) -> list[str | UserText]:
    subject = Wording.of(audited).subject
    moves = f"moves from {item.score:.4g} to {item.score_after:.4g}"
    if item.probability is not None:
        moves += f", and its {subject.chance} from {item.probability:.4g} to {item.probability_after:.4g}"
    parts = subject.score(audited, item)
    parts.append(f" {moves}. The set is {item.upper_basis}.")
    if sources := source_parts(audited, item):
        for i, (source, rows) in enumerate(sources):
            parts += [", “" if i else " It takes “", UserText(source), f"” ({rows})"]
        parts.append(", and others." if len(item.sources) > len(sources) else ".")
    return [*parts, *(f" {note}" for note in set_notes(audited, item))]
