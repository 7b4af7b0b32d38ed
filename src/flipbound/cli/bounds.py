"""``flipbound bounds``."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated

from typer import Option

from ..data.options import TableOptions
from ..runs.settings import Settings
from ..solvers.deadline import Deadline
from .groups import with_groups
from .options import Limit, Out, Targets, Train, run_settings, table_options
from .running import conclude, require_targets, seen_from
from .terminal import progress_bar, tell


@with_groups(table=table_options, settings=run_settings)
def bounds(
    train: Train,
    out: Out,
    table: TableOptions,
    settings: Settings,
    targets: Targets = None,
    desired: Annotated[
        str | None, Option(metavar="LABEL", help="Class for every target. Default: the opposite of its own label.")
    ] = None,
    limit: Limit = None,
) -> None:
    """Bound the flips for each target row, over all planes.

    How many training labels must be flipped before some plane fits every label and gives the target its
    desired class? Writes an interval for each target, with its evidence, to the folder RUN.
    """
    run_bounds(train, targets, replace(table, desired=desired, limit=limit), settings, out)


def run_bounds(train: Path, targets: Path | None, options: TableOptions, settings: Settings, out: Path) -> None:
    deadline = Deadline.after(settings.time_limit)
    from ..data.files import from_files

    dataset = from_files(train, targets, options)
    require_targets(dataset.target_ids, targets or train)
    from ..runs.bounds.run import BoundsRun
    from ..runs.bounds.schedule import solve

    for note in dataset.notes:
        tell(note)
    run = BoundsRun(dataset, settings.effort, settings.seed, seen_from(out, train))
    with progress_bar() as progress:
        results = solve(run, settings, deadline, out, progress)
    conclude(results, train, out)
