"""``flipbound fit``."""

from pathlib import Path
from typing import Annotated

from typer import Option

from flipbound.cli.options import Effort, Jobs, Seed, Train, table_options, with_groups
from flipbound.cli.terminal import show, tell
from flipbound.data.options import TableOptions
from flipbound.runs.settings import Settings
from flipbound.utils.output import require_new


@with_groups(table=table_options)
def fit(
    train: Train,
    out: Annotated[Path, Option(metavar="MODEL", help="New JSON file for the model and its encoding.")],
    table: TableOptions,
    learner: Annotated[
        str,
        Option(
            metavar="NAME",
            help="majority or zero-one. To certify predictions: certified, kernel, ridge, neighbours or partitions.",
        ),
    ] = "majority",
    robustness: Annotated[
        float | None, Option(metavar="X", help="Of a certified learner: more withstands more flips. Default: 1.")
    ] = None,
    partitions: Annotated[
        int | None, Option(metavar="N", help="Their number. Default: one for every 100 rows.")
    ] = None,
    effort: Effort = "default",
    seed: Seed = 0,
    jobs: Jobs = None,
    time_limit: Annotated[float | None, Option(metavar="SECONDS", help="Keep the best plane found by then.")] = None,
) -> None:
    """Train a classifier that tampered rows cannot take over."""
    settings = Settings(effort, seed, jobs, time_limit)
    require_new(out)
    import numpy as np

    from flipbound.compare.holdout import balanced_accuracy
    from flipbound.data.encoding.encoder import encoded
    from flipbound.data.files import read_files
    from flipbound.saved.api import fit_model
    from flipbound.saved.file import VOTING_LEARNERS

    read = read_files(train, None, table, for_model=learner in VOTING_LEARNERS, for_testing=True)
    data = encoded(read.holding(read.X, read.targets.take(read.positions[:0])))  # test rows add no features
    for note in data.notes:
        tell(note)
    model = fit_model(data, learner, settings, robustness, partitions)
    model.save(out)
    show(str(model))
    if read.target_ids:
        predictions = model._predictions(read.targets, settings.threads)
        right, balanced = predictions.classes == read.desired, balanced_accuracy(read.desired, predictions.classes)
        show(f"\nAccuracy on the {len(right):,} test rows: {right.mean():.1%}. Balanced accuracy: {balanced:.1%}.")
        if predictions.certified is not None:
            median = int(np.median(right * predictions.certified))
            show(f"Median flips withstood, with none for a wrong prediction: {median:,}.")
            show(predictions.by_class(model.classes))
    show(f"\nWrote {out}.")
