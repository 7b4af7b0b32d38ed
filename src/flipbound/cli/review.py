"""``flipbound verify``, ``report`` and ``explain``: the commands that open a run and say what it shows."""

from pathlib import Path
from typing import Annotated, Any

from typer import Option

import flipbound
from flipbound.cli.options import Folder, TargetId
from flipbound.cli.terminal import show, show_table
from flipbound.errors import InputError


def verify(run: Folder) -> None:
    """Recheck every number in results.csv, with no solver."""
    show(str(flipbound.verify(run)))


def report(
    run: Folder,
    out: Annotated[Path | None, Option(metavar="FILE", help="Default: report.html in the run folder.")] = None,
    values: Annotated[bool, Option("--values", help="Show targets beside their rows, in your own columns.")] = False,
    images: Annotated[str | None, Option(metavar="HxW|pen", help="Draw the rows, as in 28x28.")] = None,
    by: Annotated[str | None, Option(metavar="COL", help="Compare this column's groups. Default: as in audit.")] = None,
    require: Annotated[
        float | None, Option(metavar="K|VALUE", min=0, help="Give the verdict on this. Default: as in the run.")
    ] = None,
    require_share: Annotated[
        float | None, Option(metavar="SHARE", help="Of the targets, that must meet --require. Default: as in audit.")
    ] = None,
) -> None:
    """Write one HTML page to hand over.

    The run is verified first, unless your flipbound has checked it before and it has not changed since.
    """
    from flipbound.loading import open_checked
    from flipbound.report.page import report_path
    from flipbound.runs.results import Results

    path = report_path(out) if out else run
    if isinstance(results := open_checked(run, recall=True), Results):
        k: Any = int(require) if require is not None and require.is_integer() else require  # any other is refused
        written = results.report(path, values=values, images=images, by=by, require=k, require_share=require_share)
    elif by is None and require_share is None:
        written = results.report(path, values=values, images=images, require=require)
    else:
        raise InputError(f"{run} is about a metric, which has no --by or --require-share here. Leave them out.")
    show(f"Wrote the report: {written}")


def explain(
    run: Folder,
    target: TargetId,
    rows: Annotated[bool, Option("--rows", help="Print only the rows to change, all of them, as CSV.")] = False,
) -> None:
    """Put one target's or budget's result in words, or list its rows to change."""
    from flipbound.loading import open_checked

    results = open_checked(run, recall=True)
    if not rows:
        show(results.explain(target))
        return
    item: Any = results.find(target)
    columns = {"id": item.flip_ids, "label": item.old_labels}
    if results._nouns.relabels:
        columns["flipped_label"] = item.new_labels
    if results._nouns.unit == "source":
        columns["source"] = item.flip_sources
    show_table(columns, zip(*columns.values(), strict=True))
