"""Retrain real learners on the flips of a `bounds` run."""

import warnings
from functools import partial

import pandas as pd

from flipbound.errors import InputError
from flipbound.published.transfer.victims import Retrained, Victims
from flipbound.runs.results import Results
from flipbound.runs.run import Progress
from flipbound.runs.settings import Settings
from flipbound.runs.workers import workers
from flipbound.utils.deadline import Deadline


def retrain_on(results: Results, limit: int | None, settings: Settings, progress: Progress) -> pd.DataFrame:
    """A row for each target, victim's loss and multiple of r. Accuracy is on the clean training labels."""
    if getattr(results, "question", None) != "bounds":
        raise InputError("transfer takes a run of bounds. The sets of an audit are confirmed on their model already.")
    if limit is not None and limit < 1:
        raise InputError(f"The limit is {limit}. Give 1 or more.")
    chosen = [i for i, item in enumerate(results) if item.upper is not None][:limit]
    if not chosen:
        raise InputError("No target of this run has a set of flips. Resume the run, or use another method.")
    data = results.dataset
    victims, found = Victims(data.X, data.y, data.X, data.y, settings.seed), {}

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
    return pd.DataFrame(rows, columns=["target", *Retrained._fields])
