"""Print one of the tables of docs/benchmarks.md, a line at a time."""

import argparse
from itertools import chain
from pathlib import Path

from sklearn.datasets import load_iris

import flipbound

from . import audit, certified, compare, efforts, resilient, scale, sweep, unknown
from .sets import CASES

parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
parser.add_argument("data", type=Path, help="folder with the files that docs/benchmarks.md lists")
parser.add_argument(
    "--table",
    choices=("peers", "efforts", "scale", "audit", "sweep", "unknown", "milp", "training", "certified"),
    default="peers",
)
parser.add_argument("--sets", nargs="+", choices=CASES, default=list(CASES), help="for the peers table")
parser.add_argument("--effort", default="default", help="for the peers table")
parser.add_argument("--peer-targets", type=int, default=5, help="how many the peers get on a large set")
parser.add_argument("--targets", type=int, default=2000, help="the most in a problem of the sweep")
parser.add_argument("--keep", type=Path, help="for the unknown table: a folder to save measurements in and resume from")
arguments = parser.parse_args()

iris = load_iris()
flipbound.fewest_errors(iris.data, iris.target == 1)  # compiles, which happens once for each installation

if arguments.table == "peers":
    header = compare.HEADER
    lines = chain.from_iterable(
        compare.compare(arguments.data, name, arguments.effort, arguments.peer_targets) for name in arguments.sets
    )
elif arguments.table == "efforts":
    header, lines = efforts.HEADER, efforts.efforts(arguments.data)
elif arguments.table == "audit":
    header, lines = audit.HEADER, audit.audit(arguments.data)
elif arguments.table == "sweep":
    header, lines = sweep.HEADER, sweep.sweep(arguments.targets)
elif arguments.table == "unknown":
    header, lines = unknown.HEADER, unknown.unknown(arguments.data, arguments.keep)
elif arguments.table == "milp":
    header, lines = resilient.MILP_HEADER, resilient.against_milp(arguments.data)
elif arguments.table == "training":
    header, lines = resilient.TRAINING_HEADER, resilient.against_logistic(arguments.data)
elif arguments.table == "certified":
    header, lines = certified.HEADER, certified.certified(arguments.data)
else:
    header, lines = scale.HEADER, scale.scale(arguments.data)
try:
    for line in chain([header, ["---"] * len(header)], lines):
        print("| " + " | ".join(line) + " |", flush=True)
except (flipbound.InputError, FileNotFoundError) as error:
    parser.error(str(error))
