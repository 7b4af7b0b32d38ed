"""Run the units in three phases: work shared by all targets, batches of a fixed size, then pooling."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

import joblib
import numpy as np

from ..data.memory import require_memory
from ..engine.context import Context
from ..engine.effort import EFFORTS
from ..engine.units import prove_shared, sketch_batch, solve_batch
from ..engine.upper import search_base
from ..evidence.bundle import Bundle
from ..evidence.problem import Problem, Targets
from ..search.space import Space, may_be_dense
from ..solvers.deadline import Deadline
from .folder import RunFolder
from .ledger import Entry, parse
from .results import COLUMNS, Results
from .run import Run
from .settings import Settings
from .workers import Workers, workers

Progress = Callable[[str, int, int], None]  # the stage, and how many of how many targets are done

SMALL_TABLE = 250_000  # cells; above this annealing dominates, and BLAS wants many planes at once
SMALL_BATCH, LARGE_BATCH = 4, 32
# Under a time limit, the share of the remaining time that each early stage may take.
BASE_SHARE, SKETCH_SHARE, SHARED_SHARE = 0.3, 0.5, 0.5


def _plan_workers(problem: Problem, targets: Targets, settings: Settings) -> int:
    """The number of threads. Refuses a problem that they could not hold."""
    count = joblib.effective_n_jobs(-1 if settings.n_jobs is None else int(settings.n_jobs))
    m, d = problem.X.shape
    if isinstance(problem.X, np.ndarray) or may_be_dense(m, d):
        rank = min(m, d + 1)
        block = min(m, 20 * rank) * (d + 1)
        shared, each = 12 * m * d + 48 * rank * d, 4 * m * rank + 48 * block
    else:
        shared, each = 80 * problem.X.nnz + 5e8, 40 * problem.X.nnz + 40 * LARGE_BATCH * (m + d)
    busy = min(count, max(2, len(_batches(problem, targets))))
    require_memory(
        shared + busy * each + 16 * len(targets) * d,
        f"Searching {m:,} rows x {d:,} columns for {len(targets):,} targets on {busy} cores",
        "Use fewer rows, columns, targets or jobs.",
    )
    return count


def _batches(problem: Problem, targets: Targets) -> list[range]:
    size = SMALL_BATCH if problem.X.shape[0] * problem.X.shape[1] <= SMALL_TABLE else LARGE_BATCH
    return [range(start, min(start + size, len(targets))) for start in range(0, len(targets), size)]


def solve(run: Run, settings: Settings, deadline: Deadline, folder: Path | None, progress: Progress) -> Results:
    """Do the work that is left of the run. With a folder, it is resumed from there and saved as it goes."""
    n_workers = _plan_workers(run.problem, run.targets, settings)
    if folder is None:
        with workers(n_workers, deadline) as pool:
            _run_units(run, pool, progress)
            return Results(run, deadline.interrupted.is_set())
    with workers(n_workers, deadline) as pool, RunFolder(folder).claim(run) as claimed:
        run = claimed.read_ledger(run)
        _run_units(run, pool, progress)
        results = Results(run, deadline.interrupted.is_set())
        claimed.write_results(COLUMNS, results.rows())
        return results


def _run_units(run: Run, pool: Workers, progress: Progress) -> None:
    effort, targets, deadline = EFFORTS[run.effort], run.targets, pool.deadline

    def stage(name: str, label: str, unit: Callable[[], Bundle]) -> Bundle:
        if run.is_complete(name):
            return parse(run.ledger[name].content)
        progress(label, 0, 0)
        bundle = unit()
        run.keep(name, Entry.of(bundle))
        return bundle

    def each_batch(label: str, context: Context, unit: Callable[..., Bundle], chosen: dict[str, range]) -> None:
        def work(batch: range) -> Entry | None:
            if context.deadline.passed:
                return None
            return Entry.of(unit(context.part(batch.start).alone(), targets=targets, batch=batch))

        names, count = list(chosen), len(targets) - sum(map(len, chosen.values()))
        progress(label, count, len(targets))
        for index, entry in pool.finished([partial(work, batch) for batch in chosen.values()]):
            if entry is not None:
                run.keep(names[index], entry)
                count += len(entry.targets)
                progress(label, count, len(targets))

    batches = {f"batch-{batch.start:07}": batch for batch in _batches(run.problem, targets)}
    batches = {name: batch for name, batch in batches.items() if not run.is_complete(name)}
    if run.is_complete("shared") and not batches:
        return
    progress("Preparing the rows", 0, 0)
    spaces = pool.gather([partial(Space.of, run.problem)])
    if not spaces:
        return
    root = Context(spaces[0], (run.seed,), deadline, pool.gather)

    def early(index: int, share: float) -> Context:
        return replace(root.part(index), deadline=deadline.share(share))

    base = stage("base", "Searching for the best plane", partial(search_base, early(0, BASE_SHARE), effort))
    if deadline.at < math.inf:
        fresh = {name: batch for name, batch in batches.items() if name not in run.ledger}
        each_batch("First upper bounds", early(1, SKETCH_SHARE), partial(sketch_batch, base=base), fresh)
    context = early(2, SHARED_SHARE if batches else 1.0)
    shared = stage("shared", "Proving the shared lower bound", partial(prove_shared, context, effort, base))
    each_batch("Targets", root.part(3), partial(solve_batch, effort=effort, base=base, shared=shared), batches)
