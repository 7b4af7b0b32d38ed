"""The certified classifiers on all test rows, on one core. Also draws their certified-accuracy curves."""

import time
from collections.abc import Iterator
from pathlib import Path

from sklearn.base import clone
from sklearn.linear_model import LogisticRegression, RidgeClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from threadpoolctl import threadpool_limits

from flipbound import CertifiedClassifier, PartitionClassifier
from flipbound.data.dataset import Dataset
from flipbound.data.encoding.encoder import encoded
from flipbound.data.files import read_files
from flipbound.data.options import TableOptions
from flipbound.report.style import picture, save
from flipbound.resilient.holdout import hold_out, split
from flipbound.resilient.tradeoff.results import Candidate, draw_curves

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
CHOSEN_FOR, DRAWN = ("Adult", "SST-BERT"), ("MNIST", "Adult", "SST-BERT")
ALLOWED_LOSS = 0.02  # of accuracy on held-out rows, against logistic regression
CERTIFIED_IN_CHOOSING = 500  # held-out rows; all of them count toward accuracy

Setting = tuple[str, str, object]  # a family, words for its parameters, and the model


def _load(folder: Path, name: str) -> Dataset:
    train, test, label = SETS[name]
    options = TableOptions(label=label)
    data = encoded(read_files(folder / train, test and folder / test, options, for_model=True, for_testing=True))
    return data if data.target_ids else hold_out(data, *split(data.y, 0))


def _measured(setting: Setting, data: Dataset, rows: slice = slice(None)) -> Candidate:
    family, words, model = setting
    model = clone(model).fit(data.X, data.y)
    flips = model.certify(data.targets[rows]) if hasattr(model, "certify") else 0
    return Candidate.scored(family, words, data.desired, model.predict(data.targets), flips, rows)


def _ridges() -> Iterator[Setting]:
    for robustness in (0.1, 0.3, 1, 3, 10, 30):
        yield "ridge", f"robustness={robustness}", CertifiedClassifier(robustness=robustness)
    for robustness in (0.1, 0.3, 1):
        yield "ridge", f"robustness={robustness}, clip=0.5", CertifiedClassifier(robustness=robustness, clip=0.5)


def _partitions(m: int) -> Iterator[Setting]:
    for part_size in (40, 80, 160, 320, 640):
        for alpha in (30, 300):
            model = PartitionClassifier(make_pipeline(StandardScaler(), RidgeClassifier(alpha)), m // part_size)
            yield "partitions", f"{m // part_size} of ridge, alpha={alpha}", model


def _chosen(settings: Iterator[Setting], data: Dataset, least_accuracy: float) -> Setting:
    """The most robust one that is accurate enough on ``data``'s targets, or else the most accurate one."""

    def merit(setting: Setting) -> tuple[float, float]:
        found = _measured(setting, data, slice(CERTIFIED_IN_CHOOSING))
        return min(found.accuracy, least_accuracy), found.median_flips

    return max(settings, key=merit)


def _settings(name: str, data: Dataset) -> Iterator[Setting]:
    logistic = "logistic", "", make_pipeline(StandardScaler(), LogisticRegression(max_iter=1000))
    if name != "MNIST":
        yield logistic
    for method in ("ridge", "neighbours"):
        yield method, "", CertifiedClassifier(method)
    if name in CHOSEN_FOR:
        validation = hold_out(data, *split(data.y, 0))
        least_accuracy = _measured(logistic, validation).accuracy - ALLOWED_LOSS
        yield _chosen(_ridges(), validation, least_accuracy)
        yield _chosen(_partitions(len(data.y)), validation, least_accuracy)


def certified(folder: Path, curves: Path = Path("certified-accuracy.png")) -> Iterator[tuple[str, ...]]:
    found: dict[str, list[Candidate]] = {name: [] for name in SETS}
    with threadpool_limits(1):
        for name in SETS:
            data = _load(folder, name)
            for setting in _settings(name, data):
                start = time.process_time()
                each = _measured(setting, data)
                seconds, has_proof = time.process_time() - start, hasattr(setting[2], "certify")
                found[name] += [each] if has_proof else []
                flips = f"{int(each.median_flips):,}" if has_proof else ""
                yield name, each.name, f"{each.accuracy:.1%}", f"{each.balanced_accuracy:.1%}", flips, f"{seconds:.1f}"
    draw(found, curves)


def draw(found: dict[str, list[Candidate]], path: Path) -> None:
    with picture(10, 3.6) as figure:
        for axis, name in zip(figure.subplots(1, len(DRAWN)), DRAWN, strict=True):
            draw_curves(axis, found[name])
            axis.set_title(name)
            axis.legend(loc="lower left", fontsize=8)
    save(figure, path)
