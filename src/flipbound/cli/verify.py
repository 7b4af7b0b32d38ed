"""``flipbound verify``."""

from pathlib import Path
from typing import Annotated

from typer import Argument

import flipbound

from .terminal import show


def verify(run: Annotated[Path, Argument(metavar="RUN", help="A run folder.")]) -> None:
    """Recheck every number in results.csv, with no solver."""
    show(str(flipbound.verify(run)))
