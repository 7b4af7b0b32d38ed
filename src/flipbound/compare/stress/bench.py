"""Train one learner on one tampered copy of the rows, and score it on the clean ones."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.utils import _safe_indexing

from flipbound._audit.estimator.refit import RefitError, Refitter
from flipbound.compare.holdout import balanced_accuracy, failure_on_clean_rows
from flipbound.compare.stress.attacks import ON_LABELS, Tampering, tampered
from flipbound.compare.stress.learners import LEARNERS, Learners
from flipbound.compare.stress.results import StressOutcome
from flipbound.data.cells import text
from flipbound.data.dataset import Dataset, numeric_columns
from flipbound.resilient.guarantees import worst_class_error
from flipbound.runs.settings import Settings
from flipbound.utils.matrices import Matrix, compact


@dataclass(frozen=True, eq=False)
class StressBench:
    data: Dataset
    own: Mapping[str, Refitter]
    settings: Settings

    def outcome(self, learner: str, attack: str, budget: float, trial: int) -> StressOutcome:
        data = self.data
        # Every learner meets the same tampering, and a larger budget takes in the rows of a smaller one.
        rng = np.random.default_rng([self.settings.seed, trial])
        numeric = numeric_columns(data.encoding)
        tampering, X, y = tampered(data.X, data.y, numeric, attack, budget, rng)
        neg, pos = np.bincount(data.y[tampering.rows] > 0, minlength=2).tolist()
        case, guarantee = (learner, attack, budget, pos, neg), np.nan
        try:
            if learner in self.own:
                on_clean, on_test = self._own_predictions(self.own[learner], X, y, tampering)
            else:
                learners = Learners(data.X, numeric, self.settings.effort, self.settings.seed % 2**32)
                model = LEARNERS[learner](learners, X, y)
                on_clean, on_test = model.predict(data.X), model.predict(data.targets)
                if hasattr(model, "guarantee"):
                    guarantee = model.guarantee(pos, neg, relabelled=attack in ON_LABELS).V
        except (RefitError, ValueError) as error:
            if attack == "none" and learner in self.own:
                raise failure_on_clean_rows(learner, error) from error
            return StressOutcome(*case, np.nan, np.nan, np.nan, np.nan)
        accuracies = float(np.mean(on_test == data.desired)), balanced_accuracy(data.desired, on_test)
        return StressOutcome(*case, worst_class_error(data.y, on_clean), guarantee, *accuracies)

    def _own_predictions(self, refitter: Refitter, X: Matrix, y: np.ndarray, tampering: Tampering) -> list[np.ndarray]:
        """Fit the user's model to the tampered rows, and classify the clean rows and the test rows."""
        clean = refitter.examples
        examples = replace(clean, X=self._as_given(clean.X, X, tampering), series=None)
        fitted = replace(refitter, examples=examples).fit(y)
        return [fitted.predict(rows).classes for rows in (clean.X, clean.targets)]

    def _as_given(self, given: Any, encoded: Matrix, tampering: Tampering) -> Any:
        """Repeat the tampering on the rows as the user's own model takes them."""
        if tampering.donors is None:
            return given
        source, encoding = np.arange(given.shape[0]), self.data.encoding
        source[tampering.rows] = tampering.donors
        if tampering.values is None or given.ndim == 1:
            return _safe_indexing(given, source)
        if sparse.issparse(given):
            return compact(sparse.csr_array(encoded))
        frame = pd.DataFrame(given).iloc[source].reset_index(drop=True)
        free = [
            name for name, column in encoding.items() if "levels" not in column for _ in range(column.get("width", 1))
        ]
        names = [text(name) or str(name) for name in frame.columns] if isinstance(given, pd.DataFrame) else encoding
        for j, name in enumerate(names):
            if encoding[name]["kind"] == "numeric":
                values = pd.to_numeric(frame.iloc[:, j], errors="coerce").to_numpy(float, copy=True, na_value=np.nan)
                values[tampering.rows] = tampering.values[:, free.index(name)]
                frame.isetitem(j, values)
        return frame if isinstance(given, pd.DataFrame) else frame.to_numpy()
