"""``flipbound explain``."""

from typing import Annotated

from typer import Option

import flipbound
from flipbound.cli.options import Folder, TargetId
from flipbound.cli.terminal import show, show_table


def explain(
    run: Folder,
    target: TargetId,
    rows: Annotated[bool, Option("--rows", help="Print only the rows to change, all of them, as CSV.")] = False,
) -> None:
    """Put one target's result in words, or list its rows to change."""
    results = flipbound.load(run)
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
