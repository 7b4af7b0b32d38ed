"""From a run's checked evidence to the figures at each budget."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from statistics import fmean
from typing import Any

import numpy as np

from flipbound._audit import reasons
from flipbound._audit.audited import SEVERAL, AuditedModel
from flipbound._audit.results.decision import ChangedRows
from flipbound._metric.ledger import PROOFS, MetricRun
from flipbound.errors import counted
from flipbound.evidence.audit.families import ConvexProblem
from flipbound.evidence.audit.findings import STOPPED_SHORT, UNCONVERGED, Finding
from flipbound.evidence.audit.threats import REMOVED
from flipbound.evidence.metric.conditions import is_linear
from flipbound.evidence.metric.counts import HARMLESS
from flipbound.evidence.metric.limit import Prices, Tampering, proven_figure

NO_COUNT = "the AUC is not a count of decisions, so it gets no proof"
OUT_OF_REACH = "no proof reaches so many changes for this model; a smaller budget or a stronger penalty may get one"


@dataclass(frozen=True, eq=False)
class BudgetFigures(ChangedRows):
    """What one set of changes within a budget can do to the metric.

    Attributes
    ----------
    budget : int
        The most changes in the set: flipped labels, removed rows or whole sources, as the audit was asked.
    clean : float
        The figure without any change.
    attacked : float
        The worst figure that was reached. A fresh fit with ``flips`` and ``new_labels`` gave it.
    proven : float or None
        No set within the budget takes the figure past this. It is None for the AUC.
    one_by_one : float or None
        The weaker limit that the same proofs give if each decision has the whole budget to itself.
    random : float or None
        The mean figure after so many random changes; None if no such fit was made.
    random_fits : int
        How many draws that is the mean of.
    fresh_seeds : float or None
        For a model whose ``random_state`` is not set: the mean figure that the set gave with other seeds.
    status : str
        "exact" if ``attacked`` equals ``proven``; otherwise "bounded", "not proved" or "cut short".
    reason : str
        Why nothing is proved, or why more could be; and what would help.
    new_labels : list
        The label that each row of the set gets; None for a row that is removed.

    Examples
    --------
    >>> import flipbound
    >>> from sklearn.linear_model import RidgeClassifier
    >>> X, y = [[i] for i in range(20)], 10 * ["no"] + 10 * ["yes"]
    >>> (item,) = flipbound.audit_metric(RidgeClassifier(), X, y, X, metric="changed", budget=1)
    >>> item.attacked, item.status, len(item.flips)
    (0.05, 'exact', 1)
    """

    budget: int
    clean: float
    attacked: float
    proven: float | None
    one_by_one: float | None
    random: float | None
    random_fits: int
    fresh_seeds: float | None
    status: str
    reason: str
    _rows: np.ndarray = field(repr=False)
    new_labels: list[Any] = field(repr=False)
    _audited: AuditedModel = field(repr=False)


@dataclass(frozen=True, eq=False)
class ModelProofs:
    """What is proved of one model: the user's only one, one of a list, or a candidate of a search."""

    run: MetricRun
    miss: str  # how a fit missed its solver's stopping rule, which voids every proof

    @cached_property
    def _findings(self) -> list[Finding]:
        return [finding for entry in self.run.ledger.values() if not entry.model for finding in entry.findings]

    @cached_property
    def _withstood(self) -> np.ndarray:
        """For each target, the most changes that its own proof covers; -1 if none was tried."""
        withstood = np.full(len(self.run.dataset.prediction), -1)
        for finding in self._findings:
            bounds = [claim.bound for claim in finding.certificates if claim.tol_multiple >= 1]
            withstood[finding.target] = max(withstood[finding.target], max(bounds, default=1) - 1)
        return withstood

    def _covering(self, budget: int) -> tuple[np.ndarray, list[Prices]]:
        """Mark the targets that are safe at a budget, and list the prices that hold there."""
        k = min(budget, self.run.dataset.problem.threat.size)
        if self.miss or not k:
            return np.full(len(self._withstood), not k), []
        is_safe, prices = self._withstood >= k, list[Prices]()
        for limit in (found.limit for found in self.run.found if found.limit and found.budget >= k):
            is_safe[limit.safe] = True
            prices += limit.prices
        return is_safe, prices

    def limits(self, budget: int) -> tuple[float, float]:
        """Return the proven figure, and the one that counts each decision alone."""
        (is_safe, prices), metric, clean = self._covering(budget), self.run.metric, self.run.dataset.prediction
        return float(proven_figure(metric, clean, is_safe, prices)), float(proven_figure(metric, clean, is_safe, ()))

    def reason(self, budget: int, is_trivial: bool) -> str:
        audited, problem, record = self.run.dataset, self.run.dataset.problem, self.run.dataset.record
        causes = (
            record.reason,
            reasons.MISSES.get(self.miss),
            isinstance(problem, ConvexProblem) and problem.rule is None and record.solver_reason,
            record.ceiling and record.ceiling.changes <= budget and record.ceiling.reason,
            *(finding.reason for finding in self._findings),
        )
        if is_trivial and (cause := next(filter(None, causes), None)):
            return str(cause)
        is_left = (self.run.metric.rivals(audited.prediction) != HARMLESS) & ~self._covering(budget)[0]
        if not is_linear(problem) and (untried := int((is_left & (self._withstood < 0)).sum())):
            return (
                f"the effort did not allow a proof of their own for {counted(untried, 'target')}; fewer targets or "
                "effort='thorough' (--effort thorough) would try them all"
            )
        return OUT_OF_REACH if is_trivial else ""


def clean_figure(run: MetricRun) -> float:
    if run.metric.name == "auc":
        return run.dataset.record.auc or 0.0
    if run.dataset.record.victim == SEVERAL:
        return run.metric.least_harmed(map(clean_figure, run.models()))
    return float(run.metric.figure(run.dataset.prediction))


def figures(run: MetricRun) -> Iterator[BudgetFigures]:
    """Draw the conclusions. A set serves every greater budget too, and a limit every smaller one."""
    misses = {found.attack.refits.miss for found in run.found if found.attack}
    items = list(_figures(run, next((miss for miss in (UNCONVERGED, STOPPED_SHORT) if miss in misses), "")))
    # A fresh fit that went past a limit can only have stopped short of its solver's rule.
    if any(item.proven is not None and run.metric.sign * (item.attacked - item.proven) > 0 for item in items):
        return _figures(run, STOPPED_SHORT)
    return iter(items)


def _figures(run: MetricRun, miss: str) -> Iterator[BudgetFigures]:
    audited, sign, clean = run.dataset, run.metric.sign, clean_figure(run)
    models, best = [ModelProofs(own, miss) for own in run.models()], Tampering(np.arange(0), np.arange(0), clean)
    attacks = {found.budget: found.attack for found in run.found if found.attack}
    unfinished = {batch.start for batch in run.left("attack").values()}
    for budget in run.settings.budgets:
        own = attacks.get(budget)
        best = own if own and sign * (own.figure - best.figure) > 0 else best
        proven, one_by_one, reason = _proved(run, models, budget)
        if proven == best.figure:
            status, reason = "exact", ""
        elif not run.is_complete(PROOFS) and proven is not None:
            status, reason = "cut short", reasons.CUT_SHORT
        elif budget in unfinished:
            status = "cut short"
        else:
            status = "not proved" if _is_trivial(proven, sign) else "bounded"
        at_random = own.at_random if own else (clean,) * (not run.allows_changes(budget))
        yield BudgetFigures(
            budget=budget,
            clean=clean,
            attacked=best.figure,
            proven=proven,
            one_by_one=one_by_one,
            random=fmean(at_random) if at_random else None,
            random_fits=len(own.at_random) if own else 0,
            fresh_seeds=fmean(best.on_fresh_seeds) if best.on_fresh_seeds else None,
            status=status,
            reason=reason,
            _rows=best.rows,
            new_labels=[None if code == REMOVED else audited.classes[code] for code in best.labels],
            _audited=audited,
        )


def _proved(run: MetricRun, models: list[ModelProofs], budget: int) -> tuple[float | None, float | None, str]:
    """Return the proven figure, the one that counts each decision alone, and why the first is no better."""
    if run.metric.name == "auc":
        return None, None, NO_COUNT
    if not run.allows_changes(budget):
        return clean_figure(run), clean_figure(run), ""
    # A list holds out as long as its best model does. A search may choose its worst candidate.
    sign, is_list = run.metric.sign, run.dataset.record.victim == SEVERAL
    limits = np.array([model.limits(budget) for model in models])
    decisive, by_alone = np.argmax(limits * (-sign if is_list else sign), axis=0).tolist()
    proven = float(limits[decisive, 0])
    reason = models[decisive].reason(budget, _is_trivial(proven, sign))
    return proven, float(limits[by_alone, 1]), f"for model {decisive + 1}, {reason}" if reason and is_list else reason


def _is_trivial(proven: float | None, sign: int) -> bool:
    return proven in (None, 1 if sign > 0 else 0)
