"""Run `bounds` in three phases: work shared by all targets, batches of a fixed size, then pooling."""

import math
import warnings
from collections.abc import Callable
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path

from flipbound._bounds.algorithm1.options import RobustRange
from flipbound._bounds.algorithm1.results import bounds_results
from flipbound._bounds.context import Context
from flipbound._bounds.effort import EFFORTS
from flipbound._bounds.results import BoundsResults
from flipbound._bounds.run import BoundsEntry, BoundsRun, parse
from flipbound._bounds.space import Space
from flipbound._bounds.units import prove_shared, sketch_batch, solve_batch, tilt_batch
from flipbound._bounds.upper.search import search_base
from flipbound.data.dataset import Dataset
from flipbound.evidence.bounds.bundle import Bundle
from flipbound.evidence.bounds.problem import Problem, Targets
from flipbound.runs.settings import Settings
from flipbound.runs.solve import each_batch, finished, opened
from flipbound.runs.workers import Workers
from flipbound.utils.deadline import Deadline
from flipbound.utils.memory import require_memory
from flipbound.utils.progress import Progress, silently
from flipbound.utils.storage import is_dense, may_be_dense


def run_bounds(
    dataset: Dataset,
    method: RobustRange | None,
    settings: Settings,
    deadline: Deadline,
    folder: Path | None,
    train_path: str | None = None,
    progress: Progress = silently,
) -> BoundsResults:
    """Run `bounds`, for Python and for the command.

    Without a ``method`` it is flipbound's own. With a ``folder``, the run is saved there and resumed from there.
    """
    run = BoundsRun(dataset, settings.effort, settings.seed, train_path, method=asdict(method) if method else None)
    return solve(run, settings, deadline, folder, progress)


SMALL_TABLE = 250_000  # cells; above this annealing dominates, and BLAS wants many hyperplanes at once
SMALL_BATCH, LARGE_BATCH = 4, 32
# Under a time limit, the share of the remaining time that each early stage may take.
BASE_SHARE, TILT_SHARE, SKETCH_SHARE, SHARED_SHARE = 0.3, 0.8, 0.5, 0.5


def _require_room(problem: Problem, targets: Targets, count: int) -> None:
    """Refuse a problem that this many threads could not hold."""
    m, d = problem.X.shape
    if is_dense(problem.X) or may_be_dense(m, d):
        rank = min(m, d + 1)
        block = min(m, 20 * rank) * (d + 1)
        shared, each = 12 * m * d + 48 * rank * d, 4 * m * rank + 48 * block
    else:
        filled = (problem.X != 0).sum()
        shared, each = 80 * filled + 5e8, 40 * filled + 40 * LARGE_BATCH * (m + d)
    busy = min(count, max(2, math.ceil(len(targets) / _batch_size(problem))))
    require_memory(
        shared + busy * each + 16 * len(targets) * d,
        f"Searching {m:,} rows x {d:,} columns for {len(targets):,} targets on {busy} cores",
        "Use fewer rows, columns, targets or jobs.",
    )


def _batch_size(problem: Problem) -> int:
    return SMALL_BATCH if problem.X.shape[0] * problem.X.shape[1] <= SMALL_TABLE else LARGE_BATCH


def solve(
    run: BoundsRun, settings: Settings, deadline: Deadline, folder: Path | None, progress: Progress
) -> BoundsResults:
    _require_room(run.problem, run.targets, settings.threads)
    with opened(run, settings, deadline, folder) as (resumed, pool):
        _run_units(resumed, pool, progress)
        return finished(bounds_results(resumed, deadline.interrupted.is_set()), folder)


def _run_units(run: BoundsRun, pool: Workers, progress: Progress) -> None:
    effort, targets, deadline = EFFORTS[run.effort], run.targets, pool.deadline
    if run.format == 1:  # which has no share certificates
        effort = replace(effort, share_cells=0)

    def stage(name: str, label: str, unit: Callable[[], Bundle]) -> Bundle:
        if run.is_complete(name):
            return parse(run.ledger[name].content)
        progress(label, 0, 0)
        bundle = unit()
        run.keep(name, BoundsEntry.of(bundle))
        return bundle

    def in_batches(label: str, context: Context, unit: Callable[..., Bundle], chosen: dict[str, range]) -> None:
        each_batch(run, pool, chosen, partial(_batch_entry, unit, context.alone(), targets), label, progress)

    batches = run.batches(len(targets), 1 if run.method else _batch_size(run.problem))
    if "base" in run.ledger and run.is_complete("shared") and not batches:
        return
    progress("Preparing the rows", 0, 0)
    spaces = pool.gather([partial(Space.of, run.problem)])
    if not spaces:
        return
    root = Context(spaces[0], (run.seed,), deadline, pool.gather)

    def early(index: int, share: float) -> Context:
        return replace(root.part(index), deadline=deadline.share(share))

    base = stage("base", "Searching for the best plane", partial(search_base, early(0, BASE_SHARE), effort))
    if deadline.at < math.inf and not run.method:
        fresh = {name: batch for name, batch in batches.items() if name not in run.ledger}
        in_batches("Rough upper bounds", early(1, TILT_SHARE), partial(tilt_batch, base=base), fresh)
        searched = {name for name, entry in run.ledger.items() if entry.targets}
        waiting = {name: batch for name, batch in batches.items() if name not in searched}
        in_batches("First upper bounds", early(1, SKETCH_SHARE), partial(sketch_batch, base=base), waiting)
    context = early(2, SHARED_SHARE if batches else 1.0)
    shared = stage("shared", "Proving the shared lower bound", partial(prove_shared, context, effort, base))
    shared = replace(shared, proofs=shared.proofs[:1])  # batches build on conflicts, and shares are large to send
    unit = _algorithm_1(run) if run.method else partial(solve_batch, effort=effort, base=base, shared=shared)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", module="sklearn")  # Algorithm 1 takes SGD's hyperplane, converged or not
        in_batches("Targets", root.part(3), unit, batches)


def _batch_entry(unit: Callable[..., Bundle], context: Context, targets: Targets, batch: range) -> BoundsEntry | None:
    return (
        None
        if context.deadline.passed
        else BoundsEntry.of(unit(context.part(batch.start), targets=targets, batch=batch))
    )


def _algorithm_1(run: BoundsRun) -> Callable[..., Bundle]:
    """Make the paper's unit of work. The shared work then serves only to show the fewest errors beside its bounds."""
    from flipbound._bounds.algorithm1.method import Algorithm1  # here, as scikit-learn takes a second to import
    from flipbound.utils.sgd import ScaledRows

    return Algorithm1(RobustRange(**run.method or {}), ScaledRows.of(run.problem.X)).batch
