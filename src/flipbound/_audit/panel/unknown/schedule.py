"""Run an audit of an unknown learner. Its run and results are an ordinary audit's, without proofs."""

from functools import partial

from flipbound._audit.estimator.refit import FittedModel
from flipbound._audit.panel.batches import find_sets
from flipbound._audit.panel.unknown.effort import PANEL_EFFORTS
from flipbound._audit.panel.unknown.search import MarginSearch
from flipbound._audit.run import AuditRun
from flipbound.runs.run import Progress
from flipbound.runs.workers import Workers


def run_unknown(run: AuditRun, pool: Workers, panel: FittedModel, progress: Progress) -> None:
    search = partial(MarginSearch.of, run.dataset.problem, panel, PANEL_EFFORTS[run.effort], pool.deadline)
    find_sets(run, pool, search, progress)
