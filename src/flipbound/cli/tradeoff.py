"""``flipbound tradeoff``."""

from pathlib import Path
from typing import Annotated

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
from flipbound.cli.terminal import show, tell
from flipbound.data.options import TableOptions
from flipbound.errors import InputError
from flipbound.runs.settings import Settings
from flipbound.utils.output import require_new, unused, write_new
from flipbound.utils.progress import progress_bar
from flipbound.utils.spreadsheet import csv_bytes, csv_text


@with_groups(table=table_options)
def tradeoff(
    train: Train,
    table: TableOptions,
    test: Test = None,
    out: Annotated[
        Path | None,
        Option(metavar="FOLDER", help="For tradeoff.csv and tradeoff.png. Default: a new flipbound-tradeoff."),
    ] = None,
    model: Annotated[
        str | None, Option(metavar="NAME", help="logistic, ridge, svm, sgd or certified. Default: logistic.")
    ] = None,
    param: Annotated[Names, Option(metavar="NAME=VALUE", help="A parameter of --model, such as C=1.")] = None,
    model_file: ModelFile = None,
    trust: Trust = None,
    limit: Annotated[int, Option(metavar="N", help="Test rows on which your model is audited.")] = 40,
    effort: Effort = "quick",
    seed: Seed = 0,
    jobs: Jobs = None,
) -> None:
    """Compare your model with certified ones: accuracy against proven flips, and a recommendation."""
    settings, out = Settings(effort, seed, jobs), out or unused(Path("flipbound-tradeoff"))
    if model_file and (model or param):
        raise InputError("Pass either --model, with any --param, or --model-file FILE.")
    csv, png = out / "tradeoff.csv", out / "tradeoff.png"
    for path in (csv, png):
        require_new(path)
    from flipbound.cli.presets import Preset, load_model, rows_for
    from flipbound.compare.tradeoff.entry import run_tradeoff
    from flipbound.data.encoding.encoder import encoded
    from flipbound.data.files import read_files

    estimator = load_model(model_file, names(trust)) if model_file else Preset.parsed(model or "logistic", param or ())
    parts = read_files(train, test, table, for_model=True, for_testing=True)
    data = encoded(parts)
    own = (estimator, rows_for(estimator, parts)) if model_file else estimator.for_table(parts, True, data)
    for note in data.notes:
        tell(note)
    with progress_bar() as progress:
        result = run_tradeoff(data, own, limit, settings, progress)
    show(str(result))
    frame = result.to_frame()
    write_new(csv, csv_bytes(csv_text(frame.columns, frame.itertuples(index=False))))
    result.plot(png)
    show(f"\nWrote {csv} and {png}.")
