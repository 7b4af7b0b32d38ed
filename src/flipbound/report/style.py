"""Figures without pyplot's global state, in which users' text is never read as mathematics."""

import io
import os
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import matplotlib
from matplotlib.figure import Figure

from flipbound.errors import InputError
from flipbound.utils.output import write_whole

# Okabe and Ito's palette, which stays distinct under colour blindness.
BLUE, RED, GREEN, ORANGE, PINK, SKY, GREY = "#0072b2", "#d55e00", "#009e73", "#e69f00", "#cc79a7", "#56b4e9", "#6b7280"
PALETTE = (BLUE, SKY, RED, ORANGE, GREEN, PINK, "#000000", GREY)
MARKERS = "osD^vPX*"
STYLE: dict[Any, Any] = {
    "text.parse_math": False,
    "text.usetex": False,
    "axes.formatter.use_mathtext": False,
    "font.size": 9,
    "axes.titlesize": 10,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
    "svg.hashsalt": "flipbound",
}


class Picture(Figure):
    """A figure that a notebook can show whether or not pyplot is in use."""

    def _repr_png_(self) -> bytes:
        return rendered(self, "png")


@contextmanager
def picture(width: float, height: float) -> Iterator[Picture]:
    with matplotlib.rc_context(STYLE):
        yield Picture((width, height), layout="constrained")


def plain_log(axis: Any) -> None:
    """Put ticks such as 1, 10 and 100 on a logarithmic axis; the usual ones are typeset as mathematics."""
    from matplotlib import ticker

    axis.set_major_formatter(ticker.FuncFormatter(lambda value, _: f"{value:,g}"))
    axis.set_minor_formatter(ticker.NullFormatter())


def rendered(figure: Figure, format: str) -> bytes:
    out = io.BytesIO()
    with matplotlib.rc_context(STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure.savefig(
            out,
            format=format,
            dpi=130,
            metadata=dict.fromkeys(("Creator", "Date", "Format", "Type")) if format == "svg" else None,
        )
    return out.getvalue()


def save(figure: Figure, path: str | os.PathLike[str]) -> None:
    if (format := Path(path).suffix.lower()[1:]) not in ("png", "svg", "pdf"):
        raise InputError(f"{path} has no picture's ending. Give it .png, .svg or .pdf.")
    write_whole(Path(path), rendered(figure, format))
