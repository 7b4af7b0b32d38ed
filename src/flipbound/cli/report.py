"""``flipbound report``."""

from pathlib import Path
from typing import Annotated

from typer import Option

import flipbound
from flipbound.cli.options import Folder
from flipbound.cli.terminal import show


def report(
    run: Folder,
    out: Annotated[Path | None, Option(metavar="FILE", help="Default: report.html in the run folder.")] = None,
    values: Annotated[bool, Option("--values", help="Show the rows' values, and not only their ids.")] = False,
    images: Annotated[str | None, Option(metavar="HxW|pen", help="Draw the rows, as in 28x28.")] = None,
) -> None:
    """Verify a run, and write one HTML page to hand over."""
    from flipbound.report.page import report_path

    path = report_path(out) if out else run
    show(f"Wrote the report: {flipbound.load(run).report(path, values=values, images=images)}")
