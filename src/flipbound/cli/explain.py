"""``flipbound explain``."""

from typing import Annotated

from typer import Option

import flipbound
from flipbound.cli.options import Folder, TargetId
from flipbound.cli.terminal import show, show_table


def explain(
    run: Folder,
    target: TargetId,
    rows: Annotated[bool, Option("--rows", help="Print only the rows to relabel, all of them, as CSV.")] = False,
) -> None:
    """Put one target's result in words, or list its rows to relabel."""
    results = flipbound.load(run)
    if not rows:
        show(results.explain(target))
        return
    item = results.find(target)
    flips = zip(item.flip_ids, item.old_labels, item.new_labels, strict=True)
    show_table(("id", "label", "flipped_label"), flips)
