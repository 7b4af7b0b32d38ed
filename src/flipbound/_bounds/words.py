"""Results in plain words, for the terminal and the report. Ids and labels are quoted, to disarm control characters."""

from __future__ import annotations

from collections.abc import Sequence
from statistics import fmean

from flipbound._bounds.interval import Interval
from flipbound.data.dataset import Dataset
from flipbound.errors import counted, listing, quoted
from flipbound.report.content import ItemColumn, ReportWords
from flipbound.report.flips import FLIPS, ONLY_LABELS, one_at_a_time
from flipbound.report.headline import headline
from flipbound.utils.phrases import aligned, brief, span

QUESTION = (
    "Question: how many training labels must be flipped before SOME plane fits every label and gives the "
    "target its desired class? That number is the robustness r."
)
CAVEAT = "This is about all planes, not your trained model, which may tip after fewer flips or need more."
SHOWN = 10  # targets in the summary's table


def _fewest_errors_line(data: Dataset, fewest: Interval) -> str:
    start = f"Fewest errors of any plane, with no target: {span(fewest.lower, fewest.upper)} of {len(data.y):,} rows."
    if fewest.upper == 0:
        return f"{start} The labels are separable, so every flip in r is owed to the target."
    return f"{start} r includes these: only the flips beyond them are owed to the target."


def _owed_to_target(item: Interval, fewest: Interval) -> tuple[int, int | None]:
    return max(0, item.lower - (fewest.upper or 0)), None if item.upper is None else item.upper - fewest.lower


def findings_lines(data: Dataset, fewest: Interval, items: Sequence[Interval]) -> list[str]:
    found = [item for item in items if item.upper is not None]
    exact, cut = (sum(item.status == status for item in items) for status in ("exact", "cut short"))
    lines = [_fewest_errors_line(data, fewest)]
    if found:
        lower, upper = fmean(item.lower for item in found), fmean(item.upper or 0 for item in found)
        mean = f"{upper:,.2f}" if exact == len(found) else f"between {lower:,.2f} and {upper:,.2f}"
        lines.append(f"Mean r over {counted(len(found), 'target')}: {mean}. Exact for {exact:,} of them.")
    if free := sum(item.upper == 0 for item in items):
        lines.append(
            f"For {counted(free, 'target')} r is 0: the labels alone do not fix the class, as is usual with many "
            "features. audit tells what a real model needs."
        )
    if len(found) < len(items):
        lines.append(f"No plane was found for {counted(len(items) - len(found), 'target')}.")
    if cut:
        lines.append(
            f"Work on {counted(cut, 'target')} was cut short: the bounds hold, but more time may tighten them."
        )
    return lines


def summary(data: Dataset, fewest: Interval, items: Sequence[Interval]) -> str:
    lines = [QUESTION, CAVEAT, "", *findings_lines(data, fewest, items)]
    if not items:
        return "\n".join(lines)
    table = [("target", "desired", "r", "fewest errors", "owed to target", "status")]
    errors = brief(fewest.lower, fewest.upper)
    for item in sorted(items, key=lambda item: (item.upper is None, item.upper))[:SHOWN]:
        r, owed = brief(item.lower, item.upper), brief(*_owed_to_target(item, fewest))
        table.append((quoted(item.id), quoted(item.desired), r, errors, owed, item.status))
    lines += ["", f"The {SHOWN} targets that take the fewest flips:"] if len(items) > SHOWN else [""]
    return "\n".join(lines + aligned(table))


def explanation(data: Dataset, fewest: Interval, item: Interval) -> str:
    lines = [
        QUESTION,
        CAVEAT,
        "",
        f"For target {quoted(item.id)} and the class {quoted(item.desired)}, r is {span(item.lower, item.upper)}.",
        _fewest_errors_line(data, fewest),
    ]
    if item.upper == 0:
        lines.append("No flip is needed: some plane already fits every label and gives the target that class.")
    elif item.upper is not None:
        lines.append(f"Relabelling {counted(item.upper, 'row')} is enough: {listing(item.flip_ids)}.")
    if item.lower:
        lines.append(f"A checked proof shows that no fewer than {item.lower:,} will do.")
    if item.status == "cut short":
        lines.append("The work was cut short: more time may tighten the bounds.")
    return "\n".join(lines)


ASSUMPTIONS = (
    ONLY_LABELS,
    one_at_a_time(FLIPS),
    "r counts the flips after which some plane fits every label, so it includes the errors of any plane.",
    "The bounds hold for the features as they were encoded here. Other features give other bounds.",
)
NONE_NEEDED = "for every target, some plane already fits all labels and gives it the desired class"
ALWAYS_WRONG = "Rows that nearly every plane gets wrong are in nearly every set, whatever the target."


def report_words(
    data: Dataset, fewest: Interval, items: Sequence[Interval], by_algorithm_1: bool
) -> ReportWords[Interval]:
    details = findings_lines(data, fewest, items)
    if by_algorithm_1:
        details.append("The method is RobustRange's Algorithm 1, not flipbound's own.")
    return ReportWords(
        title="Label-flip robustness over all planes",
        headline=headline(items, FLIPS, "target", "tip", NONE_NEEDED),
        question=QUESTION,
        caveat=CAVEAT,
        details=details,
        assumptions=ASSUMPTIONS,
        nouns=FLIPS,
        columns=[ItemColumn("Desired", lambda item: item.desired)],
        recurring_note=ALWAYS_WRONG if fewest.upper else "",
    )
