"""The data sets of RobustRange's evaluation, and how many targets each kind of work gets."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from flipbound.compare.holdout import hold_out
from flipbound.data.arrays import from_memory
from flipbound.data.dataset import Dataset
from flipbound.data.files import from_files
from flipbound.data.options import Embedding, TableOptions

ENCODER = Embedding("sentence-transformers/all-MiniLM-L6-v2", max_tokens=128)
TEXTS = {
    "sst": "sst2.csv",
    "emo": "emo.csv.gz",
    "speech": "speech.csv",
    "essays": "essays.csv.gz",
    "tweet": "tweet.csv.gz",
}


@dataclass(frozen=True)
class Sample:
    """The first so many targets, in a seeded order."""

    targets: int  # for flipbound's bounds
    compared: int  # for everything else, with the hinge loss as SGD's
    all_losses: int  # for every pair of an attacker's loss and a victim's, which takes half the time


SMALL, LARGE, QUICK = Sample(156, 100, 16), Sample(32, 16, 16), Sample(8, 2, 1)


@dataclass(frozen=True)
class EvaluationSet:
    train: Path | str  # a file, or the name of a set that scikit-learn bundles
    test: Path | None = None
    options: TableOptions = field(default_factory=TableOptions)
    sample: Sample = LARGE
    picture: str | None = None  # "pen" or a shape such as "4x4", if its rows can be drawn

    def load(self, seed: int) -> Dataset:
        """All test rows, shuffled, each with the class opposite to its label. Without any, a tenth is held out."""
        data = _bundled(self.train) if isinstance(self.train, str) else from_files(self.train, self.test, self.options)
        rng = np.random.default_rng(seed)
        if not data.target_ids:
            test, train = map(np.sort, np.split(rng.permutation(len(data.y)), [-(-len(data.y) // 10)]))
            data = replace(hold_out(data, train, test), desired=-data.y[test])
        return with_targets(data, rng.permutation(len(data.desired)))


def with_targets(data: Dataset, chosen: np.ndarray) -> Dataset:
    ids = tuple(data.target_ids[i] for i in chosen)
    return replace(data, targets=data.targets[chosen], desired=data.desired[chosen], target_ids=ids)


def _bundled(name: str) -> Dataset:
    from sklearn import datasets

    X, y = (datasets.load_digits if name == "digits" else datasets.load_iris)(return_X_y=True)
    kept = np.isin(y, (0, 4)) if name == "digits" else y > 0
    if name == "digits":  # at full size there are too many pixels for the rows, and most targets need no flip
        X = X.reshape(-1, 4, 2, 4, 2).sum(axis=(2, 4)).reshape(-1, 16)
    return from_memory(X[kept], y[kept])


def quick_sets() -> dict[str, EvaluationSet]:
    return {
        "iris": EvaluationSet("iris", sample=QUICK),
        "digits-4x4": EvaluationSet("digits", sample=QUICK, picture="4x4"),
    }


def paper_sets(folder: Path, embedding: Embedding) -> dict[str, EvaluationSet]:
    def pair(name: str, label: str, picture: str | None = None) -> EvaluationSet:
        return EvaluationSet(
            folder / f"{name}.train.csv", folder / f"{name}.test.csv", TableOptions(label), SMALL, picture
        )

    sets = {
        "letter": pair("letter_d_o", "letter"),
        "digits": pair("pendigits_4_0", "digit", "pen"),
        "german-credit": EvaluationSet(
            folder / "german_credit.csv", None, TableOptions("credit_risk"), Sample(32, 32, 16)
        ),
        "census": EvaluationSet(folder / "census_kdd.npz"),
        "fashion": EvaluationSet(folder / "fashion_pullover_shirt.npz"),
        "sst-bert": EvaluationSet(folder / "sst2_bert.npz"),
    }
    words = TableOptions("label", text=("text",), split="split")
    for name, file in TEXTS.items():
        sets[f"{name}-bow"] = EvaluationSet(folder / file, None, words)
        sets[f"{name}-encoder"] = EvaluationSet(folder / file, None, replace(words, embedding=embedding))
    return sets
