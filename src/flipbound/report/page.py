"""One self-contained HTML page for a run."""

from __future__ import annotations

import base64
from importlib.resources import files
from pathlib import Path
from typing import Any

import jinja2
import matplotlib
import numpy as np
from markupsafe import Markup

from flipbound.errors import InputError
from flipbound.report import plots
from flipbound.report.finding import finding
from flipbound.report.rows import Shape, draw_row, picture_shape
from flipbound.report.style import Picture, picture, rendered, save
from flipbound.runs.folder import REPORT
from flipbound.runs.manifest import manifest_of
from flipbound.utils.matrices import dense
from flipbound.utils.output import failing_to_write, require_writable, write_whole
from flipbound.utils.phrases import brief, fragility

MARK = b'<meta name="generator" content="flipbound">'
FRAGILE, ROWS, DRAWN, VALUES = 10, 24, 7, 24  # targets in detail; and of each: rows listed, rows drawn, values given
LISTED, FOLDED = 60, 20_000  # targets in an open table, and in a folded one


def report_path(path: Path) -> Path:
    """``path`` is a file, or a folder for report.html. Only an earlier report may be written over."""
    with failing_to_write(path):
        path = path / REPORT if path.is_dir() or not path.suffix else path
        if path.exists():
            with path.open("rb") as file:
                if MARK not in file.read(400):
                    raise InputError(f"{path} exists and is not a flipbound report. Give a new name.")
    require_writable(path)
    return path


def write_report(results: Any, path: Path, values: bool, images: Any) -> Path:
    path = report_path(path)
    shape = None if images is None else picture_shape(images, len(results.feature_names))
    write_whole(path, render(results, values, shape).encode(errors="backslashreplace"))
    return path


def plot_results(results: Any, path: Any) -> Picture:
    figure = plots.both_figure(results)
    if path is not None:
        save(figure, path)
    return figure


def render(results: Any, values: bool, shape: Shape | None) -> str:
    environment = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True)
    environment.filters |= {"text": plots.printable, "count": "{:,}".format, "share": _share}
    ranked = sorted(results, key=fragility)
    positions = {id(item): i for i, item in enumerate(results)}
    fragile = [
        _detail(results.dataset, positions[id(item)], item, values, shape) for item in ranked[:FRAGILE] if item.upper
    ]
    return environment.from_string(files(__package__).joinpath("page.html").read_text("utf-8")).render(
        results=results,
        data=results.dataset,
        finding=finding(results, values),
        manifest=manifest_of(results.run, results.run.archive()),
        verification=str(results.verification()).split("\n"),
        shares=[(k, *results.shares(k)) for k in results.budgets()],
        shares_plot=_inline(plots.shares_figure(results)),
        intervals_plot=_inline(plots.intervals_figure(results)),
        fragile=fragile,
        recurring=results.recurring(),
        listed=ranked[:FOLDED],
        folded=len(ranked) > LISTED,
        private=not values and shape is None,
        brief=brief,
    )


def _share(share: float) -> str:
    """Never rounded to none or all."""
    return "<0.1%" if 0 < share < 0.0005 else ">99.9%" if 0.9995 <= share < 1 else f"{share:.1%}"


def _inline(figure: Any) -> Markup:
    """Matplotlib escapes the text that it writes."""
    with matplotlib.rc_context({"svg.fonttype": "none"}):
        text = rendered(figure, "svg").decode()
    return Markup(text[text.index("<svg") :])


def _detail(data: Any, position: int, item: Any, values: bool, shape: Shape | None) -> dict[str, Any]:
    flips, target = item.flips[:ROWS], _shown(data, data.targets[[position]])[0]
    cells = [_values(data, row) if values else "" for row in _shown(data, data.X[flips])]
    rows = list(zip(item.flip_ids, item.old_labels, item.new_labels, cells, strict=False))
    drawing = None
    if shape is not None:
        with picture(7.2, 1.25) as figure:
            axes = figure.subplots(1, 1 + DRAWN)
            titles = ["target", *(plots.printable(row[0], 12) for row in rows)]
            for axis, row, title in zip(axes, [target, *_shown(data, data.X[flips[:DRAWN]])], titles, strict=False):
                draw_row(axis, row, shape)
                axis.set_title(title, fontsize=8)
            for axis in axes:
                axis.set_axis_off()
        drawing = base64.b64encode(rendered(figure, "png")).decode()
    return {"item": item, "rows": rows, "drawing": drawing, "cells": _values(data, target) if values else ""}


def _shown(data: Any, rows: Any) -> np.ndarray:
    """In the user's own units, as far as a model's scaling can be undone."""
    if not hasattr(data, "units"):
        return dense(rows)
    factor, offset = data.units.T
    values = dense(rows) * factor + offset
    return np.where(np.abs(values) < 1e-6 * np.abs(offset), 0, values)


def _values(data: Any, row: np.ndarray) -> str:
    """The features that are not zero, without the names of a pipeline's steps. A category's name says it all."""
    used, cells = np.flatnonzero(row), []
    for j in used[:VALUES].tolist():
        name = plots.printable(data.feature_names[j].rpartition("__")[2])
        is_flag = row[j] == 1 and np.isin(dense(data.X[:500, [j]]), (0, 1)).all()
        cells.append(name if is_flag else f"{name} {row[j]:.6g}" if abs(row[j]) < 1e6 else f"{name} {row[j]:.0f}")
    return "; ".join(cells) + (f"; and {len(used) - VALUES:,} more" if len(used) > VALUES else "") or "all zero"
