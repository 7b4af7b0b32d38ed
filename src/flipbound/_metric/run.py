"""`audit_metric` from start to end: prepare the models, attack at each budget, and prove a limit at each."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from flipbound._audit.audited import SEARCH, AuditedModel
from flipbound._audit.estimator.examples import ModelInput
from flipbound._audit.families.base import Family
from flipbound._audit.families.search import CandidateWatch
from flipbound._audit.prepare import AuditOptions
from flipbound._metric.conclusions import clean_figure
from flipbound._metric.effort import EFFORTS, MetricEffort
from flipbound._metric.ledger import PROOFS, MetricRun
from flipbound._metric.prepare import MetricOptions, prepared
from flipbound._metric.proofs import prove
from flipbound._metric.results import MetricResults
from flipbound._metric.trials import Attacker, Judge
from flipbound.evidence.records import plain
from flipbound.runs.settings import Settings
from flipbound.runs.solve import each_batch, finished, opened
from flipbound.runs.workers import Workers
from flipbound.utils.deadline import Deadline
from flipbound.utils.progress import Progress, silently

ATTACK_SHARE = 0.5  # of the time that is left under a time limit


def run_metric(
    estimator: Any,
    examples: ModelInput,
    options: AuditOptions,
    asked: MetricOptions,
    settings: Settings,
    deadline: Deadline,
    folder: Path | None,
    train_path: str | None = None,
    on_prepared: Callable[[AuditedModel], None] = lambda _: None,
    progress: Progress = silently,
    attacks: bool = True,
) -> MetricResults:
    """Audit a metric, or without ``attacks`` only prove its limits. Python and the command both come this way."""
    family, question = prepared(estimator, examples, options, asked, settings)
    on_prepared(family.audited)
    settings, effort = replace(settings, n_jobs=family.affordable_threads(settings.threads)), EFFORTS[settings.effort]
    fresh = MetricRun(family.audited, settings.effort, settings.seed, train_path, dict(plain(question)))
    # Each refit would repeat the warnings of the clean fit.
    with warnings.catch_warnings(action="ignore"), opened(fresh, settings, deadline, folder) as (run, pool):
        models = [replace(model, deadline=deadline) for model in family.members or [family]]
        if run.left("attack") or not run.is_complete(PROOFS):
            progress("Studying the model", 0, 0)
            if len(pool.gather([model.warm_up for model in models])) == len(models):
                if attacks:
                    attacking = replace(pool, deadline=deadline.share(ATTACK_SHARE))
                    _attack(run, attacking, family, models, effort, progress)
                prove(run, pool, models, effort, progress)
        return finished(MetricResults(run, deadline.interrupted.is_set()), folder)


def _attack(
    run: MetricRun, pool: Workers, family: Family, models: Sequence[Family], effort: MetricEffort, progress: Progress
) -> None:
    metrics = [own.metric for own in run.models()]
    judges = [Judge(m.problem, m.clean.refitter, m.watch, metric) for m, metric in zip(models, metrics, strict=True)]
    if family.audited.record.victim == SEARCH:  # its own choice steers, and the whole search is fitted to confirm
        watch = CandidateWatch(by_description={model.audited.record.description: model.watch for model in models})
        miss = max(model.watch.miss for model in models)
        judges = [Judge(family.problem, family.clean.refitter, replace(watch, miss=miss), run.metric)]
    attacker = Attacker(models[: len(judges)], judges, clean_figure(run), effort, run.seed, pool.deadline)
    if run.left("attack") and pool.gather([attacker.warm_up]):
        each_batch(run, pool, run.left("attack"), attacker.entry, "Attacks", progress, len(run.settings.budgets))
