"""What each effort buys, on one core."""

import time
from collections.abc import Iterator
from pathlib import Path
from statistics import fmean

import pandas as pd
from sklearn.datasets import load_iris

import flipbound

from .sets import CASES

HEADER = ("Question", "Effort", "Mean lower", "Mean upper", "Exact", "Seconds")


def efforts(folder: Path) -> Iterator[tuple[str, ...]]:
    haberman, iris = pd.read_csv(folder / "haberman.csv"), load_iris()
    X, y, targets, desired = CASES["letter_d_o"].load(folder)
    questions = {
        "haberman, fewest errors": (haberman.iloc[:, :-1], haberman.iloc[:, -1]),
        "iris versicolor, fewest errors": (iris.data, iris.target == 1),
        "pendigits_4_0, all targets": CASES["pendigits_4_0"].load(folder),
        "letter_d_o, first 16 targets": (X, y, targets[:16], desired[:16]),
    }
    for question, data in questions.items():
        for effort in ("quick", "default", "thorough"):
            start = time.process_time()
            if len(data) == 2:
                items = [flipbound.fewest_errors(*data, effort=effort, n_jobs=1)]
            else:
                items = list(flipbound.bounds(*data, effort=effort, n_jobs=1))
            yield (
                question,
                effort,
                f"{fmean(item.lower for item in items):.2f}",
                f"{fmean(item.upper for item in items):.2f}",
                f"{fmean(item.exact for item in items):.0%}",
                f"{time.process_time() - start:.1f}",
            )
