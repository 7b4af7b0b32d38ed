"""`audit` on each further objective that gets a proof."""

from collections.abc import Iterator
from pathlib import Path
from statistics import fmean

from sklearn.linear_model import RidgeClassifier
from sklearn.multiclass import OneVsRestClassifier
from sklearn.svm import LinearSVC

from .jobs import COST, TIGHTNESS, Job, logistic

HEADER = ("Set", "Model", "Accuracy", "Bound", "Above 1", *TIGHTNESS, *COST)
WEIGHTS = {0: 1, 1: 3}
# Each model, and the bound that its solver allows.
MODELS = {
    "adult_woe": {
        "logistic, class weights 1:3": (logistic(class_weight=WEIGHTS), "lower"),
        "logistic, balanced": (logistic(class_weight="balanced"), "lower"),
        "logistic, no penalty": (logistic(C=float("inf")), "lower"),
        "logistic, L1": (logistic(l1_ratio=1, solver="liblinear", tol=1e-6), "lower_converged"),
        "logistic, elastic net": (logistic(l1_ratio=0.5, solver="saga", tol=1e-4), "lower_converged"),
        "ridge, class weights 1:3": (RidgeClassifier(class_weight=WEIGHTS), "lower"),
        "ridge, balanced": (RidgeClassifier(class_weight="balanced"), "lower"),
        "LinearSVC": (LinearSVC(tol=1e-10), "lower"),
    },
    "pendigits_full": {
        "ridge": (RidgeClassifier(), "lower"),
        "logistic, one against the rest": (OneVsRestClassifier(logistic()), "lower"),
        "logistic, softmax": (logistic(), "lower"),
    },
    "letters BRK": {"logistic, softmax": (logistic(), "lower")},
    "letters DGOQ": {"logistic, softmax": (logistic(), "lower")},
}


def objectives(folder: Path) -> Iterator[tuple[str, ...]]:
    for name, models in MODELS.items():
        job = Job.load(folder, name)
        for title, (head, bound) in models.items():
            audited = job.with_model(head).audited()
            accuracy = audited.fitted.score(job.X_test, job.y_test)
            above = fmean(getattr(item, bound) > 1 for item in audited.results)
            yield name, title, f"{accuracy:.1%}", f"`{bound}`", f"{above:.0%}", *audited.tightness(bound), *audited.cost
