"""The resilient estimators beside the paper's MILPs and beside logistic regression, on one core."""

import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import balanced_accuracy_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from threadpoolctl import threadpool_limits

from flipbound import MajorityClassifier, ZeroOneClassifier
from flipbound.compare.stress.attacks import Attacker
from flipbound.data.dataset import numeric_columns
from flipbound.data.files import from_files
from flipbound.data.options import TableOptions
from flipbound.published import resilient as paper

MILP_HEADER = ("Rows", "Learner", "Our errors", "Our seconds", "MILP errors", "MILP seconds", "Time against ours")
TRAINING_HEADER = ("Set", "Learner", "Seconds", "Training errors", "Balanced accuracy", "After the point attack")
MILP_SECONDS = 20  # or, if that is longer, a little over a hundred times our time


def _small_tables(folder: Path) -> Iterator[tuple[str, np.ndarray, np.ndarray]]:
    rng = np.random.default_rng(0)
    for m, d in ((60, 2), (100, 3), (200, 5)):
        y = np.where(np.arange(m) < m / 4, 1, -1)
        yield f"two Gaussians, {m} x {d}", rng.standard_normal((m, d)) + 0.5 * y[:, None] / d**0.5, y
    data = from_files(folder / "arrhythmia.csv", None, TableOptions(label="class", positive="1"))
    rows = np.concatenate([np.flatnonzero(data.y == sign)[:n] for sign, n in ((1, 37), (-1, 49))])
    attacker = Attacker(data.X[rows, 39:99], data.y[rows], np.arange(60), rng)
    yield "arrhythmia, 86 x 60, overlapped", *attacker.applied(attacker.overlap(16, 21))
    for name, label in (
        ("haberman", "survived_5_years"),
        ("letter_d_o.train", "letter"),
        ("german_credit", "credit_risk"),
    ):
        data = from_files(folder / f"{name}.csv", None, TableOptions(label=label))
        yield f"{name}, {len(data.y):,} x {data.X.shape[1]}", data.X, data.y


def against_milp(folder: Path) -> Iterator[tuple[str, ...]]:
    """The MILP gets standardised rows, and its plane's errors are recounted."""
    MajorityClassifier().fit([[0], [1], [2], [3], [4], [5]], [0, 0, 0, 0, 1, 0])  # loads the compiled code
    for name, X, y in _small_tables(folder):
        X = StandardScaler().fit_transform(X)
        for title, model, program in (
            ("0-1", ZeroOneClassifier(), paper.zero_one),
            ("majority", MajorityClassifier(), paper.majority),
        ):
            start = time.process_time()
            model.fit(X, y)
            ours, start = time.process_time() - start, time.process_time()
            solved = program(X, y, max(MILP_SECONDS, 110 * ours))
            theirs, plane = time.process_time() - start, solved.plane
            errors = "none found" if plane is None else str((y * (X @ plane[:-1] + plane[-1]) <= 0).sum())
            stopped = "" if solved.finished else ", stopped"
            yield (
                name,
                title,
                str(model.errors_.sum()),
                f"{ours:.3f}",
                errors,
                f"{theirs:.1f}{stopped}",
                f"{theirs / ours:,.0f}x",
            )


def against_logistic(folder: Path) -> Iterator[tuple[str, ...]]:
    for name, train, test, label in (
        ("letter_d_o", "letter_d_o.train.csv", "letter_d_o.test.csv", "letter"),
        ("adult", "adult.train.csv.gz", "adult.test.csv.gz", "income"),
        ("census_kdd", "census_kdd.npz", None, None),
        ("fashion_pullover_shirt", "fashion_pullover_shirt.npz", None, None),
    ):
        data = from_files(folder / train, test and folder / test, TableOptions(label=label))
        attacker = Attacker(data.X, data.y, numeric_columns(data.encoding), np.random.default_rng(0))
        attacked, _ = attacker.applied(attacker.point(1, 0))
        for title, model in (
            ("logistic", make_pipeline(StandardScaler(), LogisticRegression(max_iter=1000))),
            ("0-1", ZeroOneClassifier()),
            ("majority", MajorityClassifier()),
        ):
            with threadpool_limits(1):
                start = time.process_time()
                model.fit(data.X, data.y)
                seconds, errors = time.process_time() - start, (model.predict(data.X) != data.y).sum()
                clean = balanced_accuracy_score(-data.desired, model.predict(data.targets))
                after = balanced_accuracy_score(-data.desired, model.fit(attacked, data.y).predict(data.targets))
            yield name, title, f"{seconds:.2f}", f"{errors:,}", f"{clean:.1%}", f"{after:.1%}"
