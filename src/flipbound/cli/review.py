"""``flipbound verify``, ``report`` and ``explain``: the commands that open a run and say what it shows."""

from pathlib import Path
from typing import Annotated

from typer import Option

import flipbound
from flipbound.cli.options import Folder, TargetId
from flipbound.cli.terminal import show, show_table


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
        int | None, Option(metavar="K", min=0, help="Give the verdict on needing K changes. Default: as in audit.")
    ] = None,
) -> None:
    """Write one HTML page to hand over.

    The run is verified first, unless your flipbound has checked it before and it has not changed since.
    """
    from flipbound.loading import open_checked
    from flipbound.report.page import report_path

    path = report_path(out) if out else run
    written = open_checked(run, recall=True).report(path, values=values, images=images, by=by, require=require)
    show(f"Wrote the report: {written}")


def explain(
    run: Folder,
    target: TargetId,
    rows: Annotated[bool, Option("--rows", help="Print only the rows to change, all of them, as CSV.")] = False,
) -> None:
    """Put one target's result in words, or list its rows to change."""
    from flipbound.loading import open_checked

    results = open_checked(run, recall=True)
    if not rows:
        show(results.explain(target))
        return
    item = results.find(target)
    columns = {"id": item.flip_ids, "label": item.old_labels}
    if results._nouns.relabels:
        columns["flipped_label"] = item.new_labels
    if results._nouns.unit == "source":
        columns["source"] = item.flip_sources
    show_table(columns, zip(*columns.values(), strict=True))
