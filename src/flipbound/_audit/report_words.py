"""What the report page says of an audit."""

import re
from functools import partial

from flipbound._audit.case import Case
from flipbound._audit.decision import Decision
from flipbound._audit.measures import Measures
from flipbound._audit.victims import STOPPING_RULE
from flipbound._audit.wording import Wording
from flipbound._audit.words import Decisions, findings_lines, model_lines, scored_class, set_notes, source_parts
from flipbound.report.content import ItemColumn, ReportWords, UserText
from flipbound.report.flips import one_at_a_time
from flipbound.report.headline import headline

NAMED_LEVEL = re.compile("the level .*(?= of column )")  # in a reason; it is the value of a cell
REFITS = "Refits are recorded, not repeated, by the checker. Other library versions may shift a fit slightly."

SIGNS_ALONE = (
    "A coefficient is that of the feature as the classifier is given it, beside all the others. Where features "
    "overlap, as the levels of one category do, a sign alone may say little."
)
DECISION_COLUMNS: list[ItemColumn[Decision]] = [
    ItemColumn("Decision", lambda item: item.prediction),
    ItemColumn("Desired", lambda item: item.desired),
]
COEFFICIENT_COLUMNS: list[ItemColumn[Decision]] = [ItemColumn("Coefficient", lambda item: f"{item.score:.4g}")]


def report_words(results: Decisions, measures: Measures, values: bool) -> ReportWords[Decision]:
    case, wording = results.dataset, Wording.of(results.dataset)
    threat, subject, nouns = wording.threat, wording.subject, wording.nouns
    assumptions = [threat.assumption, one_at_a_time(nouns), *wording.victim.assumptions, REFITS]
    if results.run.format == 1 or case.record.vote:  # bounds for the exact minimiser alone, or a model with no solver
        assumptions.remove(STOPPING_RULE)
    if case.record.coefficients:
        assumptions.append(SIGNS_ALONE)
    if values:  # a model's settings can hold cell values, such as an encoder's categories
        assumptions.append(f"The model in full: {case.record.description}")
    findings = [line for line in findings_lines(results, measures.refit_errors) if line not in wording.scope]
    if not values:
        findings = [NAMED_LEVEL.sub("a level", line) for line in findings]
    return ReportWords(
        title=f"{threat.title} of {wording.victim.title or subject.title}",
        headline=headline(results, nouns, subject.noun, subject.verb, subject.none_needed),
        scope=wording.scope,
        question=wording.question,
        caveat=wording.victim.caveat,
        details=[*model_lines(case), *measures.accuracy_lines(), *findings],
        assumptions=assumptions,
        nouns=nouns,
        columns=COEFFICIENT_COLUMNS if case.record.coefficients else DECISION_COLUMNS,
        items_are_rows=not case.record.coefficients,
        item_note=partial(_movement, case),
        budget_columns=measures.columns(),
        budget_notes=measures.notes(),
        accuracy=measures.certified.curve() if measures.certified else None,
    )


def _movement(case: Case, item: Decision) -> list[str | UserText]:
    moves = f"moves from {item.score:.4g} to {item.score_after:.4g}"
    if item.probability is not None:
        moves += f", and its probability from {item.probability:.4g} to {item.probability_after:.4g}"
    parts: list[str | UserText] = ["The coefficient"]
    if not case.record.coefficients:
        parts = ["The score of “", UserText(scored_class(case, item)), "”"]
    parts.append(f" {moves}. The set is {item.upper_basis}.")
    if sources := source_parts(case, item):
        for i, (source, rows) in enumerate(sources):
            parts += [", “" if i else " It takes “", UserText(source), f"” ({rows})"]
        parts.append(", and others." if len(item.sources) > len(sources) else ".")
    return [*parts, *(f" {note}" for note in set_notes(case, item))]
