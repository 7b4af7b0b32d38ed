"""The one way into `tradeoff`, for Python and for the command: fit each candidate, and prove what it withstands."""

from __future__ import annotations

import warnings
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from numbers import Integral, Real
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.model_selection import FixedThresholdClassifier

from flipbound._audit import reasons
from flipbound._audit.estimator.examples import ModelInput, take
from flipbound._audit.estimator.refit import Predictions, RefitError
from flipbound._audit.estimator.unwrap import Unwrapped, unwrap
from flipbound._audit.prepare import AuditOptions
from flipbound._audit.results.results import AuditResults
from flipbound._audit.run import run_audit
from flipbound._metric.prepare import MetricOptions
from flipbound._metric.run import run_metric
from flipbound.certified.partition import PartitionClassifier
from flipbound.compare.holdout import failure_on_clean_rows, hold_out, refitter_of, split
from flipbound.compare.tradeoff.results import OWN, ScoredModel, Tradeoff
from flipbound.compare.tradeoff.scoring import JOINT_ROWS, Scorer
from flipbound.data.dataset import Dataset
from flipbound.data.roles import TARGET_LABELS
from flipbound.errors import InputError, quoted
from flipbound.evidence.metric.conditions import is_linear
from flipbound.runs.settings import Settings
from flipbound.utils.deadline import Deadline
from flipbound.utils.matrices import Matrix
from flipbound.utils.progress import Progress, silently
from flipbound.utils.seeds import parameters

AUDITED = 40  # test rows, by default
PENALTY_FACTORS = (30, 1000)
ROBUSTNESS = {"kernel": (0.5, 1, 2, 4), "ridge": (0.1, 1, 10), "neighbours": (0.1, 1)}
PART_SIZES, MOST_PARTS = (100, 25), 1000  # rows of each class, on average

Job = Callable[[], ScoredModel | None]


def run_tradeoff(
    data: Dataset[Matrix],
    own: tuple[Any, ModelInput] | None,
    limit: int,
    settings: Settings,
    progress: Progress = silently,
) -> Tradeoff:
    """``data.targets`` are the test rows, and ``data.desired`` their classes. ``own`` has a model with its rows."""
    if not isinstance(limit, Integral) or limit < 1:
        raise InputError(f"The limit is {quoted(limit)}. Give the number of test rows to audit, 1 or more.")
    if not data.target_ids:
        parts = split(data.y, settings.seed)
        data, own = hold_out(data, *parts), own and (own[0], hold_out(own[1], *parts))
    scorer = Scorer(data, settings)
    jobs: list[Job] = [partial(scorer.certified, method, r) for method, values in ROBUSTNESS.items() for r in values]
    if own is not None:
        yours = OwnModel(unwrap(own[0], settings.seed, None, None, own[1]), own[1], scorer, limit)
        jobs = [*yours.audits(), *jobs, *yours.partitions()]
    found = []
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # hundreds of small fits would repeat them; an audit's go into the notes
        for done, job in enumerate(jobs):
            progress("Models", done, len(jobs))
            found.append(job())
    notes = list(dict.fromkeys(scorer.notes))
    if scorer.constant:
        notes.append(f"Left out for giving almost every row one class: {'; '.join(scorer.constant)}.")
    return Tradeoff([each for each in found if each is not None], notes, scorer.budget)


@dataclass(frozen=True, eq=False)
class OwnModel:
    """The candidates that are made of the user's model."""

    model: Unwrapped
    examples: ModelInput
    scorer: Scorer
    limit: int

    def audits(self) -> Iterator[Job]:
        """Yield an audit of the model as it is, and one for each stronger penalty."""
        template, prefix = self.model.template, self.model.head_prefix
        yield partial(self._audited, "", template)
        for name, power in (("C", -1), ("alpha", 1)):
            value = parameters(template).get(prefix + name)
            if isinstance(value, Real) and 0 < float(value) < np.inf:
                for stronger in (float(value) * factor**power for factor in PENALTY_FACTORS):
                    penalised = clone(template).set_params(**{prefix + name: stronger})
                    yield partial(self._audited, f"{name}={float(f'{stronger:.3g}'):g}", penalised)

    def partitions(self) -> Iterator[Job]:
        per_class = len(self.examples.y) // len(self.examples.labels)
        for count in sorted({min(per_class // size, MOST_PARTS) for size in PART_SIZES} - {0, 1, 2}):
            yield partial(self._partitioned, count)

    def _with_cut_off(self, template: Any) -> Any:
        if (cut_off := self.model.cut_off) is None:
            return template
        return FixedThresholdClassifier(
            template, threshold=cut_off.threshold, pos_label=cut_off.label, response_method=cut_off.method
        )

    def _audited(self, setting: str, template: Any) -> ScoredModel | None:
        examples, estimator, scorer = self.examples, self._with_cut_off(template), self.scorer
        try:
            predicted = refitter_of(estimator, examples, scorer.settings.seed).fit(examples.y).predict(examples.targets)
        except RefitError as error:
            raise failure_on_clean_rows(OWN, error) from error
        if not setting and scorer.is_nearly_constant(predicted):
            self.scorer.notes.append("Your model gives almost every row one class, which makes it hard to move.")
        elif scorer.leaves_out(OWN, setting, predicted):
            return None
        right = predicted.classes == scorer.data.desired
        rows = scorer.sample(right, self.limit)
        if len(rows) < len(right):
            self.scorer.notes.append(
                f"Your model's flips are audited on {len(rows):,} of the {len(right):,} test rows, at random."
            )
        flips, most, joint = np.zeros(len(rows), np.int64), np.zeros(len(rows)), None
        if (asked := right[rows]).any():
            results = self._audit(estimator, rows[asked])
            flips[asked] = [max(item.lower - 1, 0) for item in results]
            most[asked] = [np.inf if item.upper is None else max(item.upper - 1, 0) for item in results]
            # For other models a joint proof gains little at this budget, and would repeat the audit's lemmas.
            if is_linear(results.dataset.problem):
                joint = self._joint(estimator, scorer.sample(right, JOINT_ROWS))
        return scorer.scored(OWN, setting, predicted, flips, rows, most, joint)

    def _about(self, rows: np.ndarray) -> ModelInput:
        roles = {role: column for role, column in self.examples.roles.items() if role != TARGET_LABELS}
        targets, undecided = take(self.examples.targets, rows.tolist()), np.full(len(rows), -1)
        return replace(self.examples, targets=targets, desired=undecided, target_ids=tuple(rows.tolist()), roles=roles)

    def _audit(self, estimator: Any, rows: np.ndarray) -> AuditResults:
        results = run_audit(estimator, self._about(rows), AuditOptions(), self.scorer.settings, Deadline(), None)
        if results.interrupted:
            raise KeyboardInterrupt
        self.scorer.notes.extend(results.dataset.record.warnings)
        for reason, count in Counter(reasons.apart(item.reason)[0] for item in results).most_common(1):
            if reason and 2 * count > len(rows):
                self.scorer.notes.append(f"Your model may withstand more than is proven: {reason}.")
        return results

    def _joint(self, estimator: Any, rows: np.ndarray) -> float | None:
        examples, scorer = self._about(rows), self.scorer
        examples = replace(examples, roles=examples.roles | {TARGET_LABELS: scorer.data.desired[rows]})
        asked = MetricOptions(budget=scorer.budget)
        results = run_metric(
            estimator, examples, AuditOptions(), asked, scorer.settings, Deadline(), None, attacks=False
        )
        if results.interrupted:
            raise KeyboardInterrupt
        return results[0].proven

    def _partitioned(self, count: int) -> ScoredModel | None:
        examples, estimator = self.examples, self._with_cut_off(self.model.template)
        try:
            model = PartitionClassifier(estimator, count).fit(examples.X, examples.as_given(examples.y))
            counted = model._count(examples.targets, certify=True)
        except MemoryError:
            raise
        except Exception as error:  # a model from any package may raise anything on a few rows
            cause = " ".join(str(error).split())[:200]
            self.scorer.notes.append(f"{count:,} partitions of your model are left out, as it fails on a part: {cause}")
            return None
        positions = (model.classes_[:, None] == examples.labels).argmax(axis=1)
        predicted = Predictions(positions[counted.winners], counted.scores[:, np.argsort(positions)], None)
        setting = f"{count:,} of yours"
        if self.scorer.leaves_out("partitions", setting, predicted):
            return None
        assert counted.withstood is not None
        return self.scorer.scored("partitions", setting, predicted, counted.withstood, most=np.inf)
