"""One fragile item in detail: its training rows by id, by value, or as pictures."""

import base64
from dataclasses import dataclass
from typing import Any

import numpy as np

from flipbound.report.content import EncodedRows, Item, ReportContent
from flipbound.report.plots import printable
from flipbound.report.rows import Shape, draw_row
from flipbound.report.style import picture, rendered
from flipbound.utils.matrices import Matrix, dense

ROWS_LISTED, ROWS_DRAWN, VALUES_GIVEN = 24, 7, 24
FLAG_SAMPLE = 500  # rows that decide whether a column is 0/1


@dataclass(frozen=True, eq=False)
class ItemDetail:
    item: Item
    rows: list[tuple[Any, Any, Any, str]]  # a training row's id, its old and new labels, and its values
    cells: str  # the item's own values; empty unless values were asked for
    drawing: str | None  # a PNG in base 64


def item_detail(content: ReportContent, position: int, values: bool, shape: Shape | None) -> ItemDetail:
    item, data, units = content.items[position], content.data, content.words.units
    target = _in_user_units(data.targets[[position]], units)[0]
    listed = _in_user_units(data.X[item.flips[:ROWS_LISTED]], units)
    cells = [_values(data, row) if values else "" for row in listed]
    rows = list(zip(item.flip_ids, item.old_labels, item.new_labels, cells, strict=False))
    titles = [content.words.nouns.item, *(printable(id, 12) for id, *_ in rows)]
    drawing = None if shape is None else _drawing([target, *listed[:ROWS_DRAWN]], titles, shape)
    return ItemDetail(item, rows, _values(data, target) if values else "", drawing)


def _drawing(rows: list[np.ndarray], titles: list[str], shape: Shape) -> str:
    with picture(7.2, 1.25) as figure:
        axes = figure.subplots(1, 1 + ROWS_DRAWN)
        for axis, row, title in zip(axes, rows, titles, strict=False):
            draw_row(axis, row, shape)
            axis.set_title(title, fontsize=8)
        for axis in axes:
            axis.set_axis_off()
    return base64.b64encode(rendered(figure, "png")).decode()


def _in_user_units(rows: Matrix, units: np.ndarray | None) -> np.ndarray:
    """With a model's scaling undone. A zero comes back as a rounding error, and is made zero again."""
    if units is None:
        return dense(rows)
    factor, offset = units.T
    values = dense(rows) * factor + offset
    return np.where(np.abs(values) < 1e-6 * np.abs(offset), 0, values)


def _values(data: EncodedRows, row: np.ndarray) -> str:
    """The features that are not zero."""
    used = np.flatnonzero(row).tolist()
    cells = [_value(data, j, row[j]) for j in used[:VALUES_GIVEN]]
    if len(used) > VALUES_GIVEN:
        cells.append(f"and {len(used) - VALUES_GIVEN:,} more")
    return "; ".join(cells) or "all zero"


def _value(data: EncodedRows, column: int, value: float) -> str:
    """The name loses the prefix of a pipeline's steps. For a category, the name says it all."""
    name = printable(data.feature_names[column].rpartition("__")[2])
    if value == 1 and np.isin(dense(data.X[:FLAG_SAMPLE, [column]]), (0, 1)).all():
        return name
    return f"{name} {value:.6g}" if abs(value) < 1e6 else f"{name} {value:.0f}"
