"""Rows drawn as pictures: pixels, or a pen's path."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from flipbound.errors import InputError, quoted

Shape = tuple[int, int] | str


def picture_shape(given: Any, columns: int) -> Shape:
    """Read a shape from "pen", "28x28" or (28, 28). A pen's path is x, y, x, y, and so on."""
    if isinstance(given, str) and given == "pen":
        if columns % 2:
            raise InputError(f"A pen's path has an x and a y for each point, but there are {columns} features.")
        return given
    try:
        height, width = map(int, given.lower().split("x") if isinstance(given, str) else given)
    except (TypeError, ValueError):
        raise InputError(f"The images' shape is {quoted(given)}. Give height and width, as in 28x28, or pen.") from None
    if height < 1 or height * width != columns:
        raise InputError(f"Images of {height} x {width} do not match the {columns:,} features. Give their shape.")
    return height, width


def draw_row(axis: Axes, row: np.ndarray, shape: Shape, colour: str = "black") -> None:
    if isinstance(shape, str):
        axis.plot(row[::2], row[1::2], color=colour, marker=".", linewidth=2)
        axis.plot(row[0], row[1], "o", color=colour, markerfacecolor="white")  # where the pen starts
        axis.set_aspect("equal")
    else:
        axis.imshow(row.reshape(shape), cmap="gray_r", interpolation="none")
    axis.set_axis_off()
