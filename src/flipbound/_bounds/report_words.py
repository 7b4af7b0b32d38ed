"""What the report page says of a run of `bounds`."""

from collections.abc import Sequence

from flipbound._bounds.interval import Interval
from flipbound._bounds.words import CAVEAT, QUESTION, findings_lines
from flipbound.data.dataset import Dataset
from flipbound.report.content import ItemColumn, ReportWords
from flipbound.report.flips import FLIPS, ONLY_LABELS, one_at_a_time
from flipbound.report.headline import headline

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
