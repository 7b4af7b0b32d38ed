"""``flipbound verify``."""

import flipbound

from .options import Folder
from .terminal import show


def verify(run: Folder) -> None:
    """Recheck every number in results.csv, with no solver."""
    show(str(flipbound.verify(run)))
