"""How long ordinary audits take, with the sums of their bounds."""

import time
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression

import flipbound

from .jobs import Job

HEADER = ("Job", "Seconds", "Sum of `lower`", "Sum of `lower_converged`", "Sum of `upper`")


def _table(folder: Path, name: str, n_targets: int, n_rows: int | None = None) -> tuple[Any, ...]:
    job = Job.load(folder, name, n_targets).with_model(LogisticRegression())
    return job.model, job.X[:n_rows], job.y[:n_rows], job.targets


def _encoded(model: Any, X: Any, y: np.ndarray, targets: Any) -> tuple[Any, ...]:
    return model[-1], model[0].fit_transform(X), y, model[0].transform(targets)


def _tweets(folder: Path) -> tuple[Any, ...]:
    tweets = pd.read_csv(folder / "tweet.csv.gz").fillna("")
    train, test, words = tweets[tweets.split == "train"], tweets[tweets.split == "test"], TfidfVectorizer()
    return LogisticRegression(), words.fit_transform(train.text), train.label, words.transform(test.text[:3])


def _fashion(folder: Path) -> tuple[Any, ...]:
    job = Job.load(folder, "fashion_pullover_shirt", 8)
    return LogisticRegression(C=0.01), job.X / 255, job.y, job.targets / 255


JOBS: dict[str, tuple[Callable[[Path], tuple[Any, ...]], dict[str, Any]]] = {
    "German credit, encoded, 100 targets": (lambda folder: _encoded(*_table(folder, "german_credit", 100)), {}),
    "The same as a pipeline": (lambda folder: _table(folder, "german_credit", 100), {}),
    "Tweets as TF-IDF, 3 targets": (_tweets, {}),
    "Fashion, C=0.01, 8 targets": (_fashion, {}),
    "A tenth of Adult, 24 targets": (lambda folder: _table(folder, "adult", 24, 3256), {}),
    "Adult, 24 targets": (lambda folder: _table(folder, "adult", 24), {}),
    "adult_woe, 2,000 targets, `up_to=30`": (lambda folder: _table(folder, "adult_woe", 2000), {"up_to": 30}),
}


def wait(folder: Path) -> Iterator[tuple[str, ...]]:
    for name, (load, options) in JOBS.items():
        given, start = load(folder), time.process_time()
        with warnings.catch_warnings(action="ignore"):
            table = flipbound.audit(*given, n_jobs=1, **options).to_frame()
        sums = (f"{table[bound].sum():,}" for bound in ("lower", "lower_converged", "upper"))
        yield name, f"{time.process_time() - start:.1f}", *sums
