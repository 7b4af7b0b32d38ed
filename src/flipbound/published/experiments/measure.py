"""Every measurement of RobustRange's evaluation on one data set. Each is saved as it ends, and never redone."""

from __future__ import annotations

import json
import time
import warnings
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock
from sklearn.linear_model import LogisticRegression
from threadpoolctl import threadpool_limits

from flipbound._audit.api import audit
from flipbound._bounds.algorithm1.method import Algorithm1
from flipbound._bounds.algorithm1.options import LOSSES, RobustRange
from flipbound._bounds.context import Context
from flipbound._bounds.run import BoundsRun
from flipbound._bounds.schedule import run_bounds
from flipbound._bounds.space import Space
from flipbound.data.dataset import Dataset
from flipbound.errors import InputError
from flipbound.evidence.bounds.problem import Problem, Targets
from flipbound.evidence.bounds.witness import wrong_rows
from flipbound.published.experiments.sets import EvaluationSet, with_targets
from flipbound.published.ip_relabel import IPRelabel
from flipbound.published.transfer.victims import Victims
from flipbound.resilient.sanitize import run_sanitize
from flipbound.runs.settings import Settings
from flipbound.utils.deadline import Deadline
from flipbound.utils.output import write_whole
from flipbound.utils.sgd import ScaledRows

PAUDICE = 10, 0.5  # the neighbours and the threshold, as in RQ5
PENALTY_COLUMNS = 64  # a dense set with d columns over this gets C = 1/d, so that lbfgs converges


@dataclass(frozen=True, eq=False)
class TimedAlgorithm1:
    """Training rows with one set of labels, ready for Algorithm 1."""

    data: Dataset
    seed: int

    @cached_property
    def context(self) -> Context:
        return Context(Space.of(Problem(self.data.X, self.data.y)), (self.seed,), Deadline())

    @cached_property
    def scaled(self) -> ScaledRows:
        return ScaledRows.of(self.data.X)

    @property
    def targets(self) -> Targets:
        return Targets(self.data.targets, self.data.desired)

    def upper(self, i: int, loss: str) -> dict[str, Any]:
        context, algorithm = self.context.part(i, 0), Algorithm1(RobustRange(loss=loss), self.scaled)
        start, witness = time.process_time(), algorithm.upper(context, self.targets[i])
        flips = None if witness is None else wrong_rows(context.problem, witness.hyperplane).tolist()
        return {"flips": flips, "seconds": time.process_time() - start}

    def lower(self, i: int) -> dict[str, Any]:
        context, algorithm = self.context.part(i, 1), Algorithm1(RobustRange(), self.scaled)
        start, (value, proved) = time.process_time(), algorithm.lower(context, self.targets[i])
        return {"solver": value, "proved": proved.bound, "seconds": time.process_time() - start}


@dataclass(frozen=True, eq=False)
class Evaluation:
    source: EvaluationSet
    folder: Path
    effort: str
    seed: int

    @cached_property
    def clean(self) -> TimedAlgorithm1:
        return TimedAlgorithm1(self.source.load(self.seed), self.seed)

    @cached_property
    def sanitized(self) -> TimedAlgorithm1:
        data, y = self.clean.data, self.clean.data.y.copy()
        y[run_sanitize(data, *PAUDICE).changed] *= -1
        return TimedAlgorithm1(replace(data, y=y), self.seed)

    @cached_property
    def victims(self) -> Victims:
        data = self.clean.data
        return Victims(data.X, data.y, data.targets, -data.desired, self.seed)

    def saved(self, name: str, measure: Callable[[], Any]) -> Any:
        path = self.folder / "measured" / f"{name}.json"
        if not path.exists():
            write_whole(path, json.dumps(measure()).encode())
        return json.loads(path.read_bytes())

    def _bounds(self, name: str, data: Dataset, n: int, keep: int) -> dict[str, Any]:
        data, start = with_targets(data, np.arange(n)), time.process_time()
        resumed = (self.folder / name).exists()
        results = run_bounds(data, None, Settings(self.effort, self.seed, 1), Deadline(), self.folder / name)
        if results.interrupted:
            raise KeyboardInterrupt
        return {
            "lower": [item.lower for item in results],
            "upper": [item.upper for item in results],
            "flips": [
                item.flips.tolist() if i < keep or (item.upper or 0) <= 2 else None for i, item in enumerate(results)
            ],
            "fewest": [results.fewest_errors.lower, results.fewest_errors.upper],
            "seconds": None if resumed else (time.process_time() - start) / n,
        }

    def _own_model(self, n: int) -> dict[str, Any]:
        """IP-relabel and `audit` on one logistic regression, and whether each set works on it."""
        data, scaled = self.clean.data, self.clean.scaled
        X, targets, d = scaled.rows, scaled.apply(data.targets[:n]), data.X.shape[1]
        C = 1 / d if isinstance(X, np.ndarray) and d > PENALTY_COLUMNS else 1.0
        model = LogisticRegression(C=C, max_iter=1000)

        def works(i: int, rows: np.ndarray | None) -> bool:
            y = np.where(np.isin(np.arange(len(data.y)), [] if rows is None else rows), -data.y, data.y)
            return (
                rows is not None
                and len(set(y)) == 2
                and bool(model.fit(X, y).predict(targets[[i]])[0] == data.desired[i])
            )

        start, rival = time.process_time(), IPRelabel(X, data.y, C)
        ranks = [rival.rank(targets[[i]], int(data.desired[i])) for i in range(n)]
        middle = time.process_time()
        ours = audit(model, X, data.y, targets, data.desired[:n], effort="quick", seed=self.seed, n_jobs=1)
        if ours.interrupted:
            raise KeyboardInterrupt
        return {
            "seconds": [(middle - start) / n, (time.process_time() - middle) / n],
            "ip": [rank.size for rank in ranks],
            "ip_works": [works(i, rank.flips) for i, rank in enumerate(ranks)],
            "audit": [[item.lower, item.upper] for item in ours],
            "audit_works": [works(i, None if item.upper is None else item.flips) for i, item in enumerate(ours)],
        }

    def unknown_victim(self, n: int) -> dict[str, Any]:
        """The sets of `audit` for the first n targets, if the victim is only known to be linear."""
        data, start = with_targets(self.clean.data, np.arange(n)), time.process_time()
        ours = audit(
            "unknown", data.X, data.y, data.targets, data.desired, effort=self.effort, seed=self.seed, n_jobs=1
        )
        if ours.interrupted:
            raise KeyboardInterrupt
        flips = [None if item.upper is None else item.flips.tolist() for item in ours]
        return {"flips": flips, "seconds": (time.process_time() - start) / n}

    def _retrained(self, i: int, flips: list[int] | None, losses: Sequence[str]) -> list[Any]:
        if flips is None:
            return []
        return list(self.victims.retrain(self.clean.targets[i], np.array(flips, int), i, losses))

    def measure(self) -> dict[str, Any]:
        self.folder.mkdir(parents=True, exist_ok=True)
        with FileLock(self.folder / ".lock"), threadpool_limits(1), warnings.catch_warnings():
            warnings.simplefilter("ignore")  # that SGD did not converge is part of the outcome
            return self._measure()

    def _measure(self) -> dict[str, Any]:
        data, sample = self.clean.data, self.source.sample
        identity = [BoundsRun(data, self.effort, self.seed).archive().digest(), self.effort, self.seed, asdict(sample)]
        if self.saved("identity", lambda: identity) != identity:
            raise InputError(f"{self.folder} was made with other data or settings. Choose another folder.")
        n = min(sample.targets, len(data.desired))
        compared = min(sample.compared, n)
        all_losses = min(sample.all_losses, compared)

        def each(name: str, count: int, measure: Callable[[int], Any]) -> list[Any]:
            return [self.saved(f"{name}-{i}", partial(measure, i)) for i in range(count)]

        ours = self.saved("flipbound", lambda: self._bounds("run", data, n, compared))
        uppers = {
            loss: each(loss, compared if loss == "hinge" else all_losses, partial(self.clean.upper, loss=loss))
            for loss in LOSSES
        }
        sets = {"flipbound": ours["flips"][:compared], **{loss: [u["flips"] for u in uppers[loss]] for loss in LOSSES}}
        unknown = self.saved(f"unknown-{compared}", partial(self.unknown_victim, compared))
        sets["unknown"] = unknown["flips"]

        def retrained(attacker: str, i: int) -> list[Any]:
            return self._retrained(i, sets[attacker][i], LOSSES if i < all_losses else ["hinge"])

        def changed() -> int:
            return int((self.sanitized.data.y != data.y).sum())

        return {
            "shape": [*data.X.shape, len(data.desired)],
            "flipbound": ours,
            "uppers": uppers,
            "unknown": unknown,
            "lowers": each("lower", compared, self.clean.lower),
            "retrained": {a: each(f"retrained-{a}", len(sets[a]), partial(retrained, a)) for a in sets},
            "model": self.saved("model", partial(self._own_model, compared)),
            "changed": self.saved("changed", changed),
            "sanitized": self.saved(
                "sanitized", lambda: self._bounds("run-sanitized", self.sanitized.data, compared, 0)
            ),
            "sanitized_uppers": each("sanitized-hinge", compared, lambda i: self.sanitized.upper(i, "hinge")),
        }
