"""Run an audit in three phases: the lemmas that all targets share, batches of targets, and the yardstick."""

import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np

from flipbound._audit.auditor import Auditor
from flipbound._audit.effort import EFFORTS
from flipbound._audit.estimator.refit import FittedModel
from flipbound._audit.random_changes import measure_yardstick
from flipbound._audit.results import AuditResults
from flipbound._audit.run import AuditEntry, AuditRun
from flipbound._audit.votes.auditor import VoteAuditor
from flipbound.evidence.audit.certificate import Established, Lemma
from flipbound.evidence.audit.findings import Findings
from flipbound.evidence.audit.metric import FULL_COLUMNS
from flipbound.evidence.audit.vote import VoteCertificate
from flipbound.runs.run import Progress
from flipbound.runs.settings import Settings
from flipbound.runs.solve import complete, each_batch
from flipbound.runs.workers import Workers
from flipbound.utils.deadline import Deadline
from flipbound.utils.memory import require_memory

BATCH = 4
LEMMA_SHARE = 0.4  # of the time that is left, under a time limit


def solve(
    run: AuditRun, clean: FittedModel, settings: Settings, deadline: Deadline, folder: Path | None, progress: Progress
) -> AuditResults:
    (m, d), count = run.dataset.X.shape, settings.threads
    cells = m * d if d <= FULL_COLUMNS else 2 * run.dataset.X.size
    require_memory(
        48 * cells + count * (24 * run.dataset.X.size + 40 * min(d, FULL_COLUMNS) ** 2),
        f"Auditing {m:,} rows x {d:,} features on {count} cores",
        "Use fewer rows, features or jobs.",
    )
    units = partial(_run_units, clean=clean, progress=progress)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # each refit would repeat what the clean fit had to say
        return complete(run, AuditResults, units, settings, deadline, folder)


def _run_units(run: AuditRun, pool: Workers, clean: FittedModel, progress: Progress) -> None:
    _bound(run, pool, clean, progress)
    measure_yardstick(run, pool, clean.refitter, progress, whole=not run.batches(len(run.dataset.desired), BATCH))


def _bound(run: AuditRun, pool: Workers, clean: FittedModel, progress: Progress) -> None:
    case = run.dataset
    if not (batches := run.batches(len(case.desired), BATCH)):
        return
    progress("Studying the model", 0, 0)
    study: Callable[..., Auditor | VoteAuditor] = Auditor.of
    if VoteCertificate.accepts(case.problem):
        study = VoteAuditor.of
    prepared = pool.gather([partial(study, case.problem, clean, EFFORTS[run.effort], run.seed, pool.deadline)])
    if not prepared:
        return
    auditor = prepared[0]
    if not run.is_complete("shared"):
        progress("Bounding how far changes move the model", 0, 0)
        _share(run, pool, auditor)
    work = partial(_batch_entry, auditor, run.lemmas, case.open, run.is_complete("shared"))
    each_batch(run, pool, batches, work, "Targets", progress)


def _share(run: AuditRun, pool: Workers, auditor: Auditor | VoteAuditor) -> None:
    """Keep the lemmas found so far, also if the work has to be left behind."""
    deadline, found = pool.deadline.share(LEMMA_SHARE), dict[tuple[str, float], tuple[Lemma, object]]()

    def work() -> bool:
        for lemma, established in auditor.lemmas(np.flatnonzero(run.dataset.open).tolist(), deadline):
            found[lemma.kind, lemma.coverage] = lemma, established
        return not deadline.passed

    finished, reached = pool.gather([work]) == [True], dict(found)
    findings = Findings(finished, lemmas=tuple(lemma for lemma, _ in reached.values()))
    run.keep("shared", AuditEntry.of(findings, {key: established for key, (_, established) in reached.items()}))


def _batch_entry(
    auditor: Auditor | VoteAuditor, lemmas: Established, asked: np.ndarray, whole: bool, batch: range
) -> AuditEntry:
    findings = tuple(auditor.find(i, lemmas) for i in batch if asked[i] and not auditor.deadline.passed)
    return AuditEntry.of(Findings(whole and not auditor.deadline.passed, findings), {})
