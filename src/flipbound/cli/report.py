"""``flipbound report``."""

from pathlib import Path
from typing import Annotated

from typer import Option

import flipbound

from .options import Folder
from .terminal import show


def report(
    run: Folder,
    out: Annotated[Path | None, Option(metavar="FILE", help="Default: report.html in the run folder.")] = None,
    values: Annotated[bool, Option("--values", help="Show the rows' values, and not only their ids.")] = False,
    images: Annotated[str | None, Option(metavar="HxW|pen", help="Draw the rows, as in 28x28.")] = None,
) -> None:
    """Verify a run, and write one HTML page to hand over."""
    show(f"Wrote the report: {flipbound.load(run).report(out or run, values=values, images=images)}")
