"""From a run's checked findings to a `Decision` for each target."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from textwrap import shorten
from typing import Any

import numpy as np

from flipbound._audit import reasons
from flipbound._audit.audited import SEARCH, AuditedModel
from flipbound._audit.ledger import AuditRun
from flipbound._audit.results.decision import BOTH, CONFIRMED, OF_MINIMISER, PROVED, TRIVIAL, Decision
from flipbound._audit.results.wording import Wording
from flipbound.evidence.audit.certificate import Bound
from flipbound.evidence.audit.check import Conclusion, solver_miss
from flipbound.evidence.audit.findings import Finding, Reached
from flipbound.evidence.audit.threats import REMOVED


class Conclusions:
    """A run's conclusions. ``decisions`` have the scores as stored, which for two classes are the later one's."""

    def __init__(self, run: AuditRun, members: Sequence[Sequence[Decision]]) -> None:
        self.audited, self.format = run.dataset, run.format
        audited, asked, finished = self.audited, self.audited.open, set()
        self.findings: dict[int, list[Finding]] = defaultdict(list)
        inherit = _of_candidates if audited.record.victim == SEARCH else _of_any_model
        for target, own in enumerate(zip(*members, strict=True)):
            self.findings[target] += [inherit(audited, target, own)] if asked[target] else []
        for _, entry in sorted(run.ledger.items()):
            for finding in () if entry.model else entry.findings:
                if asked[finding.target]:
                    self.findings[finding.target].append(finding)
                    finished |= {finding.target} if entry.complete else set()
        self._miss = solver_miss(self.findings.values(), audited.problem.threat)
        self.decisions = [
            self._searched(i, i in finished) if asked[i] else _settled(audited, i) for i in range(len(asked))
        ]

    def _searched(self, i: int, complete: bool) -> Decision:
        audited, findings = self.audited, self.findings[i]
        conclusion = Conclusion.of(findings, audited.problem.threat, solver_kept_its_rule=not self._miss)
        if self.format == 1:  # which showed the exact minimiser's bound as the only one
            lower = conclusion.lower_converged
            conclusion = replace(conclusion, lower=lower if lower <= (conclusion.upper or lower) else 1)
        basis = TRIVIAL if conclusion.lower == 1 else OF_MINIMISER if self.format == 1 else PROVED
        decision = replace(
            _unsearched(audited, i),
            lower=conclusion.lower,
            lower_converged=conclusion.lower_converged,
            status=conclusion.status(audited.problem.threat.size, audited.record.up_to, complete),
            lower_basis=basis,
            reason=reasons.FORMAT_1 if basis == OF_MINIMISER else self._reason(conclusion, findings, complete),
            failed_refits=sum(finding.refits.failures for finding in findings),
        )
        if (attack := conclusion.attack) is None:
            return decision
        return replace(
            decision,
            **_as_reached(audited, attack.reached),
            upper=conclusion.upper,
            score_after=attack.score,
            probability_after=attack.probability,
            upper_basis=BOTH if attack.proved else CONFIRMED,
            fresh_seeds=attack.fresh_seeds,
            fresh_seeds_worked=attack.fresh_seeds_worked,
            _rows=attack.rows,
            new_labels=[None if code == REMOVED else audited.classes[code] for code in attack.labels],
        )

    def _reason(self, conclusion: Conclusion, findings: list[Finding], complete: bool) -> str:
        """Give what holds the bound down, followed by what the proof had to allow for if the interval is wide."""
        parts = [reasons.apart(finding.reason) for finding in findings]
        of_width = max((wide for _, wide in parts), default="") * reasons.is_wide(conclusion.lower, conclusion.upper)
        return reasons.together(self._limit(conclusion, [first for first, _ in parts], complete), of_width)

    def _limit(self, conclusion: Conclusion, found: list[str], complete: bool) -> str:
        record = self.audited.record
        if conclusion.lower < conclusion.lower_converged:
            inherited = "".join(found) if self.audited.members else ""
            return reasons.MISSES.get(self._miss) or record.solver_reason or inherited
        ceiling, is_open = record.ceiling, conclusion.lower <= (record.up_to or self.audited.problem.threat.size)
        # A proof weakens as it nears a ceiling, so that is named from halfway.
        if ceiling and is_open and ceiling.changes < min(2 * conclusion.lower + 1, conclusion.upper or math.inf):
            return ceiling.reason
        if conclusion.lower > 1 or conclusion.upper == 1 or not self.audited.problem.threat.size:
            return ""
        if record.reason or (not complete and self.format > 1):
            return record.reason or reasons.CUT_SHORT
        return next(filter(None, found), "")


def _inherited(target: int, of_solver: int, of_minimiser: int, reason: str) -> Finding:
    claims = Bound(of_solver, tol_multiple=1), Bound(of_minimiser, tol_multiple=0)
    return Finding(target, certificates=tuple(claim for claim in claims if claim.bound > 1), reason=reason)


def _of_any_model(audited: AuditedModel, target: int, own: tuple[Decision, ...]) -> Finding:
    """Give a list its models' highest checked lower bound, since a set that changes all models changes each."""
    of_solver, of_minimiser = max(item.lower for item in own), max(item.lower_converged for item in own)
    # Where some model is proved to take more if it converges, that is the gap to explain.
    limited = [
        reasons.apart(item.reason)[0] if of_minimiser == 1 or item.lower_converged > of_solver else "" for item in own
    ]
    reason = "; ".join(f"for model {number}, {reason}" for number, reason in enumerate(limited, 1) if reason)
    of_width = reasons.apart(max(own, key=lambda item: item.lower).reason)[1]
    return _inherited(target, of_solver, of_minimiser, reasons.together(reason, of_width))


def _of_candidates(audited: AuditedModel, target: int, own: tuple[Decision, ...]) -> Finding:
    """Give a search the least of its candidates' checked lower bounds, since it may choose any of them."""
    names = [shorten(member.record.name.rpartition(", then ")[2], 100) for member in audited.members]
    for name, agrees in zip(names, audited.agreement[:, target], strict=True):
        if not agrees:
            return Finding(target, reason=f"the search may choose {name}, which decides otherwise; {reasons.FREEZE}")
    of_solver, of_minimiser = min(item.lower for item in own), min(item.lower_converged for item in own)
    weakest = [item.lower if of_solver < of_minimiser else item.lower_converged for item in own].index(of_solver)
    cause, of_width = reasons.apart(own[weakest].reason)
    hint = f"; {reasons.FREEZE}" * (weakest > 0)  # the first is the search's own choice
    reason = f"the search may choose {names[weakest]}, where {cause or 'one change is enough'}{hint}"
    return _inherited(target, of_solver, of_minimiser, reasons.together(reason, of_width))


def _as_reached(audited: AuditedModel, reached: Reached | None) -> dict[str, Any]:
    """Describe the class that the changes reach as the desired one, where any class will do."""
    if reached is None:
        return {}
    return {"desired": audited.classes[reached.label], "score": reached.score, "probability": reached.probability}


def of_positive_class(audited: AuditedModel, item: Decision) -> Decision:
    """Turn a score to the positive class. The evidence has the later one's score, but the positive's probability."""
    if len(audited.classes) > 2 or audited.record.positive == 1 or not audited.question.targets_are_rows:
        return item
    return replace(item, score=-item.score, score_after=None if item.score_after is None else -item.score_after)


def _unsearched(audited: AuditedModel, i: int) -> Decision:
    outcomes = Wording.of(audited).subject.outcomes(audited)
    return Decision(
        id=audited.target_ids[i],
        desired=outcomes[audited.desired[i]],
        lower=0,
        lower_converged=0,
        upper=None,
        status="not reproduced",
        prediction=outcomes[audited.prediction[i]],
        score=float(audited.score[i]),
        score_after=None,
        probability=None if math.isnan(audited.probability[i]) else float(audited.probability[i]),
        probability_after=None,
        lower_basis=TRIVIAL,
        upper_basis="",
        reason=reasons.NOT_REPRODUCED,
        failed_refits=0,
        fresh_seeds=0,
        fresh_seeds_worked=0,
        _rows=np.arange(0),
        new_labels=[],
        _audited=audited,
    )


def _settled(audited: AuditedModel, i: int) -> Decision:
    """Describe a target that has its desired class already, or whose decision a clean refit does not give."""
    decision = _unsearched(audited, i)
    if audited.prediction[i] != audited.refit_prediction[i]:
        return decision
    outcome = Wording.of(audited).subject.settled_outcome(decision.prediction)
    return replace(
        decision,
        prediction=outcome,
        desired=outcome,
        upper=0,
        status="exact",
        score_after=decision.score,
        probability_after=decision.probability,
        upper_basis=CONFIRMED,
        reason="",
    )
