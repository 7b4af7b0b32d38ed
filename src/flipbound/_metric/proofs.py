"""The proofs of a run: lemmas, a joint limit at each budget, and then single targets that those leave open."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from flipbound._audit.families.base import Family
from flipbound._audit.families.convex import ConvexFamily
from flipbound._audit.ledger import AuditEntry
from flipbound._audit.provers.base import Lemmas
from flipbound._audit.provers.shells import BEYOND_FIRST_ORDER
from flipbound._audit.run import batch_entry, keep_lemmas, of_member
from flipbound._metric.effort import MetricEffort
from flipbound._metric.ledger import PROOFS, BudgetEntry, MetricRun
from flipbound._metric.prices import best_boxes, limit_of
from flipbound.errors import VerificationError
from flipbound.evidence.audit.boxes.certificate import BoxCertificate
from flipbound.evidence.audit.certificate import Established
from flipbound.evidence.audit.energy.certificate import EnergyBounds
from flipbound.evidence.audit.families import TwoClasses
from flipbound.evidence.audit.findings import Finding, Findings
from flipbound.evidence.metric.conditions import is_linear
from flipbound.evidence.metric.counts import HARMLESS, ModelMetric
from flipbound.evidence.metric.limit import BudgetFinding
from flipbound.runs.solve import each_batch
from flipbound.runs.workers import Workers
from flipbound.utils.deadline import Deadline
from flipbound.utils.progress import Progress

LEAST_TRIED = 0.05  # of the targets: proofs for fewer would not be worth their lemma
STUDIED, BATCH = 300, 8  # targets that the lemmas are fitted to; and that are saved together


def prove(run: MetricRun, pool: Workers, models: Sequence[Family], effort: MetricEffort, progress: Progress) -> None:
    if run.is_complete(PROOFS):
        return
    is_whole, is_asked = True, run.metric.name != "auc" and run.allows_changes(run.settings.budgets[-1])
    for number, model in enumerate(models if is_asked else (), 1):
        share = replace(pool, deadline=pool.deadline.share(1 / (len(models) - number + 1)))
        shown = partial(of_member, progress, number) if run.dataset.members else progress
        is_whole &= _prove_one(run.models()[number - 1], share, model, effort, shown)
    if is_whole:
        run.keep(PROOFS, AuditEntry.of(Findings(True), {}))


def _prove_one(run: MetricRun, pool: Workers, model: Family, effort: MetricEffort, progress: Progress) -> bool:
    """Prove limits for all targets together, and then try those that are left one by one. Say if all work is done."""
    problem, budgets = model.problem, run.settings.budgets
    if isinstance(model, ConvexFamily) and model.watch.problem is None:  # nothing is proved of its solver
        if model.optimum is None:
            run.keep("shared", AuditEntry.of(Findings(True, (Finding(0, reason=model.without_optimum),)), {}))
        return not model.deadline.passed
    plan = None
    if isinstance(model, ConvexFamily) and model.has_lemmas:
        plan = OneByOne(model, run.metric, budgets, effort)
    if plan is None and not is_linear(problem):
        return True
    if plan and not run.is_complete("shared"):
        progress("Bounding how far changes move the model", 0, 0)
        keep_lemmas(run, pool, plan.lemmas)
    is_whole = plan is None or run.is_complete("shared")
    work = partial(_limit_entry, model, run.metric, run.lemmas, effort.price_steps, pool.deadline, is_whole)
    each_batch(run, pool, run.left("limit"), work, "Limits", progress, len(budgets))
    is_whole &= not run.left("limit")
    if plan is None or not (targets := plan.targets(run.found)):
        return is_whole
    find = partial(plan.find, targets, run.lemmas)
    alone = partial(batch_entry, find, np.ones(len(targets), bool), pool.deadline, is_whole)
    each_batch(run, pool, run.batches(len(targets), BATCH), alone, "Targets, one by one", progress, len(targets))
    return not run.batches(len(targets), BATCH)


def _limit_entry(
    model: Family, metric: ModelMetric, lemmas: Established, steps: int, deadline: Deadline, whole: bool, budgets: range
) -> BudgetEntry:
    limit = None
    with np.errstate(all="ignore"), suppress(VerificationError):  # a limit that fails its check is just left out
        limit = limit_of(model.problem, metric, lemmas, budgets.start, steps, deadline)
    return BudgetEntry.holding(BudgetFinding(budgets.start, limit), complete=whole and not deadline.passed)


@dataclass(frozen=True, eq=False)
class OneByOne:
    """The work on a convex model that is not linear in its labels: its lemmas, and proofs for single targets."""

    model: ConvexFamily
    metric: ModelMetric
    budgets: Sequence[int]
    effort: MetricEffort

    @cached_property
    def _rivals(self) -> np.ndarray:
        return self.metric.rivals(self.model.problem.question.clean)

    @cached_property
    def _at_stake(self) -> np.ndarray:
        """The targets that can move the metric, the furthest from another decision first."""
        targets = np.flatnonzero(self._rivals != HARMLESS)
        audited = self.model.audited
        margins = audited.score - (self.model.problem.form.threshold if len(audited.classes) == 2 else 0)
        return targets[np.argsort(-np.abs(margins[targets]), kind="stable")]

    @cached_property
    def _allowed(self) -> int:
        """How many targets may get a proof of their own. One for many classes has a duel for each pair of them."""
        problem = self.model.problem
        count = min(self.effort.proof_cells / problem.X.size / (problem.n_classes - 1) ** 2, len(self._at_stake))
        return int(count) if count >= LEAST_TRIED * len(self._at_stake) else 0

    def lemmas(self, deadline: Deadline) -> Lemmas:
        """Grow the lemmas. If only the joint limit rests on them, stop once their boxes are too wide to give one."""
        problem, established = self.model.problem, dict[tuple[str, float], object]()
        if not (self._allowed or BoxCertificate.accepts(problem)):
            return
        studied = self._at_stake[:: -(-len(self._at_stake) // STUDIED) or 1]
        for lemma, shown in self.model.lemmas(np.sort(studied).tolist(), deadline):
            established[lemma.kind, lemma.tol_multiple] = shown
            yield lemma, shown
            if not self._allowed and isinstance(shown, EnergyBounds):
                capped = shown.levels[-1].most_capped(len(shown.levels[-1].supply_sums) - 1, 1)
                if capped > 0 and best_boxes(problem, established, self._rivals, capped) is None:
                    return

    def targets(self, found: Sequence[BudgetFinding]) -> list[tuple[int, int]]:
        """List the targets to try, each with the least budget at which it is not yet safe."""
        safe_at = np.zeros(len(self._rivals), int)
        for finding in found:
            if finding.limit is not None:
                safe_at[finding.limit.safe] = np.maximum(safe_at[finding.limit.safe], finding.budget)
        left = [target for target in self._at_stake.tolist() if safe_at[target] < self.budgets[-1]][: self._allowed]
        return [(target, min(k for k in self.budgets if k > safe_at[target])) for target in left]

    def find(self, targets: Sequence[tuple[int, int]], lemmas: Established, place: int) -> Finding:
        (target, least), model, most = targets[place], self.model, self.budgets[-1]
        if isinstance(model.problem, TwoClasses) and model.optimum is not None:
            likely = BEYOND_FIRST_ORDER * (model.optimum.first_order(model.problem.goal(target))[0] + 2)
            most = max((k for k in self.budgets if min(k, model.problem.threat.size) <= likely), default=0)
        return model.proof_only(target, lemmas, most) if most >= least else Finding(target)
