"""Search for each target's set, in batches that are saved as they end."""

from collections.abc import Callable
from functools import partial
from typing import Protocol

from flipbound._audit.run import AuditRun
from flipbound._audit.schedule import batch_entry
from flipbound.evidence.audit.findings import Finding
from flipbound.runs.run import Progress
from flipbound.runs.solve import each_batch
from flipbound.runs.workers import Workers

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
            work = partial(batch_entry, search.find, run.dataset.open, pool.deadline, whole)
            each_batch(run, pool, batches, work, "Targets", progress)
