"""An audit of a model that tunes itself, such as a grid search.

Whichever candidate the search chooses after some changes, it trains that one on all the changed rows. So the least of
the candidates' lower bounds holds for the search. Its sets are confirmed by repeating the whole search.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from sklearn.base import clone

from flipbound._audit import reasons
from flipbound._audit.auditor import Auditor
from flipbound._audit.case import Case
from flipbound._audit.decision import Decision
from flipbound._audit.effort import EFFORTS
from flipbound._audit.estimator.choices import UnknownCandidates, candidates, chosen
from flipbound._audit.estimator.examples import Examples
from flipbound._audit.estimator.refit import FittedModel
from flipbound._audit.estimator.unwrap import unwrap
from flipbound._audit.panel.batches import find_sets
from flipbound._audit.prepare import AuditOptions, prepare
from flipbound._audit.random_changes import measure_yardstick
from flipbound._audit.results import AuditResults
from flipbound._audit.run import AuditRun
from flipbound._audit.schedule import BATCH, bound_targets
from flipbound._audit.trials import SolverRecord, Trials, solver_miss
from flipbound.errors import InputError
from flipbound.evidence.audit.findings import STOPPED_SHORT, Finding
from flipbound.evidence.audit.problem import AuditProblem
from flipbound.runs.run import Progress
from flipbound.runs.workers import Workers
from flipbound.utils.deadline import Deadline


def with_candidates(
    estimator: Any, case: Case, clean: FittedModel, options: AuditOptions
) -> tuple[Case, list[FittedModel]]:
    """Give a search's case its candidates as members, if all of them have a proof; and else the reason why not."""
    if options.freeze or case.record.form is not None:
        return case, []
    hint = f"; {reasons.FREEZE}"
    try:
        found = candidates(clone(estimator, safe=False)) if hasattr(estimator, "get_params") else None
        prepared = [_prepared(candidate, case, clean, options) for candidate in found or ()]
    except UnknownCandidates as refusal:
        reason = str(refusal).removesuffix(hint) + hint * case.record.reason.endswith(hint)
        return replace(case, model=replace(case.record, reason=reason).to_json()), []
    if not prepared:
        return case, []
    # Its own choice comes first, as it has the best sets to offer. A weak penalty is the likeliest to end a proof.
    choice = _description(clean)
    prepared.sort(key=lambda pair: (pair[0].record.description != choice, getattr(pair[0].record.form, "penalty", 0)))
    members, fits = zip(*prepared, strict=True)
    return replace(case, model=replace(case.record, reason="").to_json()).with_candidates(members), list(fits)


def _prepared(candidate: Any, case: Case, clean: FittedModel, options: AuditOptions) -> tuple[Case, FittedModel]:
    refitter, features = clean.refitter, options.features
    examples = (
        refitter.examples if case.record.any_class or features else replace(refitter.examples, desired=case.desired)
    )
    params = {name: value for name, value in refitter.fit_params.items() if name.rpartition("__")[2] != "groups"}
    options = replace(options, fit_params=params, features=features and replace(features, asked=case.target_ids))
    try:
        member, fit = prepare(candidate, examples, options, refitter.seed)
    except InputError:
        raise UnknownCandidates("one of the search's candidates cannot be fitted and read on its own") from None
    record = member.record
    if record.form is None and record.vote is None:
        raise UnknownCandidates(f"the search may choose {record.name}, and {record.reason}")
    if refitter.cut_off and refitter.cut_off.method != record.response:
        raise UnknownCandidates("the cut-off is a probability for some of the search's candidates, and not for others")
    return member, fit


def _description(fit: FittedModel) -> str:
    """Describe the candidate that a fitted search chose, as that candidate's own record does."""
    examples: Examples = fit.refitter.examples
    return unwrap(clone(chosen(fit.model), safe=False), fit.refitter.seed, None, None, examples).description


def run_tuned(
    run: AuditRun, pool: Workers, clean: FittedModel, fits: Sequence[FittedModel], progress: Progress
) -> None:
    case, members, whole = run.dataset, run.members(), True
    provable = case.open & np.all([case.agrees_with(member) for member in case.members], axis=0)
    alive = provable.copy()
    for done, (member, fit) in enumerate(zip(members, fits, strict=True)):
        if done and not alive.any():
            break
        share = replace(pool, deadline=pool.deadline.share(1 / (2 * (len(members) - done))))
        studied, asked = (provable, alive.copy()) if done else (member.dataset.open,) * 2
        bound_targets(member, share, fit, partial(_of_candidate, progress, done + 1, len(members)), studied, asked)
        whole &= not member.batches(len(alive), BATCH)
        alive &= [item.lower_converged > 1 or item.status == "cut short" for item in AuditResults(member)]
    alone = [tuple(AuditResults(member)) for member in members]
    find_sets(run, pool, partial(TunedSearch.of, run, clean, fits, alone, pool.deadline), progress, whole)
    measure_yardstick(run, pool, clean.refitter, progress, whole=not run.batches(len(alive), 1))


def _of_candidate(progress: Progress, number: int, count: int, stage: str, done: int, total: int) -> None:
    progress(f"Candidate {number} of {count}: {stage}", done, total)


@dataclass(eq=False)
class TunedTrials(Trials):
    """Fits of the whole search. Each is held to the stopping rule of the candidate that it chose."""

    watched: dict[str, tuple[AuditProblem, SolverRecord]]  # by the candidate's description

    def _miss(self, fit: FittedModel, y: np.ndarray) -> str:
        if (description := _description(fit)) not in self.watched:
            return STOPPED_SHORT
        problem, solver = self.watched[description]
        return solver_miss(problem, fit, y, solver.coverage) if solver.coverage else ""


@dataclass(frozen=True, eq=False)
class TunedSearch:
    case: Case
    auditor: Auditor
    watched: dict[str, tuple[AuditProblem, SolverRecord]]
    alone: Sequence[Sequence[Decision]]  # each candidate's own results

    @classmethod
    def of(
        cls,
        run: AuditRun,
        clean: FittedModel,
        fits: Sequence[FittedModel],
        alone: Sequence[Sequence[Decision]],
        deadline: Deadline,
    ) -> TunedSearch:
        case, watched = run.dataset, {}
        for member, fit, own in zip(case.members, fits, alone, strict=True):
            has_bounds = any(item.lower > 1 for item in own)
            solver = SolverRecord.probed(member.problem, fit, run.seed, deadline) if has_bounds else SolverRecord(0)
            watched[member.record.description] = member.problem, solver
        return cls(case, Auditor(case.problem, clean, EFFORTS[run.effort], deadline), watched, alone)

    def find(self, target: int) -> Finding:
        case, own = self.case, [results[target] for results in self.alone]
        if all(item.status == "impossible" for item in own) and all(case.agrees_with(m)[target] for m in case.members):
            return Finding(target)
        offers = [item._changed_labels() for item in sorted(own, key=lambda item: item.upper or 0) if item.upper]
        trials = TunedTrials(case.problem, self.auditor.clean, SolverRecord(0), target, self.watched)
        return self.auditor.attempt(trials, {}, offers)
