"""``flipbound bounds``."""

import csv
import os
import shlex
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from ..data.errors import InputError
from ..data.options import TableOptions
from ..runs.settings import Settings
from ..solvers.deadline import Deadline
from .terminal import progress_bar, show, tell

INTERRUPTED = 130  # the shell's convention for Ctrl-C

Columns = list[str] | None


def bounds(
    train: Annotated[
        Path, Argument(metavar="TRAIN", help="Labelled rows: CSV or TSV (also .gz), XLSX, Parquet or npz.")
    ],
    out: Annotated[
        Path, Option(metavar="RUN", help="Folder for the results and evidence. The same command resumes it.")
    ],
    targets: Annotated[
        Path | None,
        Argument(metavar="TARGETS", help="Target rows. Not needed with --split or a four-array npz."),
    ] = None,
    label: Annotated[str | None, Option(metavar="COL", help="The label column.")] = None,
    desired: Annotated[
        str | None,
        Option(metavar="LABEL", help="Class for every target. Default: the opposite of its own label."),
    ] = None,
    id: Annotated[str | None, Option(metavar="COL", help="Column of ids. Default: row positions, from 0.")] = None,
    ignore: Annotated[
        Columns, Option(metavar="COLS", help="Columns that are not features, with commas between.")
    ] = None,
    categorical: Annotated[
        Columns, Option(metavar="COLS", help="Columns to one-hot encode, whatever they hold.")
    ] = None,
    text: Annotated[Columns, Option(metavar="COLS", help="Columns of free text, to encode as TF-IDF.")] = None,
    split: Annotated[str | None, Option(metavar="COL", help="Column that marks rows 'train' or 'test'.")] = None,
    classes: Annotated[str | None, Option(metavar="A,B", help="Keep the rows of these two classes.")] = None,
    positive: Annotated[str | None, Option(metavar="A", help="Set this class against the rest.")] = None,
    limit: Annotated[int | None, Option(metavar="N", help="Take the first N targets.")] = None,
    effort: Annotated[str, Option(metavar="quick|default|thorough", help="How hard to try.")] = "default",
    seed: Annotated[int, Option(metavar="N", help="The same seed gives the same answers.")] = 0,
    jobs: Annotated[int | None, Option(metavar="N", help="Cores to use. Default: all.")] = None,
    time_limit: Annotated[
        float | None, Option(metavar="SECONDS", help="Stop then, with valid bounds for every target.")
    ] = None,
    separator: Annotated[str | None, Option(metavar="CHAR", help="Field separator, if it is not found.")] = None,
    decimal: Annotated[str | None, Option(metavar="CHAR", help="Decimal mark, if it is ambiguous.")] = None,
    encoding: Annotated[str | None, Option(metavar="NAME", help="Text encoding, such as cp1250.")] = None,
    sheet: Annotated[str | None, Option(metavar="NAME", help="Sheet of an XLSX workbook.")] = None,
) -> None:
    """Bound the flips for each target row.

    How many training labels must be flipped before some plane fits every label and gives the target its
    desired class? Writes an interval for each target, with its evidence, to the folder RUN.
    """
    settings = Settings(effort, seed, jobs, time_limit)
    options = TableOptions(
        label=label,
        id=id,
        ignore=_names(ignore),
        categorical=_names(categorical),
        text=_names(text),
        split=split,
        classes=None if classes is None else _names([classes]),
        positive=positive,
        desired=desired,
        limit=limit,
        decimal=decimal,
        separator=separator,
        encoding=encoding,
        sheet=sheet,
    )
    run_bounds(train, targets, options, settings, out)


def _names(values: list[str] | None) -> tuple[str, ...]:
    """Each value is one line of CSV, so a name that holds a comma goes in double quotes."""
    return tuple(name.strip() for row in csv.reader(values or (), skipinitialspace=True) for name in row)


def run_bounds(train: Path, targets: Path | None, options: TableOptions, settings: Settings, out: Path) -> None:
    deadline = Deadline.after(settings.time_limit)
    from ..data.files import from_files

    dataset = from_files(train, targets, options)
    if not dataset.target_ids:
        raise InputError(
            f"{(targets or train).name} gives no target rows. Name a file of targets after the training file, "
            "or mark some rows 'test' in a column and pass --split."
        )
    from ..runs.run import Run
    from ..runs.schedule import solve

    for note in dataset.notes:
        tell(note)
    run = Run(dataset, settings.effort, settings.seed, _seen_from(out, train))
    with progress_bar() as progress:
        results = solve(run, settings, deadline, out, progress)

    folder, example = shlex.quote(str(out)), min(results, key=lambda item: (item.upper == 0, item.upper))
    target = f"--target {shlex.quote(str(example.id))}"
    show(
        f"{results}\n\nEvery target is in {out / 'results.csv'}. Next:\n"
        f"  flipbound verify {folder}\n"
        f"  flipbound explain {folder} {target}\n"
        f"  flipbound poison {folder} {target} --out {shlex.quote('poisoned-' + train.name)}"
    )
    if any(item.status == "cut short" for item in results):
        tell("The same command resumes this run.")
    if results.interrupted:
        raise typer.Exit(INTERRUPTED)


def _seen_from(folder: Path, file: Path) -> str:
    """A relative path, so that a run folder that is passed on shows as little as possible of this machine."""
    folder, file = folder.resolve(), file.resolve()
    return Path(os.path.relpath(file, folder) if folder.drive == file.drive else file).as_posix()
