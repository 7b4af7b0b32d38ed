"""RobustRange's figures, from the measurements on each set."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from flipbound.data.dataset import Dataset
from flipbound.errors import counted
from flipbound.published.experiments.summary import OUR_ATTACKERS, sizes
from flipbound.published.transfer.results import AMOUNTS
from flipbound.report.rows import draw_row, picture_shape
from flipbound.report.style import BLUE, GREEN, MARKERS, ORANGE, PINK, RED, Picture, picture, plain_log
from flipbound.utils.matrices import dense

EXAMPLES = 4


def bars(table: pd.DataFrame, columns: Sequence[str], label: str) -> Picture:
    with picture(max(5, 0.62 * len(table)), 4) as figure:
        axis, places = figure.subplots(), np.arange(len(table))
        for i, (column, colour) in enumerate(zip(columns, (BLUE, ORANGE, RED, GREEN, PINK), strict=False)):
            axis.bar(
                places + 0.8 * ((i + 0.5) / len(columns) - 0.5),
                table[column],
                0.8 / len(columns),
                color=colour,
                label=column,
            )
        values = table[list(columns)].to_numpy(float)
        axis.set_yscale("symlog", linthresh=10 ** np.floor(np.log10(values[values > 0].min(initial=1))))
        axis.set(ylabel=label, ylim=(0, 1.5 * values[values > 0].max(initial=1)))
        axis.set_xticks(places, table["Set"], rotation=35, ha="right")
        plain_log(axis.yaxis)
        figure.legend(loc="outside upper center", ncols=5 if len(table) > 10 else 2)
    return figure


def histograms(name: str, measured: dict[str, Any]) -> Picture:
    """RQ1 and RQ4."""
    panels = {
        "flipbound, upper": measured["flipbound"]["upper"],
        "Algorithm 1, upper": [size for size in sizes(measured["uppers"]["hinge"]) if size is not None],
        "flipbound, lower": measured["flipbound"]["lower"],
        "Algorithm 1, proved lower": [lower["proved"] for lower in measured["lowers"]],
    }
    with picture(7, 4.6) as figure:
        axes = figure.subplots(2, 2, sharex="row").ravel()
        for i, (axis, (title, values)) in enumerate(zip(axes, panels.items(), strict=True)):
            both = np.concatenate(list(panels.values())[i // 2 * 2 :][:2])
            step = 1 + np.ptp(both) // 30
            axis.hist(values, np.arange(both.min() - 0.5, both.max() + step, step), color=ORANGE if i % 2 else BLUE)
            axis.set(title=f"{title} ({counted(len(values), 'target')})", xlabel="flips", ylabel="targets")
            for side in (axis.xaxis, axis.yaxis):
                side.set_major_locator(MaxNLocator(5, integer=True, min_n_ticks=1))
        figure.suptitle(name)
    return figure


def _draw(axis: Axes, table: pd.DataFrame) -> None:
    """Accuracy against the success rate: a line for each victim, and a marker for each amount."""
    for (victim, rows), colour in zip(table.groupby("victim", sort=False), (BLUE, RED, GREEN), strict=False):
        axis.plot(rows.rho, rows.accuracy, color=colour, linewidth=1, label=f"victim: {victim}")
        for marker, (_, row) in zip(MARKERS, rows.iterrows(), strict=False):
            axis.plot(row.rho, row.accuracy, marker, color=colour, markersize=5, alpha=0.8)
    for marker, amount in zip(MARKERS, AMOUNTS.values(), strict=False):
        axis.plot([], [], marker, color="black", markersize=5, label=f"{amount} flips")
    axis.set(xlabel="success rate", xlim=(-0.05, 1.05))


def accuracy_against_success(name: str, table: pd.DataFrame) -> Picture:
    """RQ2."""
    attackers = table.groupby("attacker", sort=False)
    with picture(2.3 * len(attackers) + 1.8, 3.2) as figure:
        axes = figure.subplots(1, len(attackers), sharey=True, squeeze=False)[0]
        for axis, (attacker, rows) in zip(axes, attackers, strict=True):
            _draw(axis, rows)
            axis.set_title(OUR_ATTACKERS.get(attacker, f"Algorithm 1, {attacker}"))
        axes[0].set_ylabel("test accuracy")
        figure.legend(*axes[0].get_legend_handles_labels(), loc="outside right center")
        fewest, most = table.targets.min(), counted(table.targets.max(), "target")
        figure.suptitle(f"{name}, {most}" if table.targets.nunique() == 1 else f"{name}, {fewest} to {most}")
    return figure


def tipped_digits(data: Dataset, flips: Sequence[list[int] | None], shape: str) -> Picture | None:
    """Figures 1 and 6 to 8: targets beside the one or two rows that tip them, one example of each kind first."""
    kinds = {
        i: (len(rows), *sorted(data.y[rows] == data.desired[i]))
        for i, rows in enumerate(flips)
        if rows and len(rows) <= 2
    }
    firsts = [next(i for i in kinds if kinds[i] == kind) for kind in sorted(set(kinds.values()))]
    chosen, form = list(dict.fromkeys([*firsts, *kinds]))[:EXAMPLES], picture_shape(shape, data.X.shape[1])
    if not chosen:
        return None
    with picture(5.4, 1.8 * len(chosen)) as figure:
        for i, axes in zip(chosen, figure.subplots(len(chosen), 3, squeeze=False), strict=True):
            own, wanted = data.classes[:: int(data.desired[i])]
            draw_row(axes[0], dense(data.targets[[i]])[0], form, BLUE)
            axes[0].set_title(f"target: a {own},\nto be called {wanted}")
            axes[2].set_axis_off()
            for axis, row in zip(axes[1:], flips[i] or (), strict=False):
                draw_row(axis, dense(data.X[[row]])[0], form, RED)
                axis.set_title(
                    "training row {}:\nrelabel {} as {}".format(data.row_ids[row], *data.classes[:: -int(data.y[row])])
                )
    return figure
