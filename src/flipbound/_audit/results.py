"""What an audit gives back: an interval for each of the model's decisions, drawn from checked findings."""

from __future__ import annotations

import math
import warnings
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from textwrap import shorten
from typing import Any

import numpy as np

from flipbound._audit import reasons
from flipbound._audit.accuracy import Accuracy
from flipbound._audit.case import Case
from flipbound._audit.decision import BOTH, CONFIRMED, OF_MINIMISER, PROVED, TRIVIAL, Decision
from flipbound._audit.measures import Measures
from flipbound._audit.report_words import report_words
from flipbound._audit.run import AuditRun
from flipbound._audit.victims import ONE
from flipbound._audit.wording import Wording
from flipbound._audit.words import explanation, summary
from flipbound.errors import InputError, counted
from flipbound.evidence.audit.certificate import Bound
from flipbound.evidence.audit.conclusion import Conclusion, solver_miss
from flipbound.evidence.audit.findings import Finding, Reached
from flipbound.evidence.audit.threats import REMOVED
from flipbound.report.columns import OwnColumns
from flipbound.report.content import AccuracyCurve, Nouns, ReportWords
from flipbound.runs.results import Results, whole_number
from flipbound.runs.verification import Verification

FORMAT_1_COLUMNS = (
    *("target", "desired", "lower", "upper", "exact", "status", "prediction", "score", "score_after"),
    *("probability", "probability_after", "lower_basis", "upper_basis", "reason"),
)
FORMAT_2_COLUMNS = (*FORMAT_1_COLUMNS, "lower_converged", "failed_refits")
COLUMNS = (*FORMAT_2_COLUMNS, "weight", "fresh_seeds", "fresh_seeds_worked")


class AuditResults(Results[Decision, Case]):
    """A `Decision` for each target. ``members`` has the own results of a list's models, or a search's candidates."""

    columns = COLUMNS
    run: AuditRun

    def __init__(self, run: AuditRun, interrupted: bool = False) -> None:
        super().__init__(run, interrupted)
        case, asked, finished = run.dataset, run.dataset.open, set()
        self._findings: dict[int, list[Finding]] = defaultdict(list)
        self.members = [AuditResults(member) for member in run.members()]
        inherit = _of_candidates if case.record.victim == ONE else _of_any_model
        for target, own in enumerate(zip(*self.members, strict=True)):
            self._findings[target] += [inherit(case, target, own)] if asked[target] else []
        for name in sorted(name for name, entry in run.ledger.items() if not entry.model):
            for finding in run.ledger[name].findings:
                if asked[finding.target]:
                    self._findings[finding.target].append(finding)
                    finished |= {finding.target} if run.ledger[name].complete else set()
        self._miss = solver_miss(self._findings.values(), case.problem.threat)
        self._as_recorded = [
            self._searched(i, i in finished) if asked[i] else _settled(case, i) for i in range(len(case.desired))
        ]
        self._items = tuple(_of_positive_class(case, item) for item in self._as_recorded)

    def _searched(self, i: int, complete: bool) -> Decision:
        case, findings = self.dataset, self._findings[i]
        conclusion = Conclusion.of(findings, case.problem.threat, solver_kept_its_rule=not self._miss)
        if self.run.format == 1:  # which showed the exact minimiser's bound as the only one
            lower = conclusion.lower_converged
            conclusion = replace(conclusion, lower=lower if lower <= (conclusion.upper or lower) else 1)
        basis = TRIVIAL if conclusion.lower == 1 else OF_MINIMISER if self.run.format == 1 else PROVED
        decision = replace(
            _unsearched(case, i),
            lower=conclusion.lower,
            lower_converged=conclusion.lower_converged,
            status=conclusion.status(case.problem.threat.size, complete),
            lower_basis=basis,
            reason=reasons.FORMAT_1 if basis == OF_MINIMISER else self._reason(conclusion, findings, complete),
            failed_refits=sum(finding.refits.failures for finding in findings),
        )
        if (attack := conclusion.attack) is None:
            return decision
        return replace(
            decision,
            **_as_reached(case, attack.reached),
            upper=conclusion.upper,
            score_after=attack.score,
            probability_after=attack.probability,
            upper_basis=BOTH if attack.proved else CONFIRMED,
            fresh_seeds=attack.fresh_seeds,
            fresh_seeds_worked=attack.fresh_seeds_worked,
            _rows=attack.rows,
            new_labels=[None if code == REMOVED else case.classes[code] for code in attack.labels],
        )

    def _reason(self, conclusion: Conclusion, findings: list[Finding], complete: bool) -> str:
        record = self.dataset.record
        if conclusion.lower < conclusion.lower_converged:
            inherited = "".join(finding.reason for finding in findings) if self.members else ""
            return reasons.MISSES.get(self._miss) or record.solver_reason or inherited
        ceiling, is_open = record.ceiling, conclusion.lower <= self.dataset.problem.threat.size
        # A proof weakens as it nears a ceiling, so that is named from halfway.
        if ceiling and is_open and ceiling.changes < min(2 * conclusion.lower + 1, conclusion.upper or math.inf):
            return ceiling.reason
        if conclusion.lower > 1 or conclusion.upper == 1 or not self.dataset.problem.threat.size:
            return ""
        if record.reason or (not complete and self.run.format > 1):
            return record.reason or reasons.CUT_SHORT
        return next((finding.reason for finding in findings if finding.reason), "")

    @property
    def refit_errors(self) -> list[str]:
        """The types of the exceptions that refits raised."""
        return sorted({f.refits.error for findings in self._findings.values() for f in findings} - {""})

    @cached_property
    def contested(self) -> Sequence[Decision]:
        return tuple(item for item in self if item.upper != 0)

    @property
    def _nouns(self) -> Nouns:
        return Wording.of(self.dataset).nouns

    @property
    def _scope(self) -> list[str]:
        return Wording.of(self.dataset).scope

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
        case = self.dataset
        return OwnColumns(case, case.units, case.record.origins, case.given)

    @cached_property
    def _measures(self) -> Measures:
        return Measures(self.dataset, self.run.yardstick, Accuracy.of(self.dataset, self), self.refit_errors)

    def _groups(self, given: Any) -> tuple[str, list[Any]]:
        if isinstance(given, str) and self.dataset.record.coefficients:
            raise InputError("An audit of coefficients has no targets to group by a column. Leave it out.")
        return super()._groups(given)

    def _accuracy(self) -> Accuracy:
        if self.dataset.record.victim != ONE:
            raise InputError("Accuracy is that of one model. Audit it alone or, for a list, ask results.members[i].")
        if self.dataset.record.coefficients:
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
                stacklevel=4,
            )
        return accuracy

    def _certified_accuracy(self, k: int) -> float:
        return self._accuracy().certified(whole_number(k, "k"))

    def _accuracy_curve(self) -> AccuracyCurve:
        return self._accuracy().curve()

    def _moved_at_random(self, k: int) -> tuple[int, float]:
        counts = self.run.yardstick.at(k)
        return len(counts), sum(counts) / (len(counts) * int(self.dataset.open.sum()) or math.nan)

    def __repr__(self) -> str:
        budgets = self._budget_table(self._measures.columns())
        return summary(self, self._measures, budgets, self._group_section(), self._recurring_units(5))

    def explain(self, id: Any) -> str:
        return explanation(self.dataset, self.find(id), self.refit_errors)

    def _report_words(self, values: bool) -> ReportWords[Decision]:
        return report_words(self, self._measures, values)

    def rows(self) -> list[tuple[Any, ...]]:
        return [_row(item, COLUMNS) for item in self]

    def stored_table(self) -> tuple[tuple[str, ...], list[tuple[Any, ...]]]:
        if self.run.format > 1:
            columns = FORMAT_2_COLUMNS if self.run.format == 2 else COLUMNS
            return columns, [_row(item, columns) for item in self]
        recorded = self._as_recorded  # format 1 gave the score of the later class, whichever was the positive one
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


def _inherited(target: int, of_solver: int, of_minimiser: int, reason: str) -> Finding:
    claims = Bound(of_solver, coverage=1), Bound(of_minimiser, coverage=0)
    return Finding(target, certificates=tuple(claim for claim in claims if claim.bound > 1), reason=reason)


def _of_any_model(case: Case, target: int, own: tuple[Decision, ...]) -> Finding:
    """A set that changes all models changes each, so every model's checked lower bound holds for the list."""
    of_solver, of_minimiser = max(item.lower for item in own), max(item.lower_converged for item in own)
    # Where some model is proved to take more if it converges, that is the gap to explain.
    limited = [item.reason if of_minimiser == 1 or item.lower_converged > of_solver else "" for item in own]
    reason = "; ".join(f"for model {number}, {reason}" for number, reason in enumerate(limited, 1) if reason)
    return _inherited(target, of_solver, of_minimiser, reason)


def _of_candidates(case: Case, target: int, own: tuple[Decision, ...]) -> Finding:
    """A search may choose any candidate, so only the least of their checked lower bounds holds for it."""
    names = [shorten(member.record.name.rpartition(", then ")[2], 100) for member in case.members]
    for name, member in zip(names, case.members, strict=True):
        if not case.agrees_with(member)[target]:
            return Finding(target, reason=f"the search may choose {name}, which decides otherwise; {reasons.FREEZE}")
    of_solver, of_minimiser = min(item.lower for item in own), min(item.lower_converged for item in own)
    weakest = [item.lower if of_solver < of_minimiser else item.lower_converged for item in own].index(of_solver)
    cause = own[weakest].reason or "one change is enough"
    hint = f"; {reasons.FREEZE}" * (weakest > 0)  # the first is the search's own choice
    return _inherited(target, of_solver, of_minimiser, f"the search may choose {names[weakest]}, where {cause}{hint}")


def _as_reached(case: Case, reached: Reached | None) -> dict[str, Any]:
    """Where any class will do, the one that the changes reach is the desired one."""
    if reached is None:
        return {}
    return {"desired": case.classes[reached.label], "score": reached.score, "probability": reached.probability}


def _of_positive_class(case: Case, item: Decision) -> Decision:
    """Of two classes, the evidence has the later one's score, but the positive one's probability."""
    if len(case.classes) > 2 or case.record.positive == 1 or case.record.coefficients:
        return item
    return replace(item, score=-item.score, score_after=None if item.score_after is None else -item.score_after)


def _row(item: Decision, columns: tuple[str, ...]) -> tuple[Any, ...]:
    return item.id, *(getattr(item, column) for column in columns[1:])


def _unsearched(case: Case, i: int) -> Decision:
    return Decision(
        id=case.target_ids[i],
        desired=case.outcomes[case.desired[i]],
        lower=0,
        lower_converged=0,
        upper=None,
        status="not reproduced",
        prediction=case.outcomes[case.prediction[i]],
        score=float(case.score[i]),
        score_after=None,
        probability=None if math.isnan(case.probability[i]) else float(case.probability[i]),
        probability_after=None,
        lower_basis=TRIVIAL,
        upper_basis="",
        reason=reasons.NOT_REPRODUCED,
        failed_refits=0,
        fresh_seeds=0,
        fresh_seeds_worked=0,
        _rows=np.arange(0),
        new_labels=[],
        _case=case,
    )


def _settled(case: Case, i: int) -> Decision:
    """For a target that has its desired class already, or whose decision a clean refit does not give."""
    decision = _unsearched(case, i)
    if case.prediction[i] != case.refit_prediction[i]:
        return decision
    if case.record.coefficients:
        decision = replace(decision, prediction="zero", desired="zero")
    return replace(
        decision,
        upper=0,
        status="exact",
        score_after=decision.score,
        probability_after=decision.probability,
        upper_basis=CONFIRMED,
        reason="",
    )
