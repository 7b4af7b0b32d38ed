"""What share certificates add to the lower bound on rows with hundreds of columns, on one core."""

import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from statistics import fmean

import numpy as np

import flipbound
from flipbound._bounds.run import parse
from flipbound.published.experiments.sets import ENCODER, paper_sets

HEADER = (
    "Set",
    "m x d",
    "Conflicts alone",
    "Fewest errors",
    "Mean r",
    "Seconds",
    "Seconds to verify",
    "Evidence MB",
)
TARGETS = 32
# Each set of the RobustRange evaluation, and how many of its principal components are kept, if not all columns.
SETS = (
    ("sst-bert", 300),
    ("fashion", 200),
    ("sst-bert", None),
    ("fashion", None),
    ("tweet-encoder", None),
    ("sst-encoder", None),
    ("emo-encoder", None),
    ("speech-encoder", None),
)


def wide(folder: Path) -> Iterator[tuple[str, ...]]:
    for name, components in SETS:
        data = paper_sets(folder, ENCODER)[name].load(seed=0)
        X, targets = data.X, data.targets[:TARGETS]
        if components:
            centre = X.mean(axis=0)
            axes = np.linalg.svd(X - centre, full_matrices=False)[2][:components].T
            X, targets = (X - centre) @ axes, (targets - centre) @ axes
        with tempfile.TemporaryDirectory() as out:
            start = time.process_time()
            results = flipbound.bounds(X, data.y, targets, data.desired[:TARGETS], n_jobs=1, out=out)
            solved = time.process_time()
            flipbound.verify(out)
            verified = time.process_time()
            size = sum(file.stat().st_size for file in Path(out, "evidence").iterdir())
        yield (
            f"{name}, {components} components" if components else name,
            f"{X.shape[0]:,} x {X.shape[1]}",
            f"{parse(results.run.ledger['shared'].content).proofs[0].bound}",
            f"{results.fewest_errors.lower} to {results.fewest_errors.upper:,}",
            f"{fmean(item.lower for item in results):.0f} to {fmean(item.upper for item in results):,.0f}",
            f"{solved - start:.0f}",
            f"{verified - solved:.1f}",
            f"{size / 1e6:.1f}",
        )
