"""``flipbound fit``."""

from pathlib import Path
from typing import Annotated

from typer import Option

from flipbound.cli.groups import with_groups
from flipbound.cli.options import Effort, Seed, Train, table_options
from flipbound.cli.terminal import show, tell
from flipbound.data.options import TableOptions
from flipbound.runs.settings import Settings
from flipbound.utils.output import require_new


@with_groups(table=table_options)
def fit(
    train: Train,
    out: Annotated[Path, Option(metavar="MODEL", help="New JSON file for the model and its encoding.")],
    table: TableOptions,
    learner: Annotated[str, Option(metavar="majority|zero-one", help="Which classifier.")] = "majority",
    effort: Effort = "default",
    seed: Seed = 0,
    time_limit: Annotated[float | None, Option(metavar="SECONDS", help="Keep the best plane found by then.")] = None,
) -> None:
    """Train a classifier that tampered rows cannot take over."""
    Settings(effort, seed, None, time_limit)
    require_new(out)
    from flipbound.data.encoding.encoder import encoded
    from flipbound.data.files import read_files
    from flipbound.resilient.model import Model

    read = read_files(train, None, table)
    data = encoded(read.holding(read.X, read.targets.take(read.positions[:0]))).signed()  # test rows add no features
    for note in data.notes:
        tell(note)
    model = Model.fit(data, learner, effort, seed, time_limit)
    model.save(out)
    show(str(model))
    if read.target_ids:
        right = (model.scores(read.targets)[0] > 0) != read.desired
        show(f"\nAccuracy on the {len(right):,} test rows: {right.mean():.1%}.")
    show(f"\nWrote {out}.")
