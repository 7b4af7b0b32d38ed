"""An audit in plain words. Users' ids and labels are quoted, so control characters stay harmless."""

from __future__ import annotations

from collections import Counter
from textwrap import shorten
from typing import TYPE_CHECKING

from ...data.errors import counted, quoted
from ..phrases import aligned, brief, fragility, span
from .case import Case

if TYPE_CHECKING:
    from .results import AuditResults, Decision

QUESTION = "Question: how many training labels must be flipped before THIS model, trained again, changes its decision?"
CAVEAT = "The rows are one set that works, among others. They are not evidence that any row is mislabelled."
SHOWN, SHOWN_ROWS = 10, 25
STATUSES = {
    "impossible": "cannot be changed by flipping the rows that can be edited",
    "not found": "withstood every set that was tried, which proves no more than the lower bound",
    "cut short": "ran out of time: the bounds hold, but more time may tighten them",
    "not reproduced": "could not be audited: a clean refit does not give the fitted model's decision",
}


def model_lines(case: Case) -> list[str]:
    model = case.model
    lines = [f"Model: {shorten(model['name'], 300, placeholder=' ...')}"]
    if model["threshold"] is not None:
        response = "probability" if model["response"] == "predict_proba" else "score"
        positive = quoted(case.classes[model["positive"]])
        lines.append(f"Cut-off: {positive} where its {response} is {model['threshold']:g} or more.")
    if not case.flippable.all():
        lines.append(f"{case.flippable.sum():,} of {counted(len(case.y), 'training row')} can be edited.")
    if (case.weights != 1).any():
        lines.append(f"The rows have weights from {case.weights.min():g} to {case.weights.max():g}.")
    return lines + [f"Warning: {warning}" for warning in model["warnings"]]


def findings_lines(results: AuditResults) -> list[str]:
    statuses, reasons = Counter(item.status for item in results), Counter(item.reason for item in results if item.lower)
    lines = [f"{counted(len(results), 'decision')}; the number of flips is known exactly for {statuses['exact']:,}."]
    if settled := sum(item.upper == 0 for item in results):
        lines.append(f"{settled:,} of them had the desired class already.")
    lines += [f"{statuses[status]:,} of them {words}." for status, words in STATUSES.items() if statuses[status]]
    return lines + [
        f"For {count:,} of them the lower bound is only the trivial 1: {reason}."
        for reason, count in reasons.items()
        if reason
    ]


def summary(results: AuditResults) -> str:
    lines = [QUESTION, *model_lines(results.dataset), "", *findings_lines(results), ""]
    shares = [(f"{k:,}", *(f"{share:.1%}" for share in results.shares(k))) for k in results.budgets()]
    lines += aligned([("flips", "proven safe", "shown breakable"), *shares])
    fragile = sorted(results, key=fragility)[:SHOWN]
    lines += ["", f"The {SHOWN} decisions that take the fewest flips:"] if len(results) > SHOWN else [""]
    table = [
        (quoted(i.id), quoted(i.prediction), quoted(i.desired), brief(i.lower, i.upper), i.status) for i in fragile
    ]
    lines += aligned([("target", "decision", "desired", "flips", "status"), *table])
    if recurring := results.recurring(5):
        rows = ", ".join(f"{quoted(id)} ({count:,})" for id, count in recurring)
        lines += ["", f"Training rows in the most targets' sets: {rows}.", CAVEAT]
    return "\n".join(lines)


def explanation(case: Case, item: Decision) -> str:
    subject = quoted(case.classes[case.model["positive"]] if len(case.classes) == 2 else item.desired)

    def scored(score: float | None, probability: float | None) -> str:
        return f"score {score:.4g}" + ("" if probability is None else f", probability of {subject} {probability:.4g}")

    lines = [QUESTION, *model_lines(case), ""]
    before = scored(item.score, item.probability)
    lines.append(f"Target {quoted(item.id)} gets the decision {quoted(item.prediction)} ({before}).")
    if item.status == "not reproduced":
        cure = "Give the rows, weights and random_state that it was trained with, or give the model unfitted."
        return "\n".join([*lines, f"It was not audited: {item.reason}. {cure}"])
    if item.upper == 0:
        return "\n".join([*lines, "That is the desired class already, so no flip is needed."])
    if item.status == "impossible":
        return "\n".join([*lines, f"No flips of the rows that can be edited give it {quoted(item.desired)}."])
    lines.append(f"The number of flips that gives it {quoted(item.desired)} is {span(item.lower, item.upper)}.")
    if item.lower > 1:
        lines.append(
            f"A checked proof shows that no fewer than {item.lower:,} tip the exact minimiser of its objective."
        )
    elif item.reason:
        lines.append(f"The lower bound is only the trivial one: {item.reason}.")
    if item.status in STATUSES:
        lines.append(f"It {STATUSES[item.status]}.")
    if item.upper is not None:
        after = scored(item.score_after, item.probability_after)
        lines += [f"A fresh fit with these labels changed gave it {quoted(item.desired)} ({after}):", ""]
        rows = [tuple(map(quoted, row)) for row in zip(item.flip_ids, item.old_labels, item.new_labels, strict=True)]
        lines += aligned([("row", "old label", "new label"), *rows[:SHOWN_ROWS]])
        if len(rows) > SHOWN_ROWS:
            lines.append(f"and {len(rows) - SHOWN_ROWS:,} more: see flip_ids, or flipbound explain --rows.")
        lines += ["", CAVEAT]
    return "\n".join(lines)
