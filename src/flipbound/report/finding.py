"""What the page says first, and what it assumes, for each question."""

from dataclasses import dataclass
from statistics import median_low
from typing import Any

from flipbound._audit import words as audit_words
from flipbound._bounds import words as bounds_words
from flipbound.errors import counted, quoted
from flipbound.utils.phrases import span

SHARED = (
    "Only training labels change. No row is added or removed, and no feature is altered.",
    "The attacker knows the training rows and aims at one target at a time. A set for one target says nothing of "
    "the others.",
)
OF_BOUNDS = (
    "r counts the flips after which some plane fits every label, so it includes the errors of any plane.",
    "The bounds hold for the features as they were encoded here. Other features give other bounds.",
)
OF_AUDIT = (
    "The model is trained again from scratch, with the same settings, seed and weights. Its settings are not "
    "tuned again unless it does so itself.",
    "A lower bound covers every fit that meets the solver's own stopping rule. It says nothing of a fit that runs "
    "out of iterations. Every fit that this audit made was checked against that rule.",
    "Refits are recorded, not repeated, by the checker. Other library versions may shift a score slightly.",
)


@dataclass(frozen=True)
class Finding:
    title: str
    headline: str
    question: str
    caveat: str
    details: list[str]
    assumptions: list[str]


def _headline(results: Any, noun: str, verb: str) -> str:
    items = [item for item in results if item.upper != 0]
    if cut := sum(item.status == "cut short" for item in results):
        found = [item.upper for item in items if item.upper is not None]
        so_far = f" So far, flipping {counted(min(found), 'label')} can {verb} the most fragile." if found else ""
        return f"Unfinished: work on {cut:,} of {counted(len(results), noun)} was cut short.{so_far}"
    if missed := sum(item.status == "not reproduced" for item in results):
        return (
            f"{missed:,} of {counted(len(results), noun)} could not be audited: a clean refit does not reproduce them."
        )
    if not items and results.question == "bounds":
        return "No flip is needed: for every target, some plane already fits all labels and gives it the desired class."
    if not items:
        return "No flip is needed: the model already gives every target its desired class."
    if all(item.status == "impossible" for item in items):
        return f"No flips of the rows that can be edited change {'this' if len(items) == 1 else 'any'} {noun}."
    weakest = min(items, key=lambda item: (item.upper is None, item.upper or item.lower))
    if len(items) == 1:
        number = span(weakest.lower, weakest.upper)
        return f"The number of label flips it takes to {verb} {noun} {quoted(weakest.id)} is {number}."
    least, noun = min(item.lower for item in items), noun if len(items) == len(results) else f"open {noun}"
    if weakest.upper is None:
        first = f"No way was found to {verb} any of the {counted(len(items), noun)}."
    else:
        first = (
            f"Flipping {counted(weakest.upper, 'label')} can {verb} the most fragile of {counted(len(items), noun)}."
        )
    lower, upper = median_low(item.lower for item in items), median_low(item.upper or float("inf") for item in items)
    middle = f"The median one takes {span(lower, None if upper == float('inf') else int(upper))}"
    return f"{first} {middle}" + (f", and none can do with fewer than {least:,}." if least > 1 else ".")


def finding(results: Any, values: bool) -> Finding:
    """A model's settings can hold cell values, such as an encoder's categories, so they too need ``values``."""
    data = results.dataset
    if results.question == "audit":
        return Finding(
            "Label-flip audit of a model",
            _headline(results, "decision", "change"),
            audit_words.QUESTION,
            "This is about one model and its training procedure. Another model on the same rows may differ widely.",
            [*audit_words.model_lines(data), *audit_words.findings_lines(results)],
            [
                *SHARED,
                *(OF_AUDIT if results.run.format > 1 else OF_AUDIT[::2]),
                *([f"The model in full: {data.record.description}"] if values else []),
            ],
        )
    details = bounds_words.findings_lines(data, results.fewest_errors, results)
    if results.run.method:
        details.append("The method is RobustRange's Algorithm 1, not flipbound's own.")
    return Finding(
        "Label-flip robustness over all planes",
        _headline(results, "target", "tip"),
        bounds_words.QUESTION,
        bounds_words.CAVEAT,
        details,
        [*SHARED, *OF_BOUNDS],
    )
