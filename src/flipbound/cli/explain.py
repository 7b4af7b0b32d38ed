"""``flipbound explain``."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import flipbound

from .terminal import show, show_table


def explain(
    run: Annotated[Path, Argument(metavar="RUN", help="A run folder.")],
    target: Annotated[str, Option(metavar="ID", help="The target's id, as in results.csv.")],
    rows: Annotated[bool, Option("--rows", help="Print only the rows to relabel, all of them, as CSV.")] = False,
) -> None:
    """Put one target's result in words, or list its rows to relabel."""
    results = flipbound.load(run)
    if not rows:
        show(results.explain(target))
        return
    data = results.dataset
    flips = [(data.row_ids[i], *data.classes[:: -int(data.y[i])]) for i in results.find(target).flips]
    show_table(("id", "label", "flipped_label"), flips)
