"""Run an audit of a list of models: each model alone, which gives the lower bounds, and then the joint sets."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from flipbound._audit.effort import EFFORTS
from flipbound._audit.estimator.refit import FittedModel
from flipbound._audit.panel.batches import find_sets
from flipbound._audit.panel.joint.run import JointRun
from flipbound._audit.panel.joint.search import JointSearch
from flipbound._audit.results import AuditResults
from flipbound._audit.schedule import BATCH, bound_targets
from flipbound.runs.run import Progress
from flipbound.runs.workers import Workers


def run_joint(run: JointRun, pool: Workers, fits: Sequence[FittedModel], progress: Progress) -> None:
    members = run.members()
    for done, (member, clean) in enumerate(zip(members, fits, strict=True)):
        share = pool.deadline.share(1 / (len(members) - done + 1))  # under a time limit, each phase gets as much
        bound_targets(member, replace(pool, deadline=share), clean, partial(_of_model, progress, done + 1))
    whole = not any(member.batches(len(run.dataset.desired), BATCH) for member in members)
    alone = [tuple(AuditResults(member)) for member in members]
    search = partial(JointSearch.of, run.dataset, fits, alone, EFFORTS[run.effort], run.seed, pool.deadline)
    find_sets(run, pool, search, progress, whole)


def _of_model(progress: Progress, number: int, stage: str, done: int, total: int) -> None:
    progress(f"Model {number}: {stage}", done, total)
