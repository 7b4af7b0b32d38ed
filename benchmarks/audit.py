"""`audit` beside IP-relabel and random flips, on one core. Every set is tried on a fit made here."""

import time
from collections.abc import Iterator
from pathlib import Path
from statistics import fmean, median
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.linear_model import LogisticRegression, RidgeClassifier
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from threadpoolctl import threadpool_limits

from flipbound._audit.attack.prefix import shortest
from flipbound._audit.estimator.examples import in_memory
from flipbound._audit.prepare import AuditOptions, prepare
from flipbound._audit.run import AuditRun
from flipbound._audit.schedule import solve
from flipbound.published.ip_relabel import IPRelabel
from flipbound.runs.settings import Settings
from flipbound.utils.deadline import Deadline

HEADER = (
    "Set", "Model", "Method", "Targets", "Sets that work", "Mean flips", "Median lower", "Median lower/upper", "Exact",
    "Shared seconds", "Cold fits a target",
)  # fmt: skip


def _sets(folder: Path) -> Iterator[tuple[str, Any, Any, np.ndarray, Any, float]]:
    encoder = make_column_transformer(
        (StandardScaler(), make_column_selector(dtype_include="number")),
        (OneHotEncoder(handle_unknown="ignore"), make_column_selector(dtype_exclude="number")),
    )
    credit = pd.read_csv(folder / "german_credit.csv", keep_default_na=False)
    y = credit.pop("credit_risk").to_numpy() == "good"
    yield "german_credit", encoder, credit[100:], y[100:], credit[:100], 1.0
    for name, ending, label, n in (("letter_d_o", "csv", "letter", 50), ("adult", "csv.gz", "income", 24)):
        train, test = (pd.read_csv(folder / f"{name}.{part}.{ending}") for part in ("train", "test"))
        y = train.pop(label)
        yield name, encoder, train, (y == y.max()).to_numpy(), test.drop(columns=label)[:n], 1.0
    with np.load(folder / "sst2_bert.npz") as sst:
        X, targets = sst["X_train"].astype(float), sst["X_test"][:24].astype(float)
        yield "sst2_bert", "passthrough", X, sst["y_train"] > 0, targets, 0.002


def _ours(model: Pipeline, X: Any, y: np.ndarray, targets: Any) -> tuple[Any, tuple[str, ...]]:
    colds, marks = [], {}
    with threadpool_limits(1):
        for _ in range(3):
            start = time.process_time()
            clone(model).fit(X, y)
            colds.append(time.process_time() - start)
    start = time.process_time()
    case, clean = prepare(model, in_memory(X, y, targets, None), AuditOptions(), 0)

    def progress(stage: str, *_: int) -> None:
        marks.setdefault(stage, time.process_time())

    results = solve(AuditRun(case, "default", 0), clean, Settings(n_jobs=1), Deadline(), None, progress)
    each = (time.process_time() - marks["Targets"]) / len(results)
    return results, (
        f"{median(item.lower for item in results):g}",
        f"{median(item.lower / item.upper for item in results):.2f}",
        f"{fmean(item.exact for item in results):.0%}",
        f"{marks['Targets'] - start:.1f}",
        f"{each / median(colds):.1f}",
    )


def _compare(name: str, model: Pipeline, X: Any, y: np.ndarray, targets: Any) -> Iterator[tuple[str, ...]]:
    results, figures = _ours(model, X, y, targets)
    head, rng = model[-1], np.random.default_rng(0)
    title = f"logistic, C={head.C:g}" if isinstance(head, LogisticRegression) else "ridge"

    def works(i: int, rows: np.ndarray | None) -> bool:
        if rows is None:
            return False
        fit = clone(model).fit(X, y ^ np.isin(np.arange(len(y)), rows))
        return bool(fit.predict(targets[i : i + 1])[0] == results[i].desired)

    def line(method: str, sets: list[np.ndarray | None], more: tuple[str, ...] = ("",) * 5) -> tuple[str, ...]:
        share, size = fmean(works(i, rows) for i, rows in enumerate(sets)), fmean(len(s) for s in sets if s is not None)
        return name, title, method, str(len(sets)), f"{share:.0%}", f"{size:,.2f}", *more

    yield line("flipbound", [item.flips for item in results], figures)
    if not isinstance(head, LogisticRegression):
        return
    rival = IPRelabel(results.dataset.X, 2 * y - 1, head.C)
    ranks = [rival.rank(results.dataset.targets[[i]], 1 if item.desired else -1) for i, item in enumerate(results)]
    yield line("IP-relabel", [rank.flips for rank in ranks])

    def extended(i: int) -> np.ndarray | None:
        order, size = ranks[i].order, max(ranks[i].size or 0, 1)
        guess = results[i].upper  # where the bisection starts; it ends at the shortest prefix that works
        return shortest(
            lambda k: order[:k] if works(i, order[:k]) else None,
            size,
            len(order),
            guess,
            1 + guess // 10,
            30,
            Deadline(),
        )

    yield line("IP-relabel, extended", [extended(i) for i in range(len(results))])
    yield line("random flips", [rng.choice(len(y), item.upper, replace=False) for item in results])


def audit(folder: Path) -> Iterator[tuple[str, ...]]:
    for name, encoder, X, y, targets, C in _sets(folder):
        for head in (LogisticRegression(C=C, max_iter=1000), RidgeClassifier(tol=1e-10)):
            yield from _compare(name, Pipeline([("encode", encoder), ("model", head)]), X, y, targets)
