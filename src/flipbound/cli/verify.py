"""``flipbound verify``."""

import flipbound
from flipbound.cli.options import Folder
from flipbound.cli.terminal import show


def verify(run: Folder) -> None:
    """Recheck every number in results.csv, with no solver."""
    show(str(flipbound.verify(run)))
