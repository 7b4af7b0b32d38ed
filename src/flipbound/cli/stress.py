"""``flipbound stress``."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Option

from flipbound.cli.options import (
    Effort,
    Jobs,
    ModelFile,
    Names,
    Seed,
    Test,
    Train,
    Trust,
    names,
    table_options,
    with_groups,
)
from flipbound.cli.running import INTERRUPTED
from flipbound.cli.terminal import show, tell
from flipbound.data.options import TableOptions
from flipbound.errors import InputError, listing
from flipbound.runs.settings import Settings
from flipbound.utils.output import require_new, unused, write_new
from flipbound.utils.progress import progress_bar
from flipbound.utils.spreadsheet import csv_bytes, csv_text


@with_groups(table=table_options)
def stress(
    train: Train,
    table: TableOptions,
    test: Test = None,
    out: Annotated[
        Path | None, Option(metavar="FOLDER", help="For stress.csv and stress.png. Default: a new flipbound-stress.")
    ] = None,
    learners: Annotated[
        Names,
        Option(
            metavar="NAMES",
            help="Out of majority, zero-one, logistic, svm, sanitize+logistic, clip+logistic, certified, "
            "neighbours, partitions. Default: all but the last two.",
        ),
    ] = None,
    attacks: Annotated[
        Names, Option(metavar="NAMES", help="Out of point, mean, overlap, beyond, flips, optimised.")
    ] = None,
    budgets: Annotated[Names, Option(metavar="SHARES", help="Of each class. Default: 0.05,0.15,0.3,0.45.")] = None,
    trials: Annotated[int, Option(metavar="N", help="Draws of each attack; the worst counts.")] = 1,
    model_file: ModelFile = None,
    trust: Trust = None,
    effort: Effort = "default",
    seed: Seed = 0,
    jobs: Jobs = None,
) -> None:
    """Attack the training rows, and compare how learners hold up."""
    from flipbound.cli.presets import load_model, rows_for
    from flipbound.compare.stress.entry import StressOptions, run_stress
    from flipbound.compare.stress.results import StressOutcome
    from flipbound.data.encoding.encoder import encoded
    from flipbound.data.files import read_files

    settings, default = Settings(effort, seed, jobs), StressOptions()
    try:
        shares = [float(share) for share in names(budgets)]
    except ValueError:
        raise InputError(f"--budgets is {listing(names(budgets))}. Give shares of a class, as in 0.05,0.2.") from None
    options = StressOptions(
        names(learners) or None, names(attacks) or default.attacks, shares or default.budgets, trials
    )
    out = out or unused(Path("flipbound-stress"))
    for name in ("stress.csv", "stress.png"):
        require_new(out / name)
    parts = read_files(train, test, table, for_model=True, for_testing=True)
    data = encoded(parts)
    model = load_model(model_file, names(trust)) if model_file else None
    own = {} if model is None else {"yours": (model, rows_for(model, parts))}
    for note in data.notes:
        tell(note)
    with progress_bar() as progress:
        result = run_stress(data, own, options, settings, progress)
    if result.outcomes:
        show(str(result))
        rows = ([None if value != value else value for value in outcome] for outcome in result.outcomes)
        write_new(out / "stress.csv", csv_bytes(csv_text(StressOutcome._fields, rows)))
        result.plot(out / "stress.png")
        show(f"\nWrote {out / 'stress.csv'} and {out / 'stress.png'}.")
    if result.interrupted:
        raise typer.Exit(INTERRUPTED)
