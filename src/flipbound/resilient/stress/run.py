"""Train every learner on every tampered copy of the rows, and score it on the clean ones."""

from __future__ import annotations

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from numbers import Integral, Real
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.model_selection import train_test_split
from sklearn.utils import _safe_indexing

from flipbound._audit.estimator.examples import Examples
from flipbound._audit.estimator.refit import RefitError, Refitter
from flipbound._audit.estimator.unwrap import unwrap
from flipbound.data.cells import text
from flipbound.data.dataset import Dataset, numeric_columns
from flipbound.data.encoding.features import compact
from flipbound.errors import InputError, listing, quoted
from flipbound.resilient.guarantees import worst_class_error
from flipbound.resilient.stress.attacks import ATTACKS, ONE_ROW, Attacker, Tampering
from flipbound.resilient.stress.learners import LEARNERS, Learners
from flipbound.runs.run import Progress
from flipbound.runs.settings import Settings
from flipbound.runs.workers import workers
from flipbound.utils.deadline import Deadline
from flipbound.utils.storage import by_content

BUDGETS = (0.05, 0.15, 0.3, 0.45)
HELD_OUT = 0.25  # of each class, where no test rows are given
FEWEST_ROWS = 4  # of a class, to hold some out


class StressOutcome(NamedTuple):
    """One learner under one attack, in its worst trial. The scores are NaN if it could not be trained."""

    learner: str
    attack: str
    budget: float
    tampered_pos: int
    tampered_neg: int
    V: float
    guarantee: float  # the most that V can be, by the fitted model's own guarantee; NaN if it has none
    accuracy: float
    balanced_accuracy: float


@dataclass(frozen=True)
class StressOptions:
    learners: Sequence[str] = tuple(LEARNERS)
    attacks: Sequence[str] = tuple(ATTACKS)
    budgets: Sequence[float] = BUDGETS
    trials: int = 1

    def __post_init__(self) -> None:
        for kind, given, known in (("learner", self.learners, LEARNERS), ("attack", self.attacks, ATTACKS)):
            if unknown := [name for name in given if name not in known]:
                raise InputError(f"There is no {kind} {listing(unknown)}. Give a list out of {listing(known)}.")
        if not len(self.budgets) or not all(isinstance(b, Real) and 0 <= float(b) < 1 for b in self.budgets):
            raise InputError(f"The budgets are {listing(self.budgets)}. Give shares of each class, from 0 to under 1.")
        if not isinstance(self.trials, Integral) or self.trials < 1:
            raise InputError(f"The number of trials is {self.trials!r}. Give 1 or more.")


def stress_test(
    data: Dataset,
    own: Mapping[str, tuple[Any, Examples]],
    options: StressOptions,
    settings: Settings,
    progress: Progress,
) -> tuple[list[StressOutcome], bool]:
    """``data.targets`` are the test rows and ``data.desired`` their labels. Also returns whether Ctrl-C ended it."""
    if not own and not options.learners:
        raise InputError("There is nothing to test. Name a learner, or give your own estimator.")
    data = replace(data, X=by_content(data.X))
    if not data.target_ids:
        data, own = _held_out(data, own, settings.seed)
    bench = StressBench(data, {name: _refitter(*pair, settings.seed) for name, pair in own.items()}, settings)
    cases = [("none", 0.0)]
    cases += [(a, float(b)) for a in options.attacks for b in ([0.0] if a in ONE_ROW else sorted(set(options.budgets)))]
    calls = [
        partial(bench.outcome, learner, attack, budget, trial)
        for learner in (*own, *options.learners)
        for attack, budget in cases
        for trial in range(1 if attack == "none" else options.trials)
    ]
    deadline, found = Deadline(), {}
    with warnings.catch_warnings(), workers(settings.threads, deadline) as pool:
        warnings.simplefilter("ignore")  # a solver that the attack has thrown is what is being measured
        for index, outcome in pool.finished(calls):
            found[index] = outcome
            progress("Fits", len(found), len(calls))
    worst: dict[tuple[Any, ...], StressOutcome] = {}
    for _, outcome in sorted(found.items()):
        worst[outcome[:3]] = max(worst.get(outcome[:3], outcome), outcome, key=lambda o: np.nan_to_num(o.V, nan=2))
    return list(worst.values()), deadline.interrupted.is_set()


def _held_out(
    data: Dataset, own: Mapping[str, tuple[Any, Examples]], seed: int
) -> tuple[Dataset, dict[str, tuple[Any, Examples]]]:
    if np.bincount(data.y > 0).min() < FEWEST_ROWS:
        raise InputError(
            f"A class has under {FEWEST_ROWS} rows, too few to hold some out. Add rows, or give test rows."
        )
    parts = train_test_split(np.arange(len(data.y)), test_size=HELD_OUT, stratify=data.y, random_state=seed % 2**32)
    kept, held = map(np.sort, parts)
    return replace(data, X=data.X[kept], y=data.y[kept], targets=data.X[held], desired=data.y[held]), {
        name: (model, replace(rows, X=_safe_indexing(rows.X, kept), targets=_safe_indexing(rows.X, held), series=None))
        for name, (model, rows) in own.items()
    }


def _refitter(estimator: Any, examples: Examples, seed: int) -> Refitter:
    model = unwrap(estimator, seed, None, None, examples.labels)
    return Refitter(model.template, examples, model.cut_off, model.positive(examples.labels, None))


@dataclass(frozen=True, eq=False)
class StressBench:
    data: Dataset
    own: Mapping[str, Refitter]
    settings: Settings

    def outcome(self, learner: str, attack: str, budget: float, trial: int) -> StressOutcome:
        data, seed, numeric = self.data, self.settings.seed, numeric_columns(self.data.encoding)
        # Every learner meets the same tampering, and a larger budget takes in the rows of a smaller one.
        attacker = Attacker(data.X, data.y, numeric, np.random.default_rng([seed, trial]))
        counts = (int(budget * (data.y == sign).sum()) for sign in (1, -1))
        tampering = Tampering(np.arange(0)) if attack == "none" else ATTACKS[attack](attacker, *counts)
        (X, y), (neg, pos) = attacker.applied(tampering), np.bincount(data.y[tampering.rows] > 0, minlength=2).tolist()
        head, guarantee = (learner, attack, budget, pos, neg), np.nan
        try:
            if learner in self.own:
                owner = self.own[learner]
                rows = replace(owner.examples, X=self._as_given(owner.examples.X, X, tampering), series=None)
                fit = replace(owner, examples=rows).fit((y > 0).astype(int))
                clean, test = (2 * fit.predict(side).classes - 1 for side in (owner.examples.X, rows.targets))
            else:
                model = LEARNERS[learner](Learners(data.X, numeric, self.settings.effort, seed % 2**32), X, y)
                clean, test = model.predict(data.X), model.predict(data.targets)
                if hasattr(model, "guarantee"):
                    guarantee = model.guarantee(pos, neg, relabelled=attack == "flips").V
        except (RefitError, ValueError) as error:
            if attack == "none" and learner in self.own:
                words = " ".join(str(error.__cause__).split())[:400]
                raise InputError(
                    f"{quoted(learner)} fails on the clean rows, so correct it or the data: {words}"
                ) from error
            return StressOutcome(*head, np.nan, np.nan, np.nan, np.nan)
        right = test == data.desired
        balanced = np.mean([right[data.desired == sign].mean() for sign in np.unique(data.desired)])
        return StressOutcome(*head, worst_class_error(data.y, clean), guarantee, float(right.mean()), float(balanced))

    def _as_given(self, given: Any, encoded: Any, tampering: Tampering) -> Any:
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
