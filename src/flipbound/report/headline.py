"""The sentence that a report opens with."""

import math
from collections.abc import Sequence
from statistics import median_low

from flipbound.errors import counted, quoted
from flipbound.report.content import Item, Nouns
from flipbound.utils.phrases import span


def headline(items: Sequence[Item], nouns: Nouns, subject: str, verb: str, if_none_needed: str) -> str:
    """State the main result, as in "Flipping 3 labels can <verb> the most fragile of 20 <subject>s."

    Work that is unfinished is mentioned in its place. ``if_none_needed`` says why, where every upper bound is 0.
    """
    needy = [item for item in items if item.upper != 0]

    def changing(count: int) -> str:
        return f"{nouns.changing} {counted(count, nouns.changed)}"

    if cut := sum(item.status == "cut short" for item in items):
        found = [item.upper for item in needy if item.upper is not None]
        so_far = f" So far, {changing(min(found))} can {verb} the most fragile." if found else ""
        return f"Unfinished: work on {cut:,} of {counted(len(items), subject)} was cut short.{so_far}"
    if missed := sum(item.status == "not reproduced" for item in items):
        return (
            f"{missed:,} of {counted(len(items), subject)} could not be audited: a clean refit does not reproduce them."
        )
    if not needy:
        return f"No {nouns.change} is needed: {if_none_needed}."
    if all(item.status == "impossible" for item in needy):
        which = "this" if len(needy) == 1 else "any"
        return f"No {nouns.change}s that are allowed can {verb} {which} {subject}."

    weakest = min(needy, key=lambda item: (item.upper is None, item.upper or item.lower))
    if len(needy) == 1:
        number = span(weakest.lower, weakest.upper)
        return f"The number of {nouns.change_in_full}s it takes to {verb} {subject} {quoted(weakest.id)} is {number}."
    subjects = counted(len(needy), subject if len(needy) == len(items) else f"open {subject}")
    if weakest.upper is None:
        return f"No way was found to {verb} any of the {subjects}. {_typical(needy)}"
    return f"{changing(weakest.upper).capitalize()} can {verb} the most fragile of {subjects}. {_typical(needy)}"


def _typical(items: Sequence[Item]) -> str:
    lower = median_low(item.lower for item in items)
    upper = median_low(item.upper or math.inf for item in items)
    least = min(item.lower for item in items)
    median = f"The median one takes {span(lower, None if upper == math.inf else int(upper))}"
    return f"{median}, and none can do with fewer than {least:,}." if least > 1 else f"{median}."
