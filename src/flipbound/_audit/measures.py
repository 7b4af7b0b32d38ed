"""What an audit sets beside its intervals, in words: the yardstick, the accuracy and the certified accuracy."""

from __future__ import annotations

from dataclasses import dataclass

from flipbound._audit.accuracy import Accuracy
from flipbound._audit.case import Case
from flipbound._audit.wording import Wording
from flipbound._audit.yardstick import Yardstick
from flipbound.errors import counted
from flipbound.report.content import BudgetColumn
from flipbound.utils.phrases import percent

FEW_TRIALS = 50  # under this, a percentage would look more precise than it is


@dataclass(frozen=True, eq=False)
class Measures:
    case: Case
    yardstick: Yardstick
    accuracy: Accuracy | None
    refit_errors: list[str]

    @property
    def certified(self) -> Accuracy | None:
        """The accuracy, if the audit asked of every right target whether it can be made wrong."""
        return None if self.accuracy is None or self.accuracy.unasked else self.accuracy

    def columns(self) -> list[BudgetColumn]:
        columns = [BudgetColumn("moved at random", self._moved)] if self.yardstick.moved else []
        if accuracy := self.certified:
            columns.append(BudgetColumn("certified accuracy", lambda k: percent(accuracy.certified(k))))
        return columns

    def _moved(self, k: int) -> str:
        counts = self.yardstick.at(k)
        trials = len(counts) * int(self.case.open.sum())
        if not trials:
            return "fit failed" if (k, 0) in self.yardstick.moved else "not tried"
        return f"{sum(counts)} of {trials}" if trials < FEW_TRIALS else percent(sum(counts) / trials)

    def notes(self) -> list[str]:
        wording, lines = Wording.of(self.case), []
        nouns, subject = wording.nouns, wording.subject
        if settled := int(((self.case.prediction == self.case.refit_prediction) & ~self.case.open).sum()):
            lines.append(f"The shares leave out the {counted(settled, nouns.item)} with {nouns.settled}.")
        if fits := max((len(self.yardstick.at(k)) for k, _ in self.yardstick.moved), default=0):
            lines.append(
                f"Moved at random: the {subject.noun}s that so many {wording.threat.at_random} {nouns.broken}, in "
                f"up to {counted(fits, 'refit')} for each line. It is measured, not proved."
            )
        if self.certified:
            lines.append("Certified accuracy: the share of labelled targets that are right and proven safe.")
        elif self.accuracy:
            lines.append("Certified accuracy needs an audit of every change of decision: leave out the desired class.")
        return lines

    def accuracy_lines(self) -> list[str]:
        shares = []
        if self.accuracy:
            shares.append(f"{percent(self.accuracy.clean)} on {counted(self.accuracy.labelled, 'labelled target')}")
        if (training := self.case.record.training_accuracy) is not None:
            shares.append(f"{percent(training)} on its {counted(len(self.case.y), 'training row')}")
        return [f"Accuracy: {', and '.join(shares)}."] if shares else []
