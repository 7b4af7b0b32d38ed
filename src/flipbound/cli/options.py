"""The arguments that several commands share. Each group of options reaches its command as one dataclass."""

import csv
import inspect
from collections.abc import Callable
from dataclasses import replace
from functools import wraps
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from flipbound.data.options import Embedding, TableOptions
from flipbound.runs.settings import Settings


def with_groups(**groups: Callable[..., Any]) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """Put each group's parameters in the place of the command's parameter of that name, which gets its result."""

    def decorate(command: Callable[..., Any]) -> Callable[..., Any]:
        members = {name: inspect.signature(group).parameters for name, group in groups.items()}

        @wraps(command)
        def gathered(**given: Any) -> Any:
            built = {name: groups[name](**{key: given.pop(key) for key in keys}) for name, keys in members.items()}
            return command(**given, **built)

        parameters = [
            member.replace(kind=member.KEYWORD_ONLY)
            for name, parameter in inspect.signature(command).parameters.items()
            for member in members.get(name, {name: parameter}).values()
        ]
        gathered.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        gathered.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
        return gathered

    return decorate


Names = list[str] | None
Train = Annotated[
    Path, Argument(metavar="TRAIN", help="Labelled rows: CSV, XLSX, Parquet, Stata, JSON lines and others.")
]
Targets = Annotated[
    Path | None, Argument(metavar="TARGETS", help="Target rows. Not needed with --split or a four-array npz.")
]
Test = Annotated[
    Path | None, Argument(metavar="TEST", help="Labelled rows to score on. Default: a quarter is held out.")
]
Folder = Annotated[Path, Argument(metavar="RUN", help="A run folder.")]
Out = Annotated[Path, Option(metavar="RUN", help="Folder for the results and evidence. The same command resumes it.")]
TargetId = Annotated[
    str,
    Option("--target", "--budget", metavar="ID", help="The target, the feature or the budget, as in results.csv."),
]
Limit = Annotated[int | None, Option(metavar="N", help="Take the first N targets.")]
Effort = Annotated[str, Option(metavar="quick|default|thorough", help="How hard to try.")]
Seed = Annotated[int, Option(metavar="N", help="The same seed gives the same answers.")]
Jobs = Annotated[int | None, Option(metavar="N", help="Cores to use. Default: all.")]
ModelFile = Annotated[Path | None, Option(metavar="FILE", help="Your own model or pipeline, saved with skops.")]
Trust = Annotated[Names, Option(metavar="TYPES", help="Further types to load from that file.")]


def names(values: Names) -> tuple[str, ...]:
    """Each value is one line of CSV, so a name that holds a comma goes in double quotes."""
    return tuple(name.strip() for row in csv.reader(values or (), skipinitialspace=True) for name in row)


def file_options(
    separator: Annotated[str | None, Option(metavar="CHAR", help="Field separator, if it is not found.")] = None,
    decimal: Annotated[str | None, Option(metavar="CHAR", help="Decimal mark, if it is ambiguous.")] = None,
    encoding: Annotated[str | None, Option(metavar="NAME", help="Text encoding, such as cp1250.")] = None,
    sheet: Annotated[str | None, Option(metavar="NAME", help="Sheet of an XLSX workbook.")] = None,
    header: Annotated[
        bool | None,
        Option(
            "--header/--no-header",
            help="Whether the first row names the columns, if unclear. Otherwise: x0, x1, ...",
        ),
    ] = None,
    date_order: Annotated[
        str | None, Option(metavar="dmy|mdy|ymd", help="Order of day, month and year, if it is ambiguous.")
    ] = None,
    exact: Annotated[Names, Option(metavar="COLS", help="Columns in which each spelling is another value.")] = None,
) -> TableOptions:
    return TableOptions(
        separator=separator,
        decimal=decimal,
        encoding=encoding,
        sheet=sheet,
        header=header,
        date_order=date_order,
        exact=names(exact),
    )


def embedding_options(
    encoder: Annotated[
        str | None, Option(metavar="NAME", help="Hugging Face model for --text, in place of TF-IDF.")
    ] = None,
    vectors: Annotated[str | None, Option(metavar="FILE", help="Word vectors to average for --text.")] = None,
    pooling: Annotated[str, Option(metavar="mean|cls|pooler", help="Of the encoder's output.")] = "mean",
    max_tokens: Annotated[int, Option(metavar="N", help="The encoder reads this much of a text.")] = 256,
) -> Embedding | None:
    return Embedding(encoder, vectors, pooling, max_tokens) if encoder or vectors else None


@with_groups(file=file_options, embedding=embedding_options)
def table_options(
    *,
    label: Annotated[str | None, Option(metavar="COL", help="The label column.")] = None,
    id: Annotated[str | None, Option(metavar="COL", help="Column of ids. Default: row positions, from 0.")] = None,
    ignore: Annotated[Names, Option(metavar="COLS", help="Columns that are not features, with commas between.")] = None,
    categorical: Annotated[Names, Option(metavar="COLS", help="Columns of categories, whatever they hold.")] = None,
    text: Annotated[Names, Option(metavar="COLS", help="Columns of free text.")] = None,
    split: Annotated[str | None, Option(metavar="COL", help="Column that marks rows 'train' or 'test'.")] = None,
    classes: Annotated[str | None, Option(metavar="A,B", help="Keep the rows of these two classes.")] = None,
    positive: Annotated[str | None, Option(metavar="A", help="Set this class against the rest.")] = None,
    embedding: Embedding | None,
    file: TableOptions,
) -> TableOptions:
    return replace(
        file,
        label=label,
        id=id,
        ignore=names(ignore),
        categorical=names(categorical),
        text=names(text),
        split=split,
        classes=None if classes is None else names([classes]),
        positive=positive,
        embedding=embedding,
    )


def run_settings(
    effort: Effort = "default",
    seed: Seed = 0,
    jobs: Jobs = None,
    time_limit: Annotated[
        float | None, Option(metavar="SECONDS", help="Stop then, with valid bounds for every target.")
    ] = None,
    scheduler: Annotated[
        str | None, Option(metavar="ADDRESS", help="Spread the targets over this Dask cluster.")
    ] = None,
) -> Settings:
    return Settings(effort, seed, jobs, time_limit, scheduler)
