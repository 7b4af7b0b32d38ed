"""The one way into `transfer`, for Python and for the command."""

import warnings
from functools import partial

import numpy as np
import pandas as pd

from flipbound._audit.audited import ONE, SEARCH
from flipbound._audit.results.results import AuditResults
from flipbound._bounds.results import BoundsResults
from flipbound.errors import InputError
from flipbound.evidence.bounds.problem import Targets
from flipbound.published.transfer.results import Transfer
from flipbound.published.transfer.victims import Retrained, Victims
from flipbound.runs.results import Results
from flipbound.runs.settings import Settings
from flipbound.runs.workers import workers
from flipbound.utils.deadline import Deadline
from flipbound.utils.progress import Progress, silently


def _signed(results: Results) -> tuple[np.ndarray, Targets]:
    """The training labels and the targets, with the classes as -1 and +1."""
    if isinstance(results, BoundsResults):
        return results.dataset.y, results.run.targets
    if not isinstance(results, AuditResults) or results.dataset.record.victim in (ONE, SEARCH):
        raise InputError(
            "transfer takes a run of bounds, or an audit of an unknown learner or a list of models. The sets for one "
            "model are confirmed on that model already."
        )
    case = results.dataset
    if len(case.classes) > 2:
        raise InputError(f"transfer needs two classes, and this run has {len(case.classes):,}. Audit two of them.")
    return 2 * case.y - 1, Targets(case.targets, 2 * case.desired - 1)


def run_transfer(results: Results, limit: int | None, settings: Settings, progress: Progress = silently) -> Transfer:
    """Retrain each victim at each multiple of r, for the first ``limit`` targets."""
    y, targets = _signed(results)
    if limit is not None and limit < 1:
        raise InputError(f"The limit is {limit}. Give 1 or more.")
    chosen = [i for i, item in enumerate(results) if item.upper is not None][:limit]
    if not chosen:
        raise InputError("No target of this run has a set of flips. Resume the run, or use another method.")
    victims = Victims(results.dataset.X, y, test=results.dataset.X, test_y=y, seed=settings.seed)
    found: dict[int, list[Retrained]] = {}

    def work(i: int) -> list[Retrained]:
        return list(victims.retrain(targets[i], results[i]._rows, i))

    with warnings.catch_warnings(), workers(settings.threads, Deadline()) as pool:
        warnings.simplefilter("ignore")  # that SGD did not converge is part of the outcome
        for index, outcomes in pool.finished([partial(work, i) for i in chosen]):
            found[chosen[index]] = outcomes
            progress("Retraining", len(found), len(chosen))
        if pool.deadline.passed:
            raise KeyboardInterrupt
    rows = [(results[i].id, *outcome) for i in chosen for outcome in found[i]]
    return Transfer(pd.DataFrame(rows, columns=["target", *Retrained._fields]))
