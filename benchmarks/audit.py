"""`audit` beside IP-relabel, on one core. Every set is tried on a fit made here."""

from collections.abc import Iterator
from pathlib import Path
from statistics import fmean

from sklearn.linear_model import RidgeClassifier

from .first_order import FirstOrder
from .jobs import COST, TIGHTNESS, Job, logistic

HEADER = (
    *("Set", "Model", "Accuracy", "Targets", *TIGHTNESS, "Mean flips", "IP-relabel works", "Extended, mean flips"),
    *(*COST, "`verify` seconds"),
)
RIDGE = RidgeClassifier(tol=1e-10)
# Each set's number of targets, and its models.
SETS = {
    "german_credit": (100, [logistic(), RIDGE]),
    "letter_d_o": (50, [logistic(), RIDGE]),
    "adult_woe": (24, [logistic()]),
    "adult_bins": (24, [logistic()]),
    "adult": (24, [logistic(), RIDGE]),
    "adult, tamed": (24, [logistic()]),
    "sst2_bert": (24, [logistic(C=0.002, solver="newton-cg"), logistic(C=0.1, solver="newton-cg"), RIDGE]),
}


def _line(name: str, job: Job) -> tuple[str, ...]:
    audited, targets = job.audited(), range(job.n_targets)
    rival, sets = FirstOrder(job, audited), [item.flips for item in audited.results]
    if not all(rival.works(i, sets[i]) for i in targets):
        raise AssertionError(f"one of our sets does not work on {name}")
    title, of_rival = "ridge", ("", "")
    if job.head is not RIDGE:  # for which the first-order ranking is exact, and is ours
        title, works = f"logistic, C={job.head.C:g}", fmean(rival.works(i, rival.predicted(i)) for i in targets)
        of_rival = f"{works:.0%}", f"{fmean(len(rival.extended(i)) for i in targets):,.1f}"
    described = name, title, f"{audited.fitted.score(job.X_test, job.y_test):.1%}", str(job.n_targets)
    ours = *audited.tightness(), f"{fmean(map(len, sets)):,.1f}"
    return *described, *ours, *of_rival, *audited.cost, f"{audited.verifying:.1f}"


def audit(folder: Path) -> Iterator[tuple[str, ...]]:
    for name, (n_targets, heads) in SETS.items():
        job = Job.load(folder, name, n_targets)
        yield from (_line(name, job.with_model(head)) for head in heads)
