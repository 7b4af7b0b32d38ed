"""One self-contained HTML page for a run."""

import datetime as dt
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import jinja2
import matplotlib
from markupsafe import Markup

from flipbound.errors import InputError
from flipbound.report import REPORT, plots
from flipbound.report.columns import OwnColumns
from flipbound.report.content import MetricContent, PageContent, ReportContent, RowSet, fragility, interval
from flipbound.report.details import ItemDetail, item_detail
from flipbound.report.rows import Shape, picture_shape
from flipbound.report.style import Picture, rendered
from flipbound.utils.output import failing_to_write, require_writable, write_whole
from flipbound.utils.phrases import percent

MARK = b'<meta name="generator" content="flipbound">'
FRAGILE = 10  # items that are shown in detail
LISTED, FOLDED = 60, 20_000  # items in an open table, and in a folded one


def report_path(path: Path) -> Path:
    """Resolve a file, or a folder for report.html. Only an earlier report may be written over."""
    with failing_to_write(path):
        path = path / REPORT if path.is_dir() or not path.suffix else path
        if path.exists():
            with path.open("rb") as file:
                if MARK not in file.read(400):
                    raise InputError(f"{path} exists and is not a flipbound report. Give a new name.")
    require_writable(path)
    return path


def write_report(content: PageContent, own: OwnColumns, path: Path, values: bool, images: Shape | None) -> Path:
    path = report_path(path)
    shape = None if images is None else picture_shape(images, len(content.data.feature_names))
    write_whole(path, render(content, own, values, shape).encode(errors="backslashreplace"))
    return path


def render(content: PageContent, own: OwnColumns, values: bool, shape: Shape | None) -> str:
    environment = jinja2.Environment(
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        loader=jinja2.PackageLoader(__package__, "."),
    )
    environment.filters |= {"text": plots.printable, "count": "{:,}".format, "share": percent, "head": _head}
    name, parts = _own_parts(content, partial(item_detail, content, own=own, values=values, shape=shape))
    return environment.get_template(name).render(
        content=content,
        words=content.words,
        nouns=content.words.nouns,
        provenance=content.provenance,
        manifest=content.provenance.manifest,
        today=dt.date.today().isoformat(),
        private=not values and shape is None,
        values=values,
        as_given=own.given is not None,
        **parts,
    )


def _own_parts(content: PageContent, detail: Callable[[RowSet, int], ItemDetail]) -> tuple[str, dict[str, Any]]:
    """Name the template for this kind of content, and make what only that one shows."""
    nouns = content.words.nouns
    if isinstance(content, MetricContent):
        sets = [(heading, detail(rows, 0)) for heading, rows in content.sets]
        return "metric.html", {"plot": _inline(plots.metric_figure(content.curves, nouns)), "sets": sets}
    assert isinstance(content, ReportContent)
    items, contested, curve = content.items, content.contested, content.words.accuracy
    return "intervals.html", {
        "total": len(items),
        "shares_plot": contested and _inline(plots.shares_figure(contested, nouns)),
        "intervals_plot": contested and _inline(plots.intervals_figure(contested, nouns)),
        "accuracy_plot": curve and _inline(plots.accuracy_figure(curve, nouns)),
        "fragile": [detail(items[i], i) for i in [i for i in content.featured if items[i].upper][:FRAGILE]],
        "listed": sorted(items, key=fragility)[:FOLDED],
        "folded": len(items) > LISTED,
        "interval": interval,
    }


def _head(words: str) -> str:
    return words[:1].upper() + words[1:]


def _inline(figure: Picture) -> Markup:
    """Return the figure as markup, which is safe because Matplotlib escapes the text that it writes."""
    with matplotlib.rc_context({"svg.fonttype": "none"}):
        text = rendered(figure, "svg").decode()
    return Markup(text[text.index("<svg") :])
