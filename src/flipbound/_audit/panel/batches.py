"""Search for each target's set, in batches that are saved as they end."""

from collections.abc import Callable
from functools import partial
from typing import Protocol

import numpy as np

from flipbound._audit.run import AuditEntry, AuditRun
from flipbound.evidence.audit.findings import Finding, Findings
from flipbound.runs.run import Progress
from flipbound.runs.solve import each_batch
from flipbound.runs.workers import Workers
from flipbound.utils.deadline import Deadline

BATCH = 1  # a target takes many fits, so each is worth saving, and worth a worker of its own


class Search(Protocol):
    def find(self, target: int) -> Finding:
        """With the best set that was found, checked."""


def find_sets(
    run: AuditRun, pool: Workers, start: Callable[[], Search], progress: Progress, whole: bool = True
) -> None:
    """``start`` does the work that the targets share. ``whole`` says that all work before it was finished."""
    if batches := run.batches(len(run.dataset.desired), BATCH):
        progress("Studying the rows", 0, 0)
        for search in pool.gather([start]):
            work = partial(_batch_entry, search, run.dataset.open, pool.deadline, whole)
            each_batch(run, pool, batches, work, "Targets", progress)


def _batch_entry(search: Search, asked: np.ndarray, deadline: Deadline, whole: bool, batch: range) -> AuditEntry:
    findings = tuple(search.find(i) for i in batch if asked[i] and not deadline.passed)
    return AuditEntry.of(Findings(whole and not deadline.passed, findings), {})
