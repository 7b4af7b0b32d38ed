"""Print one of the tables of docs/reference/benchmarks.md, a line at a time."""

import argparse
from collections.abc import Iterator
from itertools import chain
from pathlib import Path

from sklearn.datasets import load_iris

import flipbound

from . import (
    acre,
    audit,
    certified,
    compare,
    efforts,
    metric,
    objectives,
    resilient,
    scale,
    sweep,
    sweep_pipelines,
    threats,
    timing,
    unknown,
    wait,
    wide,
)
from .sets import CASES


def _peers(given: argparse.Namespace) -> Iterator[tuple[str, ...]]:
    for name in given.sets:
        yield from compare.compare(given.data, name, given.effort, given.peer_targets)


# Each table's header, and its lines for the given arguments.
TABLES = {
    "peers": (compare.HEADER, _peers),
    "efforts": (efforts.HEADER, lambda given: efforts.efforts(given.data)),
    "scale": (scale.HEADER, lambda given: scale.scale(given.data)),
    "wide": (wide.HEADER, lambda given: wide.wide(given.data)),
    "audit": (audit.HEADER, lambda given: audit.audit(given.data)),
    "objectives": (objectives.HEADER, lambda given: objectives.objectives(given.data)),
    "threats": (threats.HEADER, lambda given: threats.threats(given.data)),
    "limits": (metric.LIMITS_HEADER, lambda given: metric.limits(given.data)),
    "attacks": (metric.ATTACKS_HEADER, lambda given: metric.attacks(given.data)),
    "acre": (acre.HEADER, lambda given: acre.acre(given.data)),
    "source": (threats.ONE_SOURCE_HEADER, lambda given: threats.one_source(given.data)),
    "sweep": (sweep.HEADER, lambda given: sweep.sweep(given.targets, given.editable, given.seed)),
    "pipelines": (
        sweep_pipelines.HEADER,
        lambda given: sweep_pipelines.sweep_pipelines(given.seed),
    ),
    "unknown": (unknown.HEADER, lambda given: unknown.unknown(given.data, given.keep)),
    "defaults": (certified.DEFAULT_HEADER, lambda given: certified.defaults(given.data)),
    "scaling": (certified.SCALING_HEADER, lambda _: certified.scaling()),
    "certified": (certified.HEADER, lambda given: certified.certified(given.data)),
    "milp": (resilient.MILP_HEADER, lambda given: resilient.against_milp(given.data)),
    "training": (resilient.TRAINING_HEADER, lambda given: resilient.against_logistic(given.data)),
    "wait": (wait.HEADER, lambda given: wait.wait(given.data)),
    "timing": (timing.HEADER, lambda _: timing.timing()),
}

parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
parser.add_argument("data", type=Path, help="folder with the files that docs/reference/benchmarks.md lists")
parser.add_argument("--table", choices=TABLES, default="peers")
parser.add_argument("--sets", nargs="+", choices=CASES, default=list(CASES), help="for the peers table")
parser.add_argument("--effort", default="default", help="for the peers table")
parser.add_argument("--peer-targets", type=int, default=16, help="how many the peers get on a large set")
parser.add_argument("--targets", type=int, default=2000, help="the most in a problem of the sweep")
parser.add_argument("--editable", type=int, default=24, help="the rows that the sweep may flip")
parser.add_argument("--seed", type=int, default=100, help="the first seed of the two sweeps")
parser.add_argument("--keep", type=Path, help="for the unknown table: a folder to save measurements in and resume from")
arguments = parser.parse_args()

iris = load_iris()
flipbound.fewest_errors(iris.data, iris.target == 1)  # compiles, which happens once for each installation

header, lines = TABLES[arguments.table]
try:
    for line in chain([header, ["---"] * len(header)], lines(arguments)):
        print("| " + " | ".join(line) + " |", flush=True)
except (flipbound.InputError, FileNotFoundError) as error:
    parser.error(str(error))
