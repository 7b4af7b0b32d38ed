"""Run an audit in three phases: the lemmas that all targets share, batches of targets, and the yardstick."""

import math
import warnings
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TypeVar

import numpy as np

from flipbound._audit.auditor import Auditor
from flipbound._audit.effort import EFFORTS
from flipbound._audit.estimator.refit import FittedModel
from flipbound._audit.memory import affordable_threads
from flipbound._audit.random_changes import measure_yardstick
from flipbound._audit.results import AuditResults
from flipbound._audit.run import AuditEntry, AuditRun
from flipbound._audit.votes.auditor import VoteAuditor
from flipbound.evidence.audit.certificate import Lemma
from flipbound.evidence.audit.findings import Finding, Findings
from flipbound.evidence.audit.vote import VoteCertificate
from flipbound.runs.run import Progress
from flipbound.runs.settings import Settings
from flipbound.runs.solve import complete, each_batch
from flipbound.runs.workers import Workers
from flipbound.utils.deadline import Deadline

BATCH = 4
SETS_SHARE, LEMMA_SHARE = 0.6, 0.7  # the most that each takes of the time that is left under a time limit

R = TypeVar("R", bound=AuditRun)


def solve(
    run: AuditRun, clean: FittedModel, settings: Settings, deadline: Deadline, folder: Path | None, progress: Progress
) -> AuditResults:
    settings = replace(settings, n_jobs=affordable_threads(run.dataset, clean, settings.threads))
    units = partial(_run_units, clean=clean, progress=progress)
    return complete_audit(run, AuditResults, units, settings, deadline, folder)


def complete_audit(
    run: R,
    kind: Callable[[R, bool], AuditResults],
    units: Callable[[R, Workers], None],
    settings: Settings,
    deadline: Deadline,
    folder: Path | None,
) -> AuditResults:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # each refit would repeat what the clean fit had to say
        return complete(run, kind, units, settings, deadline, folder)


def _run_units(run: AuditRun, pool: Workers, clean: FittedModel, progress: Progress) -> None:
    bound_targets(run, pool, clean, progress)
    measure_yardstick(run, pool, clean.refitter, progress, whole=not run.batches(len(run.dataset.desired), BATCH))


def bound_targets(
    run: AuditRun,
    pool: Workers,
    clean: FittedModel,
    progress: Progress,
    studied: np.ndarray | None = None,
    asked: np.ndarray | None = None,
) -> None:
    """The lemmas are made for the ``studied`` targets, and findings for those ``asked``: by default, all open ones."""
    case = run.dataset
    studied, asked = (case.open if marks is None else marks for marks in (studied, asked))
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
        if pool.deadline.at < math.inf and isinstance(auditor, Auditor) and auditor.needs_lemmas:
            # Under a time limit, sets come before proofs.
            early = replace(pool, deadline=pool.deadline.share(SETS_SHARE))
            work = partial(batch_entry, auditor.set_only, asked, early.deadline, False)
            each_batch(run, early, batches, work, "Sets", progress)
        progress("Bounding how far changes move the model", 0, 0)
        _share(run, pool, auditor, np.flatnonzero(studied).tolist())
    work = partial(
        batch_entry, partial(auditor.find, lemmas=run.lemmas), asked, pool.deadline, run.is_complete("shared")
    )
    each_batch(run, pool, batches, work, "Targets", progress)


def _share(run: AuditRun, pool: Workers, auditor: Auditor | VoteAuditor, targets: list[int]) -> None:
    """Keep the lemmas found so far, also if the work has to be left behind."""
    deadline = pool.deadline.share(LEMMA_SHARE)
    found: dict[tuple[str, float], tuple[Lemma, object]] = {}

    def work() -> bool:
        for lemma, established in auditor.lemmas(targets, deadline):
            found[lemma.kind, lemma.coverage] = lemma, established
        return not deadline.passed

    finished, reached = pool.gather([work]) == [True], dict(found)
    findings = Findings(finished, lemmas=tuple(lemma for lemma, _ in reached.values()))
    run.keep("shared", AuditEntry.of(findings, {key: established for key, (_, established) in reached.items()}))


def batch_entry(
    find: Callable[[int], Finding], asked: np.ndarray, deadline: Deadline, whole: bool, batch: range
) -> AuditEntry:
    """``whole`` says that all work before this batch was finished."""
    findings = tuple(find(i) for i in batch if asked[i] and not deadline.passed)
    return AuditEntry.of(Findings(whole and not deadline.passed, findings), {})
