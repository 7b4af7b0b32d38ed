"""An audit in plain words. Users' ids and labels are quoted, so control characters stay harmless."""

from __future__ import annotations

from collections import Counter
from textwrap import shorten

from flipbound._audit import reasons
from flipbound._audit.case import Case
from flipbound._audit.decision import OF_MINIMISER, Decision
from flipbound.errors import counted, quoted
from flipbound.report.content import fragility
from flipbound.runs.results import Results
from flipbound.utils.phrases import aligned, brief, span

Decisions = Results[Decision, Case]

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
    model = case.record
    lines = [f"Model: {shorten(model.name, 300, placeholder=' ...')}"]
    if model.threshold is not None:
        response = "probability" if model.response == "predict_proba" else "score"
        positive = quoted(case.classes[model.positive])
        lines.append(f"Cut-off: {positive} where its {response} is {model.threshold:g} or more.")
    if model.rule is not None:
        limit = f" to tol={model.rule.tol:g}" if model.rule.tol else ""
        lines.append(f"Lower bounds hold for every fit in which its solver, {model.rule.solver}, converges{limit}.")
    if not case.flippable.all():
        lines.append(f"{case.flippable.sum():,} of {counted(len(case.y), 'training row')} can be edited.")
    if (case.weights != 1).any():
        lines.append("The rows have weights.")
    return lines + [f"Warning: {warning}" for warning in model.warnings]


def findings_lines(results: Decisions, refit_errors: list[str]) -> list[str]:
    statuses = Counter(item.status for item in results)
    lines = [f"{counted(len(results), 'decision')}; the number of flips is known exactly for {statuses['exact']:,}."]
    if settled := sum(item.upper == 0 for item in results):
        lines.append(f"{settled:,} of them had the desired class already.")
    lines += [f"{statuses[status]:,} of them {words}." for status, words in STATUSES.items() if statuses[status]]
    limits = Counter(_limit(item) for item in results if item.lower and item.reason)
    lines += [f"For {count:,} of them {limit}." for limit, count in limits.items()]
    if failed := sum(item.failed_refits for item in results):
        lines.append(_failures(refit_errors, failed))
    return lines


def _limit(item: Decision) -> str:
    """What is missing from the lower bound, and why."""
    if item.lower_basis == OF_MINIMISER:
        return f"the lower bound may not hold for the model's solver: {reasons.FORMAT_1}"
    if item.lower < item.lower_converged:
        return f"the lower bound is under the exact minimiser's: {item.reason}"
    return f"the lower bound is only the trivial 1: {item.reason}"


def _failures(refit_errors: list[str], count: int) -> str:
    return (
        f"{counted(count, 'refit')} failed, raising {', '.join(refit_errors)}. The search went on without "
        "the rows that caused it."
    )


def summary(results: Decisions, refit_errors: list[str]) -> str:
    lines = [QUESTION, *model_lines(results.dataset), "", *findings_lines(results, refit_errors), ""]
    shares = [(f"{k:,}", *(f"{share:.1%}" for share in results.shares(k))) for k in results.budgets()]
    lines += aligned([("flips", "proven safe", "shown breakable"), *shares])
    fragile = sorted(results, key=fragility)[:SHOWN]
    lines += ["", f"The {SHOWN} decisions that take the fewest flips:"] if len(results) > SHOWN else [""]
    table: list[tuple[str, ...]] = [("target", "decision", "desired", "flips", "status", "lower if converged")]
    for item in fragile:
        names = map(quoted, (item.id, item.prediction, item.desired))
        table.append((*names, brief(item.lower, item.upper), item.status, f"{item.lower_converged:,}"))
    differ = any(item.lower < item.lower_converged for item in fragile)
    lines += aligned([row if differ else row[:-1] for row in table])
    if recurring := results.recurring(5):
        rows = ", ".join(f"{quoted(id)} ({count:,})" for id, count in recurring)
        lines += ["", f"Training rows in the most targets' sets: {rows}.", CAVEAT]
    return "\n".join(lines)


def explanation(case: Case, item: Decision, refit_errors: list[str]) -> str:
    subject = quoted(case.classes[case.record.positive] if len(case.classes) == 2 else item.desired)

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
        lines.append(f"No flips of the rows that can be edited give it {quoted(item.desired)}.")
        return "\n".join([*lines, *([f"But {_limit(item)}."] if item.reason else [])])
    lines.append(f"The number of flips that gives it {quoted(item.desired)} is {span(item.lower, item.upper)}.")
    if item.lower > 1 and item.lower_basis != OF_MINIMISER:
        lines.append(f"A checked proof shows that no fewer than {item.lower:,} change a fit that converges.")
    if item.lower_converged > item.lower or item.lower_basis == OF_MINIMISER:
        lines.append(f"A checked proof shows that no fewer than {item.lower_converged:,} tip the exact minimiser.")
    if item.reason:
        lines.append(f"Here {_limit(item)}.")
    if item.failed_refits:
        lines.append(_failures(refit_errors, item.failed_refits))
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
