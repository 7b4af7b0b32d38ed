"""Flips for an unknown victim beside Algorithm 1's, tried on fits that had no part in choosing either."""

import warnings
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from statistics import fmean
from tempfile import TemporaryDirectory

import numpy as np
from sklearn.linear_model import LogisticRegression, RidgeClassifier, SGDClassifier
from threadpoolctl import threadpool_limits

from flipbound._bounds.algorithm1.options import LOSSES
from flipbound.published.experiments.measure import Evaluation
from flipbound.published.experiments.sets import ENCODER, paper_sets

HEADER = (
    *("Set", "Method", "Targets", "Mean flips", "Against Algorithm 1"),
    *("Hinge", "Log", "Modified Huber", "All three", "Logistic", "Ridge", "Seconds a target"),
)
# The targets of each set, and the seeds that each loss is fitted with for one target.
SAMPLES = {"letter": (100, 3), "german-credit": (32, 5), "census": (16, 1), "sst-bert": (16, 1), "fashion": (16, 1)}


def _outcomes(evaluation: Evaluation, target: int, flips: list[int] | None, seeds: int) -> dict[str, list]:
    """Whether each fresh fit gives the target its desired class. Without a set, none does."""
    data, scaled = evaluation.clean.data, evaluation.clean.scaled
    y, row = data.y.copy(), scaled.apply(data.targets[[target]])
    y[flips or []] *= -1

    def works(model: SGDClassifier | LogisticRegression | RidgeClassifier) -> bool:
        return flips is not None and bool(model.fit(scaled.rows, y).predict(row)[0] == data.desired[target])

    own_seeds = range(seeds * target, seeds * (target + 1))  # the panel's own start at 2**31
    return {
        "sgd": [[works(SGDClassifier(loss=loss, random_state=seed)) for loss in LOSSES] for seed in own_seeds],
        "others": [works(LogisticRegression()), works(RidgeClassifier())],
    }


def _compare(name: str, evaluation: Evaluation) -> Iterator[tuple[str, ...]]:
    n, seeds = SAMPLES[name]
    paper = [evaluation.saved(f"hinge-{i}", partial(evaluation.clean.upper, i, "hinge")) for i in range(n)]
    methods = {
        "Algorithm 1": {"flips": [one["flips"] for one in paper], "seconds": fmean(one["seconds"] for one in paper)},
        "flipbound": evaluation.saved(f"unknown-{n}", partial(evaluation.unknown_victim, n)),
    }
    sizes = {method: fmean(len(s) for s in found["flips"] if s is not None) for method, found in methods.items()}
    for method, found in methods.items():
        outcomes = [
            evaluation.saved(f"held-out-{method}-{i}", partial(_outcomes, evaluation, i, flips, seeds))
            for i, flips in enumerate(found["flips"])
        ]
        sgd = np.concatenate([outcome["sgd"] for outcome in outcomes])
        rates = *sgd.mean(axis=0), sgd.all(axis=1).mean(), *np.mean([one["others"] for one in outcomes], axis=0)
        flips = f"{sizes[method]:,.1f}", f"{sizes[method] / sizes['Algorithm 1']:.2f}"
        yield name, method, str(n), *flips, *(f"{rate:.0%}" for rate in rates), f"{found['seconds']:.2f}"


def unknown(folder: Path, keep: Path | None) -> Iterator[tuple[str, ...]]:
    """Each measurement is saved in ``keep``, if it is given, and is not made again."""
    sources = paper_sets(folder, ENCODER)
    with TemporaryDirectory() as scratch, threadpool_limits(1), warnings.catch_warnings():
        warnings.simplefilter("ignore")  # a victim has scikit-learn's defaults, whether or not they converge
        for name in SAMPLES:
            yield from _compare(name, Evaluation(sources[name], (keep or Path(scratch)) / name, "default", 0))
