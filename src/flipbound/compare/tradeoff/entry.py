"""The one way into `tradeoff`, for Python and for the command: fit each candidate, and prove what it withstands."""

from __future__ import annotations

import warnings
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from numbers import Integral, Real
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.model_selection import FixedThresholdClassifier

from flipbound._audit import reasons
from flipbound._audit.estimator.examples import ModelInput, take
from flipbound._audit.estimator.refit import RefitError
from flipbound._audit.estimator.unwrap import Unwrapped, unwrap
from flipbound._audit.prepare import AuditOptions
from flipbound._audit.run import run_audit
from flipbound.certified.classifier import CertifiedClassifier
from flipbound.certified.partition import PartitionClassifier
from flipbound.compare.holdout import failure_on_clean_rows, hold_out, refitter_of, split
from flipbound.compare.tradeoff.results import ScoredModel, Tradeoff
from flipbound.data.dataset import Dataset
from flipbound.data.roles import TARGET_LABELS
from flipbound.errors import InputError, quoted
from flipbound.runs.run import Progress, silently
from flipbound.runs.settings import Settings
from flipbound.utils.deadline import Deadline
from flipbound.utils.matrices import Matrix
from flipbound.utils.seeds import parameters

AUDITED = 40  # test rows, by default
PENALTY_FACTORS = (30, 1000)
CERTIFIED: tuple[tuple[str, dict[str, Any]], ...] = (
    ("ridge", {"robustness": 0.1}),
    ("ridge", {"robustness": 1}),
    ("ridge", {"robustness": 10}),
    ("ridge", {"robustness": 0.1, "clip": 0.7}),
    ("neighbours", {"robustness": 0.1}),
    ("neighbours", {"robustness": 1}),
)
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
    jobs: list[Job] = [partial(_certified, data, *setting) for setting in CERTIFIED]
    notes: list[str] = []
    if own is not None:
        model = unwrap(own[0], settings.seed, None, None, own[1])
        yours = OwnModel(model, own[1], data.desired, limit, settings, notes)
        jobs = [*yours.audits(), *jobs, *yours.partitions()]
    found = []
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # hundreds of small fits would repeat them; an audit's go into the notes
        for done, job in enumerate(jobs):
            progress("Models", done, len(jobs))
            found.append(job())
    return Tradeoff([each for each in found if each is not None], list(dict.fromkeys(notes)))


def _certified(data: Dataset[Matrix], method: str, settings: dict[str, Any]) -> ScoredModel:
    model = CertifiedClassifier(method, **settings).fit(data.X, data.y)
    words = ", ".join(f"{name}={value:g}" for name, value in settings.items())
    predicted, flips = model.predict(data.targets), model.certify(data.targets)
    return ScoredModel.scored(method, words, data.desired, predicted, flips)


@dataclass(frozen=True, eq=False)
class OwnModel:
    """The candidates that are made of the user's model."""

    model: Unwrapped
    examples: ModelInput
    test_classes: np.ndarray
    limit: int
    settings: Settings
    notes: list[str] = field(default_factory=list)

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

    def _audited(self, setting: str, template: Any) -> ScoredModel:
        examples, estimator, n = self.examples, self._with_cut_off(template), len(self.test_classes)
        try:
            fit = refitter_of(estimator, examples, self.settings.seed).fit(examples.y)
            predicted = fit.predict(examples.targets).classes
        except RefitError as error:
            raise failure_on_clean_rows("yours", error) from error
        rows = self._sample(predicted == self.test_classes)
        if len(rows) < n:
            self.notes.append(f"Your model's flips are audited on {len(rows):,} of the {n:,} test rows, at random.")
        right = predicted[rows] == self.test_classes[rows]
        flips = np.zeros(len(rows), np.int64)
        if right.any():
            flips[right] = self._withstood(estimator, rows[right].tolist())
        return ScoredModel.scored("yours", setting, self.test_classes, predicted, flips, rows)

    def _sample(self, right: np.ndarray) -> np.ndarray:
        """Draw right and wrong predictions in their true shares, so that chance does not flatter the model."""
        size, order = min(self.limit, len(right)), np.random.default_rng(self.settings.seed).permutation(len(right))
        count = size * right.sum() // len(right)
        return np.sort(np.append(order[right[order]][:count], order[~right[order]][: size - count]))

    def _withstood(self, estimator: Any, rows: list[int]) -> list[int]:
        targets, undecided = take(self.examples.targets, rows), np.full(len(rows), -1)
        roles = {role: column for role, column in self.examples.roles.items() if role != TARGET_LABELS}
        asked = replace(self.examples, targets=targets, desired=undecided, target_ids=tuple(rows), roles=roles)
        results = run_audit(estimator, asked, AuditOptions(), self.settings, Deadline(), None)
        if results.interrupted:
            raise KeyboardInterrupt
        self.notes.extend(results.dataset.record.warnings)
        for reason, count in Counter(reasons.apart(item.reason)[0] for item in results).most_common(1):
            if reason and 2 * count > len(rows):
                self.notes.append(f"Your model may withstand more than is proven: {reason}.")
        return [max(item.lower - 1, 0) for item in results]

    def _partitioned(self, count: int) -> ScoredModel | None:
        examples, estimator = self.examples, self._with_cut_off(self.model.template)
        try:
            model = PartitionClassifier(estimator, count).fit(examples.X, examples.as_given(examples.y))
            predicted, flips = model.predict(examples.targets), model.certify(examples.targets)
        except MemoryError:
            raise
        except Exception as error:  # a model from any package may raise anything on a few rows
            cause = " ".join(str(error).split())[:200]
            self.notes.append(f"{count:,} partitions of your model are left out, as it fails on a part: {cause}")
            return None
        classes = (predicted[:, None] == examples.labels).argmax(axis=1)
        return ScoredModel.scored("partitions", f"{count:,} of yours", self.test_classes, classes, flips)
