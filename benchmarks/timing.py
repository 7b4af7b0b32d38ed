"""Every public function and command, on made-up tables of three sizes that nothing was tuned to.

Each job runs in a process of its own, on one core. ``python -m benchmarks.timing JOB`` is that process, for Python.
"""

import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.linear_model import RidgeClassifier
from sklearn.pipeline import Pipeline, make_pipeline

import flipbound

from .jobs import ENCODER, logistic
from .process import measured

SIZES, TARGETS = (200, 2_000, 20_000), 8
HEADER = ("Job", *(f"{side}, {m:,} rows" for side in ("Python", "Command") for m in SIZES), "Peak MB")
WORDS = [f"w{i}" for i in range(500)]


def _write_inputs(folder: Path, m: int) -> None:
    """Ten correlated, skewed numbers and two categories, with noisy labels; branches of 20 rows; and word vectors."""
    rng, n = np.random.default_rng(0), m + TARGETS
    normal = rng.normal(size=(10, 10)) @ rng.normal(size=(10, n)) / 3
    table = pd.DataFrame({f"n{j}": np.exp(column / 2) if j % 3 else column for j, column in enumerate(normal)}).round(4)
    for name, levels in (("kind", 4), ("region", 12)):
        table[name] = [f"{name}{code}" for code in rng.zipf(1.6, n) % levels]
    score = 1.5 * normal[0] - normal[1] + normal[2] / 2 + (table["kind"] == "kind1") + rng.logistic(size=n)
    table = table.assign(y=np.where(score > 0.5, "bad", "good"), branch=np.arange(n) // 20)
    table[TARGETS:].to_csv(folder / "train.csv", index=False)
    table[:TARGETS].to_csv(folder / "test.csv", index=False)
    pd.DataFrame(rng.normal(size=(len(WORDS), 50)), WORDS).to_csv(folder / "vectors.txt", sep=" ", header=False)


class Inputs:
    """What the Python jobs are given, from the files in the current folder."""

    def __init__(self) -> None:
        self.X, self.targets = pd.read_csv("train.csv"), pd.read_csv("test.csv").drop(columns="branch")
        self.y, self.branch, self.labels = self.X.pop("y"), self.X.pop("branch"), self.targets.pop("y")
        self.opposite = np.where(self.labels == "bad", "good", "bad")
        self.logistic: Pipeline = make_pipeline(clone(ENCODER), logistic())
        self.ridge: Pipeline = make_pipeline(clone(ENCODER), RidgeClassifier(tol=1e-12))
        self.texts = [" ".join(words) for words in np.random.default_rng(0).choice(WORDS, (len(self.y), 20))]

    @cached_property
    def numbers(self) -> pd.DataFrame:
        return self.X.select_dtypes("number")

    def audit(self, model: Any, **options: Any) -> flipbound.Results:
        return flipbound.audit(model, self.X, self.y, self.targets, n_jobs=1, **options)


@dataclass(frozen=True)
class Job:
    python: Callable[[Inputs], object] | None
    command: str | None = None


TABLE = "train.csv --label y --ignore branch"
PAIR = "train.csv test.csv --label y --jobs 1"
AUDIT = f"audit {PAIR} --ignore branch --model"
# Later jobs read the folders and models that earlier commands wrote.
JOBS = {
    "`audit`, ridge": Job(lambda given: given.audit(given.ridge), f"{AUDIT} ridge --out ridge"),
    "`audit`, logistic": Job(lambda given: given.audit(given.logistic), f"{AUDIT} logistic --out run"),
    "`audit`, removal": Job(
        lambda given: given.audit(given.logistic, threat="remove"), f"{AUDIT} logistic --threat remove --out removal"
    ),
    "`audit`, sources": Job(
        lambda given: given.audit(given.logistic, sources=given.branch),
        f"audit {PAIR} --model logistic --sources branch --out sources",
    ),
    "`audit`, unknown victim": Job(
        lambda given: given.audit("unknown", desired=given.opposite), f"{AUDIT} unknown --out unknown"
    ),
    "`audit_coefficients`, ridge": Job(
        lambda given: flipbound.audit_coefficients(given.ridge, given.X, given.y, n_jobs=1),
        f"{AUDIT} ridge --coefficients --out signs",
    ),
    "`verify`, logistic audit": Job(lambda _: flipbound.verify("run"), "verify run"),
    "`load` and `explain`": Job(lambda _: flipbound.load("run").explain(0), "explain run --target 0"),
    "`report`": Job(lambda _: flipbound.load("run").report("page.html"), "report run"),
    "`poison`": Job(None, "poison run --target 0 --out poisoned.csv"),
    "`bounds`": Job(
        lambda given: flipbound.bounds(given.X, given.y, given.targets, given.opposite, n_jobs=1),
        f"bounds {PAIR} --ignore branch --out bounds",
    ),
    "`verify`, bounds": Job(lambda _: flipbound.verify("bounds"), "verify bounds"),
    "`fewest_errors`": Job(lambda given: flipbound.fewest_errors(given.X, given.y, n_jobs=1)),
    "`transfer`": Job(lambda _: flipbound.transfer(flipbound.load("bounds"), n_jobs=1), "transfer bounds --jobs 1"),
    "`ip_relabel`": Job(lambda given: flipbound.ip_relabel(given.X, given.y, given.targets, given.opposite)),
    **{
        f"`fit`, {learner}": Job(
            lambda given, learner=learner: flipbound.fit(given.X, given.y, learner=learner),
            f"fit {TABLE} --learner {learner} --out {learner}.json",
        )
        for learner in ("majority", "certified", "neighbours", "partitions")
    },
    **{
        f"`predict` all rows, {learner}": Job(
            lambda given, learner=learner: flipbound.load_model(f"{learner}.json").predict(given.X),
            f"predict {learner}.json train.csv --out {learner}.csv",
        )
        for learner in ("majority", "certified")
    },
    "`tradeoff`": Job(
        lambda given: flipbound.tradeoff(given.logistic, given.X, given.y, given.targets, given.labels, n_jobs=1),
        f"tradeoff {PAIR} --ignore branch --model logistic",
    ),
    "`stress`, quick": Job(
        lambda given: flipbound.stress(given.X, given.y, effort="quick", n_jobs=1),
        f"stress {TABLE} --effort quick --jobs 1",
    ),
    "`sanitize`": Job(lambda given: flipbound.sanitize(given.X, given.y), f"sanitize {TABLE} --out clean.csv"),
    "`FeatureClipper`": Job(lambda given: flipbound.FeatureClipper().fit_transform(given.numbers, given.y)),
    "`embed`, word vectors": Job(lambda given: flipbound.embed(given.texts, vectors="vectors.txt")),
}


def timing() -> Iterator[tuple[str, ...]]:
    with tempfile.TemporaryDirectory() as scratch:
        folders = [Path(scratch) / str(m) for m in SIZES]
        for folder, m in zip(folders, SIZES, strict=True):
            folder.mkdir()
            _write_inputs(folder, m)
        for name, job in JOBS.items():
            commands = [measured(["flipbound", *job.command.split()], folder) for folder in folders if job.command]
            calls = [measured([__name__, name], folder) for folder in folders if job.python]
            in_python = [f"{float(call.printed):.2f}" for call in calls] or [""] * len(SIZES)
            in_shell = [f"{command.processor_seconds:.1f}" for command in commands] or [""] * len(SIZES)
            yield name, *in_python, *in_shell, f"{max(run.peak_megabytes for run in commands + calls):,.0f}"


if __name__ == "__main__":
    inputs, start = Inputs(), time.process_time()
    JOBS[sys.argv[1]].python(inputs)
    print(time.process_time() - start)
