"""The certified classifiers on all test rows, on one core. Also draws their certified-accuracy curves."""

import time
from collections.abc import Iterator
from itertools import product
from pathlib import Path
from statistics import fmean
from typing import NamedTuple

from sklearn.base import clone
from sklearn.linear_model import LogisticRegression, RidgeClassifier
from sklearn.model_selection import StratifiedKFold
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler
from threadpoolctl import threadpool_limits

from flipbound import CertifiedClassifier, PartitionClassifier
from flipbound.compare.holdout import hold_out, split
from flipbound.compare.tradeoff.results import ScoredModel, draw_curves
from flipbound.data.dataset import Dataset
from flipbound.data.encoding.encoder import encoded
from flipbound.data.files import read_files
from flipbound.data.options import TableOptions
from flipbound.report.style import picture, save

HEADER = ("Set", "Model", "Accuracy", "Balanced", "Median flips", "Seconds")
SETS = {
    "MNIST": ("mnist.npz", None, None),
    "Adult": ("adult.train.csv.gz", "adult.test.csv.gz", "income"),
    "SST-BERT": ("sst2_bert.npz", None, None),
    "Letter": ("letter_full.csv", None, "letter"),
    "Pen digits": ("pendigits_full.train.csv", "pendigits_full.test.csv", "digit"),
    "Fashion": ("fashion_pullover_shirt.npz", None, None),
    "German credit": ("german_credit.csv", None, "credit_risk"),
}
DRAWN = ("MNIST", "Adult", "SST-BERT")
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


def _load(folder: Path, name: str) -> Dataset:
    train, test, label = SETS[name]
    options = TableOptions(label=label)
    data = encoded(read_files(folder / train, test and folder / test, options, for_model=True, for_testing=True))
    return data if data.target_ids else hold_out(data, *split(data.y, 0))


def _measured(setting: Setting, data: Dataset, rows: slice = slice(None)) -> ScoredModel:
    family, words, model = setting
    model = clone(model).fit(data.X, data.y)
    head, targets = model, data.targets[rows]
    if isinstance(model, Pipeline):
        head, targets = model[-1], model[:-1].transform(targets)
    flips = 0 if family == "logistic" else head.certify(targets)
    return ScoredModel.scored(family, words, data.desired, model.predict(data.targets), flips, rows)


def _ridges(search: Search) -> Iterator[Setting]:
    for robustness, clip in product(search.robustness, search.clip):
        words = f"robustness={robustness}" + (f", clip={clip}" if clip else "")
        model = CertifiedClassifier(robustness=robustness, clip=clip)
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


def _chosen(data: Dataset, search: Search) -> Iterator[Setting]:
    """The most accurate ridge that withstands enough flips, and the most robust partitions that are as accurate."""
    enough = search.flips * 3 / 4  # on three quarters of the rows
    ridge = max(_held_out(_ridges(search), data, search.folds), key=lambda t: (min(t.flips, enough), t.accuracy))
    yield ridge.setting
    parts = _held_out(_partitions(len(data.y)), data, search.folds)
    yield max(parts, key=lambda t: (min(t.accuracy, ridge.accuracy - AS_ACCURATE), t.flips)).setting


def _settings(name: str, data: Dataset) -> Iterator[Setting]:
    if name != "MNIST":
        yield "logistic", "", make_pipeline(StandardScaler(), LogisticRegression(max_iter=1000))
    for method in ("ridge", "neighbours"):
        yield method, "", CertifiedClassifier(method)
    if name == "Letter":  # by default, twice as many rows vote as a letter has
        yield "neighbours", "robustness=0.1", CertifiedClassifier("neighbours", robustness=0.1)
    if name in SEARCHES:
        yield from _chosen(data, SEARCHES[name])


def certified(folder: Path, curves: Path = Path("certified-accuracy.png")) -> Iterator[tuple[str, ...]]:
    found: dict[str, list[ScoredModel]] = {name: [] for name in SETS}
    with threadpool_limits(1):
        for name in SETS:
            data = _load(folder, name)
            for setting in _settings(name, data):
                start = time.process_time()
                each = _measured(setting, data)
                seconds, has_proof = time.process_time() - start, each.family != "logistic"
                found[name] += [each] if has_proof else []
                flips = f"{int(each.median_flips):,}" if has_proof else ""
                yield name, each.name, f"{each.accuracy:.1%}", f"{each.balanced_accuracy:.1%}", flips, f"{seconds:.1f}"
    draw(found, curves)


def draw(found: dict[str, list[ScoredModel]], path: Path) -> None:
    with picture(10, 4) as figure:
        for axis, name in zip(figure.subplots(1, len(DRAWN)), DRAWN, strict=True):
            draw_curves(axis, found[name])
            axis.set_title(name)
            axis.legend(loc="upper left", bbox_to_anchor=(0, -0.2))
    save(figure, path)
