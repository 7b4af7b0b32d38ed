"""One fragile item in detail: its training rows by id, by value, or as pictures."""

import base64
from dataclasses import dataclass
from typing import Any

import numpy as np

from flipbound.report.columns import OwnColumns
from flipbound.report.content import PageContent, RowSet
from flipbound.report.plots import printable
from flipbound.report.rows import Shape, draw_row
from flipbound.report.style import picture, rendered

ROWS_LISTED, ROWS_DRAWN, ROWS_BESIDE, COLUMNS_GIVEN = 24, 7, 5, 30


@dataclass(frozen=True, eq=False)
class ItemDetail:
    item: RowSet
    rows: list[tuple[Any, Any, Any]]  # a training row's id, its label, and its new label or None
    unlisted: int  # rows beyond those
    beside: int  # how many of the rows have their values shown
    columns: list[tuple[str, list[str]]]  # if values were asked for: a name, any cell of the item, and those rows'
    columns_left_out: int
    drawing: str | None  # a PNG in base 64


def item_detail(
    content: PageContent, item: RowSet, position: int, own: OwnColumns, values: bool, shape: Shape | None
) -> ItemDetail:
    """Gather what is shown of a set. ``position`` is that of its target, if the page's items are rows."""
    data = content.data
    positions, ids = item._rows, item.flip_ids[:ROWS_LISTED]
    new_labels = item.new_labels if content.words.nouns.relabels else [None] * len(ids)
    rows = list(zip(ids, item.old_labels, new_labels, strict=False))
    target, first = [position] if content.words.items_are_rows else [], positions[:ROWS_BESIDE]
    columns, left_out = own.side_by_side(target, first, COLUMNS_GIVEN) if values else ([], 0)
    drawing = None
    if shape is not None:
        drawn = [*own.features(data.targets[target]), *own.features(data.X[positions[:ROWS_DRAWN]])]
        drawing = _drawing(
            drawn, [*[content.words.nouns.item] * len(target), *(printable(id, 12) for id in ids)], shape
        )
    return ItemDetail(item, rows, len(positions) - len(rows), len(first) if columns else 0, columns, left_out, drawing)


def _drawing(rows: list[np.ndarray], titles: list[str], shape: Shape) -> str:
    with picture(7.2, 1.25) as figure:
        axes = figure.subplots(1, 1 + ROWS_DRAWN)
        for axis, row, title in zip(axes, rows, titles, strict=False):
            draw_row(axis, row, shape)
            axis.set_title(title, fontsize=8)
        for axis in axes:
            axis.set_axis_off()
    return base64.b64encode(rendered(figure, "png")).decode()
