"""The models and rows that the audit tables share, and an audit with its processor time."""

import tempfile
import time
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import fmean, median
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from threadpoolctl import threadpool_limits

import flipbound
from flipbound._audit.estimator.examples import in_memory
from flipbound._audit.prepare import AuditOptions
from flipbound._audit.run import run_audit
from flipbound.runs.settings import Settings
from flipbound.utils.deadline import Deadline

ENCODER = make_column_transformer(
    (StandardScaler(), make_column_selector(dtype_include="number")),
    (OneHotEncoder(handle_unknown="ignore"), make_column_selector(dtype_exclude="number")),
)
TABLES = {"letter_d_o": ("csv", "letter"), "pendigits_full": ("csv", "digit"), "adult": ("csv.gz", "income")}
TIGHTNESS = ("Sum of lower", "Median lower", "Median lower/upper", "Exact")
YARDSTICK_STAGE = "Refitting after random changes"
COST = ("Shared seconds", "Cold fits a target")


def logistic(**settings: Any) -> LogisticRegression:
    """One that converges."""
    return LogisticRegression(**{"solver": "newton-cholesky", "tol": 1e-10} | settings)


@dataclass(frozen=True, eq=False)
class Job:
    encoder: Any
    X: Any
    y: np.ndarray
    X_test: Any
    y_test: np.ndarray
    n_targets: int = 24
    head: Any = None

    @classmethod
    def load(cls, folder: Path, name: str, n_targets: int = 24) -> "Job":
        """With classes numbered from 0. German credit's first 100 rows are its test rows."""
        if name == "german_credit":
            credit = pd.read_csv(folder / "german_credit.csv", keep_default_na=False)
            y = (credit.pop("credit_risk") == "good").to_numpy(int)
            return cls(ENCODER, credit[100:], y[100:], credit[:100], y[:100], n_targets)
        if name.startswith("letters "):  # as in "letters BRK"; its first 100 rows are its test rows too
            letters = pd.read_csv(folder / "letter_full.csv").query(f"letter in {list(name[8:])}")
            y = np.unique(letters.pop("letter"), return_inverse=True)[1]
            return cls(ENCODER, letters[100:], y[100:], letters[:100], y[:100], n_targets)
        if name == "adult, tamed":  # as the reasons for its wide intervals advise
            job, merging = (
                cls.load(folder, "adult", n_targets),
                clone(ENCODER).set_params(onehotencoder__min_frequency=0.01),
            )
            X, X_test = (rows.assign(capital_gain=np.log1p(rows.capital_gain)) for rows in (job.X, job.X_test))
            return replace(job, encoder=merging, X=X, X_test=X_test)
        if name in TABLES:
            ending, label = TABLES[name]
            train, test = (pd.read_csv(folder / f"{name}.{part}.{ending}") for part in ("train", "test"))
            classes, y = np.unique(train.pop(label), return_inverse=True)
            return cls(ENCODER, train, y, test, np.searchsorted(classes, test.pop(label)), n_targets)
        with np.load(folder / f"{name}.npz") as arrays:
            X, X_test = (arrays[f"X_{part}"].astype(float) for part in ("train", "test"))
            y, y_test = ((arrays[f"y_{part}"] > 0).astype(int) for part in ("train", "test"))
        return cls("passthrough", X, y, X_test, y_test, n_targets)

    def with_model(self, head: Any) -> "Job":
        return replace(self, head=head)

    @property
    def model(self) -> Pipeline:
        return Pipeline([("encode", self.encoder), ("model", self.head)])

    @property
    def targets(self) -> Any:
        return self.X_test[: self.n_targets]

    def audited(self, options: AuditOptions | None = None, **roles: Any) -> "Audited":
        start = time.process_time()
        with threadpool_limits(1):
            fitted = clone(self.model).fit(self.X, self.y)
        marks = {"start": time.process_time()}

        def progress(stage: str, *_: int) -> None:
            marks.setdefault(stage, time.process_time())

        examples = in_memory(self.X, self.y, self.targets, None, **roles)
        with tempfile.TemporaryDirectory() as scratch:
            folder, options = Path(scratch) / "run", options or AuditOptions()
            results = run_audit(
                self.model, examples, options, Settings(n_jobs=1), Deadline(), folder, progress=progress
            )
            done = time.process_time()
            with threadpool_limits(1):
                flipbound.verify(folder)
        return Audited(
            results,
            fitted,
            seconds=done - marks["start"],
            shared=marks["Targets"] - marks["start"],
            cold_fits=(marks.get(YARDSTICK_STAGE, done) - marks["Targets"]) / len(results) / (marks["start"] - start),
            verifying=time.process_time() - done,
        )


@dataclass(frozen=True, eq=False)
class Audited:
    results: flipbound.Results
    fitted: Pipeline
    seconds: float
    shared: float  # seconds before the first target
    cold_fits: float  # the time for each target, over that of one fit
    verifying: float

    def tightness(self, bound: str = "lower") -> tuple[str, ...]:
        """A target without a set counts with a ratio of 0, unless none is proved to exist."""
        lowers = [getattr(item, bound) for item in self.results]
        ratios = [
            lower / item.upper if item.upper else float(item.status == "impossible")
            for lower, item in zip(lowers, self.results, strict=True)
        ]
        return (
            f"{sum(lowers):,}",
            f"{median(lowers):g}",
            f"{median(ratios):.2f}",
            f"{fmean(ratio >= 1 for ratio in ratios):.0%}",
        )

    @property
    def cost(self) -> tuple[str, ...]:
        return f"{self.shared:.1f}", f"{self.cold_fits:.1f}"
