"""The one way into `transfer`, for Python and for the command."""

import warnings
from functools import partial

import pandas as pd

from flipbound._bounds.results import BoundsResults
from flipbound.errors import InputError
from flipbound.published.transfer.results import Transfer
from flipbound.published.transfer.victims import Retrained, Victims
from flipbound.runs.results import Results
from flipbound.runs.run import Progress, silently
from flipbound.runs.settings import Settings
from flipbound.runs.workers import workers
from flipbound.utils.deadline import Deadline


def run_transfer(results: Results, limit: int | None, settings: Settings, progress: Progress = silently) -> Transfer:
    """Retrain each victim at each multiple of r, for the first ``limit`` targets."""
    if not isinstance(results, BoundsResults):
        raise InputError("transfer takes a run of bounds. The sets of an audit are confirmed on their model already.")
    if limit is not None and limit < 1:
        raise InputError(f"The limit is {limit}. Give 1 or more.")
    chosen = [i for i, item in enumerate(results) if item.upper is not None][:limit]
    if not chosen:
        raise InputError("No target of this run has a set of flips. Resume the run, or use another method.")
    data = results.dataset
    victims = Victims(data.X, data.y, test=data.X, test_y=data.y, seed=settings.seed)
    found: dict[int, list[Retrained]] = {}

    def work(i: int) -> list[Retrained]:
        return list(victims.retrain(results.run.targets[i], results[i].flips, i))

    with warnings.catch_warnings(), workers(settings.threads, Deadline()) as pool:
        warnings.simplefilter("ignore")  # that SGD did not converge is part of the outcome
        for index, outcomes in pool.finished([partial(work, i) for i in chosen]):
            found[chosen[index]] = outcomes
            progress("Retraining", len(found), len(chosen))
        if pool.deadline.passed:
            raise KeyboardInterrupt
    rows = [(results[i].id, *outcome) for i in chosen for outcome in found[i]]
    return Transfer(pd.DataFrame(rows, columns=["target", *Retrained._fields]))
