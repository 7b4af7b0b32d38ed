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
from flipbound.data.cells import text
from flipbound.data.dataset import Dataset, numeric_columns
from flipbound.errors import InputError, quoted
from flipbound.resilient.guarantees import worst_class_error
from flipbound.resilient.stress.attacks import ATTACKS, Attacker, Tampering
from flipbound.resilient.stress.learners import LEARNERS, Learners
from flipbound.resilient.stress.results import StressOutcome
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
        attacker = Attacker(data.X, data.y, numeric_columns(data.encoding), rng)
        counts = (int(budget * (data.y == sign).sum()) for sign in (1, -1))
        tampering = Tampering(np.arange(0)) if attack == "none" else ATTACKS[attack](attacker, *counts)
        X, y = attacker.applied(tampering)
        neg, pos = np.bincount(data.y[tampering.rows] > 0, minlength=2).tolist()
        case, guarantee = (learner, attack, budget, pos, neg), np.nan
        try:
            if learner in self.own:
                on_clean, on_test = self._own_predictions(self.own[learner], X, y, tampering)
            else:
                learners = Learners(data.X, attacker.numeric, self.settings.effort, self.settings.seed % 2**32)
                model = LEARNERS[learner](learners, X, y)
                on_clean, on_test = model.predict(data.X), model.predict(data.targets)
                if hasattr(model, "guarantee"):
                    guarantee = model.guarantee(pos, neg, relabelled=attack == "flips").V
        except (RefitError, ValueError) as error:
            if attack == "none" and learner in self.own:
                cause = " ".join(str(error.__cause__).split())[:400]
                raise InputError(
                    f"{quoted(learner)} fails on the clean rows, so correct it or the data: {cause}"
                ) from error
            return StressOutcome(*case, np.nan, np.nan, np.nan, np.nan)
        right = on_test == data.desired
        balanced = np.mean([right[data.desired == sign].mean() for sign in np.unique(data.desired)])
        return StressOutcome(
            *case, worst_class_error(data.y, on_clean), guarantee, float(right.mean()), float(balanced)
        )

    def _own_predictions(self, refitter: Refitter, X: Matrix, y: np.ndarray, tampering: Tampering) -> list[np.ndarray]:
        """±1 for the clean training rows and for the test rows, from the user's model fitted to the tampered ones."""
        clean = refitter.examples
        tampered = replace(clean, X=self._as_given(clean.X, X, tampering), series=None)
        fitted = replace(refitter, examples=tampered).fit((y > 0).astype(int))
        return [2 * fitted.predict(rows).classes - 1 for rows in (clean.X, clean.targets)]

    def _as_given(self, given: Any, encoded: Matrix, tampering: Tampering) -> Any:
        """The same tampering on the rows as the user's own model takes them."""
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
