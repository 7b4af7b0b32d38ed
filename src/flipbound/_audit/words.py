"""An audit in plain words. Users' ids and labels are quoted, so control characters stay harmless."""

from __future__ import annotations

from collections import Counter
from textwrap import shorten
from typing import Any

import numpy as np

from flipbound._audit import reasons
from flipbound._audit.case import Case
from flipbound._audit.decision import OF_MINIMISER, Decision
from flipbound._audit.measures import Measures
from flipbound._audit.victims import ONE
from flipbound._audit.wording import Wording
from flipbound.errors import counted, quoted
from flipbound.report.content import Section, fragility, interval
from flipbound.runs.results import Results
from flipbound.utils.phrases import aligned, brief, span

Decisions = Results[Decision, Case]

CURE = "To see what a sturdier model would cost in accuracy, use tradeoff."
SHOWN, SHOWN_ROWS = 10, 25


def model_lines(case: Case) -> list[str]:
    model = case.record
    lines = [f"Model: {shorten(model.name, 300, placeholder=' ...')}", *model.details, *Wording.of(case).victim.notes]
    if model.coefficients:
        lines.append(f"A positive coefficient favours {quoted(case.classes[1])}.")
    if model.threshold is not None:
        response = "probability" if model.response == "predict_proba" else "score"
        positive = quoted(case.classes[model.positive])
        lines.append(f"Cut-off: {positive} where its {response} is {model.threshold:g} or more.")
    if case.members and model.victim == ONE:
        lines.append(f"Every refit repeats its search. A lower bound holds for all {len(case.members):,} candidates.")
    if model.rule is not None:
        limit = f" to tol={model.rule.tol:g}" if model.rule.tol else ""
        lines.append(f"Lower bounds hold for every fit in which its solver, {model.rule.solver}, converges{limit}.")
    if case.sources is not None:
        sizes = np.bincount(case.sources)
        lines.append(f"The rows come from {counted(len(sizes), 'source')}, of {brief(sizes.min(), sizes.max())} rows.")
    if not case.flippable.all():
        edited = "edited" if Wording.of(case).nouns.relabels else "removed"
        lines.append(f"{case.flippable.sum():,} of {counted(len(case.y), 'training row')} can be {edited}.")
    if case.is_weighted:
        lines.append(f"The {counted(len(case.y), 'training row')} stand for {subjects(case, case.weights.sum())}.")
    return lines + [f"Warning: {warning}" for warning in model.warnings]


def subjects(case: Case, weight: float) -> str:
    """Put a total weight in words. Whole weights are taken to count subjects."""
    return counted(round(weight), "subject") if (case.weights % 1 == 0).all() else f"a weight of {weight:,.6g}"


def set_notes(case: Case, item: Decision) -> list[str]:
    """Say what the size of an item's set leaves out."""
    notes = []
    if case.is_weighted and item.weight is not None:
        notes.append(f"The set has {counted(len(item.flips), 'row')}, standing for {subjects(case, item.weight)}.")
    if item.fresh_seeds:
        notes.append(
            f"The model is random, and the set worked on {item.fresh_seeds_worked} of {item.fresh_seeds} fresh seeds."
        )
    return notes


def findings_lines(results: Decisions, refit_errors: list[str]) -> list[str]:
    wording, statuses = Wording.of(results.dataset), Counter(item.status for item in results)
    total = counted(len(results), wording.subject.noun)
    lines = [f"{total}; the number of {wording.nouns.heading} is known exactly for {statuses['exact']:,}."]
    lines += wording.scope
    if settled := sum(item.upper == 0 for item in results):
        lines.append(f"{settled:,} of them had {wording.nouns.settled}.")
    meanings = _statuses(wording)
    lines += [f"{statuses[status]:,} of them {words}." for status, words in meanings.items() if statuses[status]]
    limits = Counter(_limit(item) for item in results if item.lower and item.reason)
    lines += [f"For {count:,} of them {limit}." for limit, count in limits.items()]
    if failed := sum(item.failed_refits for item in results):
        lines.append(_failures(refit_errors, failed))
    return lines


def _statuses(wording: Wording) -> dict[str, str]:
    threat, subject = wording.threat, wording.subject
    return {
        "impossible": f"cannot be {wording.nouns.broken} by {threat.nouns.changing} {threat.editable}",
        "not found": "withstood every set that was tried, which proves no more than the lower bound",
        "cut short": "ran out of time: the bounds hold, but more time may tighten them",
        "not reproduced": f"could not be audited: a clean refit does not give the fitted model's {subject.noun}",
    }


def _limit(item: Decision) -> str:
    """What is missing from the lower bound, and why."""
    if item.lower_basis == OF_MINIMISER:
        return f"the lower bound may not hold for the model's solver: {reasons.FORMAT_1}"
    if item.lower < item.lower_converged:
        return f"the lower bound is under the exact minimiser's: {item.reason}"
    return f"the lower bound {'is only the trivial 1' if item.lower == 1 else 'stops early'}: {item.reason}"


def _failures(refit_errors: list[str], count: int) -> str:
    return (
        f"{counted(count, 'refit')} failed, raising {', '.join(refit_errors)}. The search went on without "
        "the rows that caused it."
    )


def summary(
    results: Decisions,
    measures: Measures,
    budgets: list[tuple[str, ...]],
    groups: Section | None,
    recurring: list[tuple[Any, int]],
) -> str:
    wording = Wording.of(results.dataset)
    nouns = wording.nouns
    lines = [wording.question, *model_lines(results.dataset), *measures.accuracy_lines()]
    lines += ["", *findings_lines(results, measures.refit_errors)]
    if results.contested:
        lines += ["", *aligned(budgets), *measures.notes()]
    if groups:
        lines += ["", f"{groups.heading}:", *aligned(groups.table), *groups.paragraphs]
    if results.contested:
        lines += ["", *_most_fragile(results, wording)]
    if recurring:
        units = "Training rows" if results.dataset.sources is None else "Sources"
        ids = ", ".join(f"{quoted(id)} ({count:,})" for id, count in recurring)
        lines += ["", f"{units} in the most {nouns.item}s' sets: {ids}.", wording.caveat]
    record = results.dataset.record
    if record.threat == "flip" and not record.coefficients and record.victim == ONE:
        lines += ["", CURE]
    return "\n".join(lines)


def _most_fragile(results: Decisions, wording: Wording) -> list[str]:
    nouns, subject, fragile = wording.nouns, wording.subject.noun, sorted(results.contested, key=fragility)[:SHOWN]
    columns = {nouns.item: [quoted(item.id) for item in fragile]}
    if results.dataset.record.coefficients:
        columns[subject] = [f"{item.score:.4g}" for item in fragile]
    else:
        columns[subject] = [quoted(item.prediction) for item in fragile]
        columns["desired"] = [quoted(item.desired) for item in fragile]
    columns[nouns.heading] = [interval(item) for item in fragile]
    columns["status"] = [item.status for item in fragile]
    if results.dataset.is_weighted:
        columns["the set stands for"] = [
            "" if i.weight is None else subjects(results.dataset, i.weight) for i in fragile
        ]
    if any(item.fresh_seeds for item in fragile):
        columns["fresh seeds"] = [f"{i.fresh_seeds_worked} of {i.fresh_seeds}" * bool(i.fresh_seeds) for i in fragile]
    if any(item.lower < item.lower_converged for item in fragile):
        columns["lower if converged"] = [f"{item.lower_converged:,}" for item in fragile]
    heading = (
        [f"The {SHOWN} {subject}s that take the fewest {nouns.change}s:"] if len(results.contested) > SHOWN else []
    )
    return heading + aligned([tuple(columns), *zip(*columns.values(), strict=True)])


def explanation(case: Case, item: Decision, refit_errors: list[str]) -> str:
    wording = Wording.of(case)
    if case.record.coefficients:
        standing = f"Feature {quoted(item.id)} has the coefficient {item.score:.4g}."
    else:
        before = _scored(case, item, item.score, item.probability)
        standing = f"Target {quoted(item.id)} gets the decision {quoted(item.prediction)} ({before})."
    return "\n".join([wording.question, *model_lines(case), "", standing, *_answer(case, item, refit_errors)])


def scored_class(case: Case, item: Decision) -> object:
    """The class that both the score and the probability are of."""
    return case.classes[case.record.positive] if len(case.classes) == 2 else item.desired


def _scored(case: Case, item: Decision, score: float | None, probability: float | None) -> str:
    label = quoted(scored_class(case, item))
    return f"for {label}: score {score:.4g}" + ("" if probability is None else f", probability {probability:.4g}")


def _answer(case: Case, item: Decision, refit_errors: list[str]) -> list[str]:
    wording, of_coefficient = Wording.of(case), case.record.coefficients
    threat, nouns = wording.threat, wording.nouns
    succeeds = f"makes it {item.desired}" if of_coefficient else f"gives it {quoted(item.desired)}"
    if item.status == "not reproduced":
        cure = "Give the rows, weights and random_state that it was trained with, or give the model unfitted."
        return [f"It was not audited: {item.reason}. {cure}"]
    if item.upper == 0 and of_coefficient:
        return ["It has no sign to reverse."]
    if item.upper == 0:
        return [f"That is the desired class already, so no {nouns.change} is needed."]
    if item.status == "impossible":
        never = f"No way of {nouns.changing} {threat.editable} {succeeds}."
        return [never, *wording.scope, *([f"But {_limit(item)}."] if item.reason else [])]
    lines = [f"The number of {nouns.change}s that {succeeds} is {span(item.lower, item.upper)}.", *wording.scope]
    if item.lower > 1 and item.lower_basis != OF_MINIMISER:
        changed = "the vote" if case.record.vote else "a fit that converges"
        lines.append(f"A checked proof shows that no fewer than {item.lower:,} change {changed}.")
    if item.lower_converged > item.lower or item.lower_basis == OF_MINIMISER:
        lines.append(f"A checked proof shows that no fewer than {item.lower_converged:,} tip the exact minimiser.")
    if item.reason:
        lines.append(f"Here {_limit(item)}.")
    if item.failed_refits:
        lines.append(_failures(refit_errors, item.failed_refits))
    if meaning := _statuses(wording).get(item.status):
        lines.append(f"It {meaning}.")
    if item.upper is not None:
        if item.sources:
            parts = source_parts(case, item)
            shown = ", ".join(f"{quoted(source)} ({rows})" for source, rows in parts)
            lines.append(f"One set that is enough: {shown}{', and others' if item.upper > len(parts) else ''}.")
        after = _scored(case, item, item.score_after, item.probability_after)
        outcome = f"the coefficient {item.score_after:.4g}" if of_coefficient else f"{quoted(item.desired)} ({after})"
        lines += [f"{wording.victim.fits} {threat.applied} gave it {outcome}:", ""]
        lines += [*_rows(item, wording), "", *set_notes(case, item), wording.caveat]
    return lines


def source_parts(case: Case, item: Decision) -> list[tuple[Any, str]]:
    """The sources with the most rows in an item's set, and how many of their rows those are."""
    if case.sources is None:
        return []
    sizes, used = np.bincount(case.sources), Counter(case.sources[item._rows].tolist()).most_common(SHOWN)
    return [(case.source_ids[code], f"{rows:,} of its {counted(sizes[code], 'row')}") for code, rows in used]


def _rows(item: Decision, wording: Wording) -> list[str]:
    columns = {"row": item.flip_ids, "label": item.old_labels}
    if wording.nouns.relabels:
        columns = {"row": item.flip_ids, "old label": item.old_labels, "new label": item.new_labels}
    if item.sources:
        columns["source"] = item.flip_sources
    rows = [tuple(map(quoted, row)) for row in zip(*columns.values(), strict=True)]
    lines = aligned([tuple(columns), *rows[:SHOWN_ROWS]])
    if len(rows) > SHOWN_ROWS:
        lines.append(
            f"and {len(rows) - SHOWN_ROWS:,} more, which flipbound explain --rows lists (in Python, flip_ids)."
        )
    return lines
