"""What an audit gives back: an interval for each of the model's decisions, drawn from checked findings."""

from __future__ import annotations

import math
import warnings
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

from flipbound._audit.audited import AuditedModel
from flipbound._audit.ledger import AuditRun
from flipbound._audit.results.conclusions import Conclusions, of_positive_class
from flipbound._audit.results.decision import BOTH, CONFIRMED, OF_MINIMISER, PROVED, Decision
from flipbound._audit.results.measures import Accuracy, Measures, one_of_each_column
from flipbound._audit.results.report import report_words
from flipbound._audit.results.summary import explanation, members_table, nearly_constant, summary
from flipbound._audit.results.wording import Wording
from flipbound.errors import InputError, counted, quoted
from flipbound.report.columns import OwnColumns
from flipbound.report.content import Nouns, ReportWords
from flipbound.runs.results import Results, whole_number
from flipbound.runs.verification import Verification

if TYPE_CHECKING:
    import pandas as pd

FORMAT_1_COLUMNS = (
    *("target", "desired", "lower", "upper", "exact", "status", "prediction", "score", "score_after"),
    *("probability", "probability_after", "lower_basis", "upper_basis", "reason"),
)
FORMAT_2_COLUMNS = (*FORMAT_1_COLUMNS, "lower_converged", "failed_refits")
COLUMNS = (*FORMAT_2_COLUMNS, "weight", "fresh_seeds", "fresh_seeds_worked")


class AuditResults(Results[Decision, AuditedModel]):
    """A `Decision` for each target. ``members`` has the own results of a list's models, or a search's candidates."""

    columns = COLUMNS
    run: AuditRun

    def __init__(self, run: AuditRun, interrupted: bool = False) -> None:
        super().__init__(run, interrupted)
        self.members = [AuditResults(member) for member in run.members()]
        self._conclusions = Conclusions(run, self.members)
        self._items = tuple(of_positive_class(run.dataset, item) for item in self._conclusions.decisions)

    @property
    def refit_errors(self) -> list[str]:
        """The types of the exceptions that refits raised."""
        return sorted({f.refits.error for findings in self._conclusions.findings.values() for f in findings} - {""})

    @cached_property
    def contested(self) -> Sequence[Decision]:
        return tuple(item for item in self if item.upper != 0)

    @property
    def _nouns(self) -> Nouns:
        return Wording.of(self.dataset).nouns

    @property
    def _listed(self) -> list[AuditResults]:
        """The members that the user gave, and that are shown alone."""
        return [] if Wording.of(self.dataset).victim.is_one_model else self.members

    @property
    def _scope(self) -> list[str]:
        return Wording.of(self.dataset).scope

    @property
    def _gate_notes(self) -> list[str]:
        return nearly_constant(self.dataset)

    def _trained_on(self, id: Any) -> str | None:
        item, wording = self.find(id), Wording.of(self.dataset)
        who = f"Trained on it, {wording.victim.trained} gives {wording.nouns.item} {quoted(item.id)}"
        return None if item.upper is None else f"{who} {wording.subject.reached(item)}."

    @cached_property
    def _featured(self) -> list[int]:
        ranked = super()._featured
        return ranked if self.dataset.question.targets_are_rows else one_of_each_column(self.dataset, self, ranked)

    @property
    def _units(self) -> int:
        return len(self.dataset.source_ids or self.dataset.row_ids)

    def _recurring_units(self, count: int) -> list[tuple[Any, int]]:
        if self.dataset.sources is None:
            return self.recurring(count)
        uses = Counter(source for item in self for source in item.sources)
        return [(source, sets) for source, sets in uses.most_common(count) if sets > 1]

    @cached_property
    def _own_columns(self) -> OwnColumns:
        return self.dataset.own_columns

    @cached_property
    def _measures(self) -> Measures:
        return Measures(self.dataset, self.run.yardstick, Accuracy.of(self.dataset, self), self.refit_errors)

    def _groups(self, given: Any) -> tuple[str, list[Any]]:
        if isinstance(given, str) and not self.dataset.question.targets_are_rows:
            raise InputError("An audit of coefficients has no targets to group by a column. Leave it out.")
        return super()._groups(given)

    def _accuracy(self) -> Accuracy:
        if not Wording.of(self.dataset).victim.is_one_model:
            raise InputError("Accuracy is that of one model. Audit it alone or, for a list, ask results.members[i].")
        if not self.dataset.question.targets_are_rows:
            raise InputError(
                "An audit of coefficients has no targets to be right about. Use audit, with target_labels."
            )
        if (accuracy := self._measures.accuracy) is None:
            raise InputError(
                "The targets' true labels are not known. Give audit target_labels, or give the command a file of "
                "targets that has the label column."
            )
        if accuracy.unasked:
            warnings.warn(
                f"For {counted(accuracy.unasked, 'right target')} the audit did not ask about every other class, so "
                "they count as not proven safe. Leave out desired to certify them.",
                stacklevel=3,
            )
        return accuracy

    def certified_accuracy(self, k: int) -> float:
        """Give the share of the labelled targets that are right, and each proven alone to withstand k changes.

        This lets every target be attacked with k changes of its own, so it is far lower than need be. For the
        accuracy that one set of k changes can leave, use `audit_metric`.

        Parameters
        ----------
        k : int
            The number of changes. At 0 the result is the model's plain accuracy.

        Returns
        -------
        float
            No attacker with k changes can bring the accuracy on these targets under it.

        Raises
        ------
        InputError
            If the targets' labels are not known.
        """
        return self._accuracy().certified(whole_number(k, "k"))

    def certified_curve(self) -> pd.DataFrame:
        """Give `certified_accuracy` for every number of changes.

        Returns
        -------
        pandas.DataFrame
            A row for each k from 0. Beside ``certified_accuracy``, ``at_most`` is the share that is right and not
            shown breakable, which no proof could exceed.

        Raises
        ------
        InputError
            If the targets' labels are not known.
        """
        import pandas as pd

        curve = self._accuracy().curve()
        columns = {"certified_accuracy": curve.certified, "at_most": curve.at_most}
        return pd.DataFrame(columns, pd.Index(curve.k, name="k"))

    def _moved_at_random(self, k: int) -> tuple[int, float]:
        counts = self.run.yardstick.at(k)
        return len(counts), sum(counts) / (len(counts) * int(self.dataset.open.sum()) or math.nan)

    def __repr__(self) -> str:
        budgets = self._budget_table(self._measures.columns())
        return summary(self, self._measures, budgets, self._group_section(), self._recurring_units(5))

    def explain(self, id: Any) -> str:
        alone = members_table(self._listed, id) if self._listed else []
        return "\n".join([explanation(self.dataset, self.find(id), self.refit_errors), *alone])

    def _report_words(self, values: bool) -> ReportWords[Decision]:
        return report_words(self, self._listed, self._measures, values)

    def rows(self) -> list[tuple[Any, ...]]:
        return [_row(item, COLUMNS) for item in self]

    def stored_table(self) -> tuple[tuple[str, ...], list[tuple[Any, ...]]]:
        if self.run.format > 1:
            columns = FORMAT_2_COLUMNS if self.run.format == 2 else COLUMNS
            return columns, [_row(item, columns) for item in self]
        recorded = (
            self._conclusions.decisions
        )  # format 1 gave the score of the later class, whichever was the positive one
        items = (replace(i, lower_basis=PROVED, reason="") if i.lower_basis == OF_MINIMISER else i for i in recorded)
        return FORMAT_1_COLUMNS, [_row(item, FORMAT_1_COLUMNS) for item in items]

    def verification(self) -> Verification:
        searched, nouns = self.contested, self._nouns
        sets = Counter(item.upper_basis for item in searched)
        of_solver = sum(item.lower_basis == PROVED for item in searched)
        of_minimiser = sum(item.lower_converged > 1 for item in searched)
        proved = (
            f"Proved of every fit that meets the solver's stopping rule: {counted(of_solver, 'lower bound')}.\n"
            "Proved of the objective's exact minimiser"
        )
        words = (
            f"Verified: every number for {counted(len(self), nouns.item)} follows from the evidence.\n"
            f"{'Proved by counting the vote again' if self.dataset.record.vote else proved}: "
            f"{counted(of_minimiser, 'lower bound')} and "
            f"{counted(sets[BOTH], 'set')} of {nouns.change}s. A refit confirmed each of those sets too.\n"
            f"Confirmed by refit only: {counted(sets[CONFIRMED], 'set')} of {nouns.change}s.\n"
            "Refits are recorded in the folder, with the clean decisions; verify does not repeat them."
        )
        words = "\n".join([words, *Wording.of(self.dataset).victim.verified])
        return Verification(len(self), sets[BOTH], of_minimiser, sets[CONFIRMED], words)


def _row(item: Decision, columns: tuple[str, ...]) -> tuple[Any, ...]:
    return item.id, *(getattr(item, column) for column in columns[1:])
