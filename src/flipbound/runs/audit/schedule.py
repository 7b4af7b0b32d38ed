"""Run an audit in two phases: work shared by all targets, then batches of a fixed size."""

import warnings
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from ...data.memory import require_memory
from ...engine.audit.auditor import Auditor
from ...engine.audit.effort import EFFORTS
from ...engine.audit.logistic import LogisticAudit
from ...engine.audit.units import Method, choose_audit
from ...evidence.model.findings import Findings
from ...evidence.model.metric import FULL_COLUMNS
from ...evidence.model.region import Boxes, Region
from ...pipelines.refit import Fitted
from ...solvers.deadline import Deadline
from ..run import Progress
from ..settings import Settings
from ..solve import complete, each_batch
from ..workers import Workers
from .results import AuditResults
from .run import AuditRun, Entry

BATCH = 4
LADDER_SHARE = 0.4  # of the time that is left, under a time limit


def solve(
    run: AuditRun, clean: Fitted, settings: Settings, deadline: Deadline, folder: Path | None, progress: Progress
) -> AuditResults:
    (m, d), count = run.dataset.X.shape, settings.threads
    cells = m * d if d <= FULL_COLUMNS else 2 * run.dataset.X.size
    require_memory(
        48 * cells + count * (24 * run.dataset.X.size + 40 * min(d, FULL_COLUMNS) ** 2),
        f"Auditing {m:,} rows x {d:,} features on {count} cores",
        "Use fewer rows, features or jobs.",
    )
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # each refit would repeat what the clean fit had to say
        return complete(
            run, AuditResults, partial(_run_units, clean=clean, progress=progress), settings, deadline, folder
        )


def _run_units(run: AuditRun, pool: Workers, clean: Fitted, progress: Progress) -> None:
    case, deadline = run.dataset, pool.deadline
    if not (batches := run.batches(len(case.desired), BATCH)):
        return
    progress("Studying the model", 0, 0)
    auditor = Auditor(run.checker, clean, clean.owner, case.model["positive"], EFFORTS[run.effort], run.seed, deadline)
    chosen = pool.gather([partial(choose_audit, auditor, clean.loss, clean.penalty(len(case.y)))])
    if not chosen:
        return
    method, whole = chosen[0], True
    if isinstance(method.exact, LogisticAudit):
        if not run.is_complete("shared"):
            progress("Bounding how far flips move the model", 0, 0)
            _climb(run, pool, method.exact, np.flatnonzero(case.open))
        method, whole = replace(method, exact=replace(method.exact, regions=run.regions)), run.is_complete("shared")
    each_batch(run, pool, batches, partial(_batch_entry, method, run.regions, case.open, whole), "Targets", progress)


def _batch_entry(method: Method, regions: dict[int, Region], asked: np.ndarray, whole: bool, batch: range) -> Entry:
    deadline = method.auditor.deadline
    findings = tuple(method.find(i, regions) for i in batch if asked[i] and not deadline.passed)
    return Entry.of(Findings(whole and not deadline.passed, findings), {})


def _climb(run: AuditRun, pool: Workers, method: LogisticAudit, targets: np.ndarray) -> None:
    """Keep the boxes found so far, also if the work has to be left behind."""
    deadline, rungs = pool.deadline.share(LADDER_SHARE), list[tuple[Boxes, Region]]()

    def climb() -> None:
        for rung in method.ladder(targets, deadline):
            rungs.append(rung)

    pool.gather([climb])
    reached = rungs[:]
    found = Findings(not deadline.passed, (), method.centre.plane, tuple(boxes for boxes, _ in reached))
    run.keep("shared", Entry.of(found, {region.budget: region for _, region in reached}))
