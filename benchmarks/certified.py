"""The certified classifiers on all test rows, on one core. Also draws their certified-accuracy curves."""

import sys
import time
import warnings
from collections.abc import Iterator
from dataclasses import replace
from itertools import product
from pathlib import Path
from statistics import fmean
from textwrap import fill
from typing import NamedTuple

import numpy as np
from sklearn.base import clone
from sklearn.datasets import load_digits
from sklearn.linear_model import LogisticRegression, RidgeClassifier
from sklearn.metrics import brier_score_loss
from sklearn.model_selection import StratifiedKFold
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from threadpoolctl import threadpool_limits

import flipbound
from flipbound import CertifiedClassifier, PartitionClassifier
from flipbound._audit.estimator.refit import Predictions
from flipbound.compare.holdout import hold_out, split
from flipbound.compare.tradeoff.results import ScoredModel, draw_curves
from flipbound.compare.tradeoff.scoring import Scorer
from flipbound.data.arrays import encode_memory
from flipbound.data.dataset import Dataset
from flipbound.data.encoding.encoder import encoded
from flipbound.data.files import read_files
from flipbound.data.options import TableOptions
from flipbound.published.experiments.sets import ENCODER
from flipbound.report.style import picture, save
from flipbound.runs.settings import Settings
from flipbound.utils.matrices import dense

from .process import measured

HEADER = ("Set", "Model", "Accuracy", "Median flips", "Seconds")
DEFAULT_HEADER = (
    "Set",
    "Accuracy",
    "Logistic's",
    "Brier ratio",
    "Median flips",
    "Weakest class",
    "Seconds",
    "Breaks it",
)
SCALING_HEADER = ("Method", "Rows", "Seconds to fit", "Peak MB")
SETS = {
    "Adult": ("adult.train.csv.gz", "adult.test.csv.gz", TableOptions("income")),
    "Census": ("census_kdd.train.csv.gz", "census_kdd.test.csv.gz", TableOptions("income")),
    "German credit": ("german_credit.csv", None, TableOptions("credit_risk")),
    "Haberman": ("haberman.csv", None, TableOptions("survived_5_years")),
    "Arrhythmia": ("arrhythmia.csv", None, TableOptions("class")),
    "Letter": ("letter_full.csv", None, TableOptions("letter")),
    "Letters D, O": ("letter_d_o.train.csv", "letter_d_o.test.csv", TableOptions("letter")),
    "Pen digits": ("pendigits_full.train.csv", "pendigits_full.test.csv", TableOptions("digit")),
    "Pen digits 4, 0": ("pendigits_4_0.train.csv", "pendigits_4_0.test.csv", TableOptions("digit")),
    "8x8 digits": None,
    "SST-BERT": ("sst2_bert.npz", None, TableOptions()),
    "Fashion": ("fashion_pullover_shirt.npz", None, TableOptions()),
    "Tweets": ("tweet.csv.gz", None, TableOptions("label", text=("text",), split="split", embedding=ENCODER)),
    "MNIST": ("mnist.npz", None, TableOptions()),
}
ATTACKED = ("SST-BERT", "Fashion", "Tweets")
DRAWN = ("MNIST", "Adult", "SST-BERT")
LOGISTIC = make_pipeline(StandardScaler(), LogisticRegression(max_iter=1000))
AS_ACCURATE = 0.005  # partitions may be this much less accurate than ridge
CERTIFIED_IN_CHOOSING = 1000  # held-out rows; all of them count toward accuracy

Setting = tuple[str, str, object]  # a family, words for its parameters, and the model


class Search(NamedTuple):
    flips: int  # the median to reach
    robustness: tuple[float, ...]
    clip: tuple[float | None, ...]
    folds: int  # quarters of the training rows that are held out in turn
    standardised: bool = False  # whether to try that too, for columns that share a unit and so are left as they are


class Trial(NamedTuple):
    setting: Setting
    accuracy: float
    flips: float


SEARCHES = {
    "Adult": Search(1000, (1, 2, 4, 8), (None, 0.95, 0.8), folds=1),
    "SST-BERT": Search(100, (0.03, 0.06, 0.12, 0.25), (None, 0.7, 0.5), folds=4, standardised=True),
}
OF_MNIST = Search(2000, (1, 1.05, 1.1, 1.15), (None,), folds=1)


def _load(folder: Path, name: str) -> Dataset:
    if SETS[name] is None:
        data = encode_memory(*load_digits(return_X_y=True), None, None, many=True)
    else:
        train, test, options = SETS[name]
        data = encoded(read_files(folder / train, test and folder / test, options, for_model=True, for_testing=True))
    data = replace(data, X=dense(data.X), targets=dense(data.targets))
    if name == "Arrhythmia":  # normal or not, as some of its classes have two rows
        data = replace(data, y=data.y.clip(max=1), classes=("normal", "other"))
    return data if data.target_ids else hold_out(data, *split(data.y, 0))


def _measured(setting: Setting, data: Dataset, rows: slice = slice(None)) -> ScoredModel:
    family, words, model = setting
    model = clone(model).fit(data.X, data.y)
    head, targets = (
        (model[-1], model[:-1].transform(data.targets)) if isinstance(model, Pipeline) else (model, data.targets)
    )
    predicted = head.predict(targets)
    predictions = Predictions(predicted, np.eye(len(data.classes))[predicted], None)
    return Scorer(data, Settings()).scored(family, words, predictions, head.certify(targets[rows]), rows)


def _breaks_logistic(data: Dataset, right: np.ndarray) -> float:
    """The median size of the sets that change it, on 11 test rows, with 0 for those that it gets wrong."""
    rows = Scorer(data, Settings()).sample(right, 11)
    targets = data.targets[rows[right[rows]]]
    results = flipbound.audit(LOGISTIC, data.X, data.y, targets, effort="quick", n_jobs=1)
    return np.median([*(item.upper or np.inf for item in results), *[0] * (len(rows) - len(results))])


def defaults(folder: Path) -> Iterator[tuple[str, ...]]:
    """Set the default classifier beside logistic regression. Seconds are for a fit and for certifying all test rows."""
    with threadpool_limits(1), warnings.catch_warnings(action="ignore"):
        for name in SETS:
            data = _load(folder, name)
            start, model = time.process_time(), CertifiedClassifier().fit(data.X, data.y)
            flips, seconds = model.certify(data.targets), time.process_time() - start
            both = [each.predict_proba(data.targets) for each in (model, clone(LOGISTIC).fit(data.X, data.y))]
            ours, theirs = (each.argmax(axis=1) == data.desired for each in both)
            briers, decisions = [brier_score_loss(data.desired, each) for each in both], both[0].argmax(axis=1)
            weakest = min(np.median(flips[decisions == label]) for label in np.unique(decisions))
            yield (
                name,
                *(f"{right.mean():.1%}" for right in (ours, theirs)),
                f"{briers[0] / briers[1]:.2f}",
                *(f"{int(median):,}" for median in (np.median(flips * ours), weakest)),
                f"{seconds:.1f}",
                f"{_breaks_logistic(data, theirs):.0f}" if name in ATTACKED else "",
            )


def scaling() -> Iterator[tuple[str, ...]]:
    """Fit three overlapping classes of 50 normal columns, each size in a process of its own."""
    for method, m in product(("kernel", "neighbours"), (10_000, 100_000, 1_000_000)):
        run = measured(["benchmarks.certified", method, m])
        yield method, f"{m:,}", run.printed.strip(), f"{run.peak_megabytes:,.0f}"


def _timed_fit(method: str, m: int) -> float:
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(m, 50)), rng.integers(0, 3, m)
    X[:, :3] += 2 * np.eye(3)[y]
    start = time.process_time()
    CertifiedClassifier(method).fit(X, y)
    return time.process_time() - start


def _ridges(search: Search) -> Iterator[Setting]:
    for robustness, clip in product(search.robustness, search.clip):
        words = f"robustness={robustness}" + (f", clip={clip}" if clip else "")
        model = CertifiedClassifier("ridge", robustness=robustness, clip=clip)
        yield "ridge", words, model
        if search.standardised:
            yield "ridge", f"standardised, {words}", make_pipeline(StandardScaler(), model)


def _partitions(m: int) -> Iterator[Setting]:
    for part_size, alpha in product((20, 40, 80, 160, 320, 640), (3, 30)):
        model = PartitionClassifier(make_pipeline(StandardScaler(), RidgeClassifier(alpha)), m // part_size)
        yield "partitions", f"{m // part_size} of ridge, alpha={alpha}", model


def _held_out(settings: Iterator[Setting], data: Dataset, folds: int) -> Iterator[Trial]:
    splits = list(StratifiedKFold(4, shuffle=True, random_state=0).split(data.y, data.y))[:folds]
    for setting in settings:
        found = [_measured(setting, hold_out(data, *rows), slice(CERTIFIED_IN_CHOOSING)) for rows in splits]
        yield Trial(setting, fmean(each.accuracy for each in found), fmean(each.median_flips for each in found))


def _neighbours(search: Search) -> Iterator[Setting]:
    for robustness in search.robustness:
        model = CertifiedClassifier("neighbours", robustness=robustness)
        yield "neighbours", f"robustness={robustness}", model
        yield "neighbours", f"square roots, robustness={robustness}", make_pipeline(FunctionTransformer(np.sqrt), model)


def _most_accurate(settings: Iterator[Setting], data: Dataset, search: Search) -> Trial:
    """Choose among the settings that withstand enough flips, for three quarters of the rows."""
    return max(_held_out(settings, data, search.folds), key=lambda t: (min(t.flips, search.flips * 3 / 4), t.accuracy))


def _settings(name: str, data: Dataset) -> Iterator[Setting]:
    for method in ("kernel", "ridge", "neighbours"):
        yield method, "", CertifiedClassifier(method)
    if name == "MNIST":
        yield _most_accurate(_neighbours(OF_MNIST), data, OF_MNIST).setting
    if search := SEARCHES.get(name):
        yield (ridge := _most_accurate(_ridges(search), data, search)).setting
        parts = _held_out(_partitions(len(data.y)), data, search.folds)  # the most robust that are as accurate
        yield max(parts, key=lambda t: (min(t.accuracy, ridge.accuracy - AS_ACCURATE), t.flips)).setting


def certified(folder: Path, curves: Path = Path("certified-accuracy.png")) -> Iterator[tuple[str, ...]]:
    found: dict[str, list[ScoredModel]] = {name: [] for name in (*DRAWN, "Letter", "Pen digits")}
    with threadpool_limits(1):
        for name, models in found.items():
            data = _load(folder, name)
            for setting in _settings(name, data):
                start = time.process_time()
                models.append(each := _measured(setting, data))
                seconds = f"{time.process_time() - start:.1f}"
                yield name, each.name, f"{each.accuracy:.1%}", f"{int(each.median_flips):,}", seconds
    draw(found, curves)


def draw(found: dict[str, list[ScoredModel]], path: Path) -> None:
    with picture(10, 4) as figure:
        for axis, name in zip(figure.subplots(1, len(DRAWN)), DRAWN, strict=True):
            draw_curves(axis, found[name])
            axis.set_title(name)
            lines, names = axis.get_legend_handles_labels()
            axis.legend(lines, [fill(name, 32) for name in names], loc="upper left", bbox_to_anchor=(0, -0.2))
    save(figure, path)


if __name__ == "__main__":
    print(f"{_timed_fit(sys.argv[1], int(sys.argv[2])):.1f}")
