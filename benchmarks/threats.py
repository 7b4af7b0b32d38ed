"""Removal, sources and coefficients, beside the first-order ranking. Sources are dealt to the rows at random."""

from collections import Counter
from collections.abc import Iterator
from itertools import product
from pathlib import Path
from statistics import fmean

import numpy as np
from sklearn.linear_model import RidgeClassifier

from flipbound._audit.estimator.subjects import Signs
from flipbound._audit.prepare import AuditOptions

from .first_order import FirstOrder
from .jobs import COST, TIGHTNESS, Job, logistic

HEADER = ("Question", "Set", "Model", "Targets", *TIGHTNESS, "Mean upper", "First order, extended", *COST)
ONE_SOURCE_HEADER = ("Threat", "Set", "Its rows", "Targets", "A set is found", "Proved impossible", "Open", *COST)
HEADS = {"logistic": logistic(), "ridge": RidgeClassifier(tol=1e-10)}
ROWS_OF_A_SOURCE = 15
QUESTIONS = {
    "rows removed": (AuditOptions(threat="remove"), False),
    "sources corrupted": (AuditOptions(), True),
    "sources withdrawn": (AuditOptions(threat="remove"), True),
    "coefficients, flips": (AuditOptions(subject=Signs()), False),
    "coefficients, removals": (AuditOptions(threat="remove", subject=Signs()), False),
}


def _dealt(job: Job, rows_each: int) -> np.ndarray:
    return np.random.default_rng(0).permutation(len(job.y)) // rows_each


def threats(folder: Path) -> Iterator[tuple[str, ...]]:
    jobs = {name: Job.load(folder, name, n) for name, n in (("german_credit", 100), ("letter_d_o", 24))}
    for question, name, title in product(QUESTIONS, jobs, HEADS):
        job, (options, by_source) = jobs[name].with_model(HEADS[title]), QUESTIONS[question]
        audited = job.audited(options, sources=_dealt(job, ROWS_OF_A_SOURCE) if by_source else None)
        rival, count = FirstOrder(job, audited), audited.results.dataset.problem.threat.count
        pairs = [(item.upper, rival.extended(i)) for i, item in enumerate(audited.results)]
        both = [(ours, count(theirs)) for ours, theirs in pairs if ours and theirs is not None]
        means = [f"{fmean(sizes):,.1f}" for sizes in zip(*both, strict=True)]
        for side in (0, 1):
            if missed := sum(pair[side] is None for pair in pairs):
                means[side] += f" (no set for {missed})"
        yield question, name, title, str(len(pairs)), *audited.tightness(), *means, *audited.cost


def one_source(folder: Path) -> Iterator[tuple[str, ...]]:
    sizes = {"german_credit": (20, 45, 90), "adult_woe": (300, 1000)}
    for threat, name in product(("flip", "remove"), sizes):
        job = Job.load(folder, name).with_model(logistic())
        for rows in sizes[name]:
            sources = _dealt(job, rows)
            audited = job.audited(AuditOptions(threat=threat), sources=sources, flippable=sources == 0)
            statuses = Counter(item.status for item in audited.results)
            counts = (str(statuses[status]) for status in ("exact", "impossible", "not found"))
            yield threat, name, f"{rows:,} of {len(sources):,}", str(job.n_targets), *counts, *audited.cost
