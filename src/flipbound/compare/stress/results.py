"""The results of `stress`, as a table and a plot."""

from __future__ import annotations

import math
import os
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd
from matplotlib.lines import Line2D
from matplotlib.ticker import PercentFormatter

from flipbound.compare.stress.attacks import ONE_ROW
from flipbound.report.style import MARKERS, PALETTE, Picture, picture, save
from flipbound.utils.phrases import aligned

SINGLE = ("none", *ONE_ROW)
MEASURES = {
    "V": "V: the worst class's error rate on the clean training rows (lower is better)",
    "accuracy": "Accuracy on held-out rows",
}


class StressOutcome(NamedTuple):
    """One learner under one attack, in its worst trial. The scores are NaN if it could not be trained."""

    learner: str
    attack: str
    budget: float
    tampered_pos: int  # with many classes, of all but the first
    tampered_neg: int
    V: float
    guarantee: float  # the most that V can be, by the fitted model's own guarantee; NaN if it has none
    accuracy: float
    balanced_accuracy: float


@dataclass(frozen=True, eq=False, repr=False)
class Stress:
    """What `stress` found. Printing it gives the tables of V and of held-out accuracy.

    Attributes
    ----------
    outcomes : list of named tuples
        The rows of `to_frame`.
    interrupted : bool
        Whether Ctrl-C ended the work, so that some outcomes are missing.

    Examples
    --------
    >>> import flipbound
    >>> X, y = [[i] for i in range(40)], 20 * ["no"] + 20 * ["yes"]
    >>> result = flipbound.stress(X, y, learners=["logistic"], attacks=["flips"], budgets=[0.2])
    >>> [(outcome.attack, outcome.tampered_pos) for outcome in result.outcomes]
    [('none', 0), ('flips', 3)]
    """

    outcomes: list[StressOutcome]
    interrupted: bool = False

    def to_frame(self) -> pd.DataFrame:
        """Give the outcomes as a table.

        Returns
        -------
        pandas.DataFrame
            A row for each learner, attack and budget. The scores are NaN where a learner could not be trained.
        """
        return pd.DataFrame(self.outcomes, columns=list(StressOutcome._fields))

    def _repr_html_(self) -> str:
        return self.to_frame().to_html(float_format="%.3f", na_rep="", index=False)

    def __repr__(self) -> str:
        learners = list(dict.fromkeys(outcome.learner for outcome in self.outcomes))
        cases = dict.fromkeys((outcome.attack, outcome.budget) for outcome in self.outcomes)
        found = {outcome[:3]: outcome for outcome in self.outcomes}

        def cell(key: tuple[str, str, float], measure: str) -> str:
            if key not in found:
                return ""
            return "failed" if math.isnan(value := getattr(found[key], measure)) else f"{value:.3f}"

        lines = ["Question: how does each learner hold up when training rows are tampered with?"]
        for measure, title in MEASURES.items():
            rows = [
                (attack, _size(attack, budget), *(cell((learner, attack, budget), measure) for learner in learners))
                for attack, budget in cases
            ]
            lines += ["", title, *aligned([("attack", "tampered", *learners), *rows])]
        return "\n".join([*lines, "", "A share is of each class. These attacks are examples: others may do worse."])

    def plot(self, path: str | os.PathLike[str] | None = None) -> Picture:
        """Draw V and accuracy under each attack.

        Parameters
        ----------
        path : path-like, optional
            A .png, .svg or .pdf file to save the figure in.

        Returns
        -------
        matplotlib.figure.Figure
            The figure, which pyplot does not manage.
        """
        frame = self.to_frame()
        swept = [attack for attack in frame.attack.unique() if attack not in SINGLE]
        singles = [attack for attack in SINGLE if attack in set(frame.attack)]
        with picture(2.6 * (1 + len(swept)) + 0.8, 5.2) as figure:
            axes = figure.subplots(2, 1 + len(swept), sharey="row", sharex="col", squeeze=False)
            learners = frame.groupby("learner", sort=False)
            handles = [
                _draw_learner(axes, rows, singles, swept, i, len(learners)) for i, (_, rows) in enumerate(learners)
            ]
            axes[1, 0].set_xticks(range(len(singles)), singles)
            axes[0, 0].set(title="one row", ylabel="V (lower is better)", ylim=(-0.04, 1.04))
            axes[1, 0].set(ylabel="held-out accuracy", xlabel="attack")
            for j, attack in enumerate(swept, 1):
                axes[0, j].set_title(attack)
                axes[1, j].set_xlabel("tampered share of each class")
                axes[1, j].xaxis.set_major_formatter(PercentFormatter(1, decimals=0))
            figure.legend(
                handles, [str(name) for name, _ in learners], loc="outside upper center", ncols=2 * len(axes[0])
            )
        if path is not None:
            save(figure, path)
        return figure


def _draw_learner(
    axes: np.ndarray, rows: pd.DataFrame, singles: list[str], swept: list[str], index: int, count: int
) -> Line2D:
    """Draw learner ``index`` of ``count`` a little aside from the others, and return its handle for the legend."""
    colour, marker = PALETTE[index % len(PALETTE)], MARKERS[index % len(MARKERS)]
    style = {"color": colour, "marker": marker, "markersize": 4, "linewidth": 1.2, "alpha": 0.85}
    for line, measure in zip(axes, MEASURES, strict=True):
        points = rows[rows.attack.isin(singles)]
        places = points.attack.map(singles.index) + 0.7 * ((index + 0.5) / count - 0.5)
        (handle,) = line[0].plot(places, points[measure], linestyle="", **style)
        for axis, attack in zip(line[1:], swept, strict=True):
            points = rows[rows.attack.isin(["none", attack])]
            axis.plot(points.budget + 0.004 * (index - count / 2), points[measure], **style)
    return handle


def _size(attack: str, budget: float) -> str:
    return "" if attack == "none" else "1 row" if attack in ONE_ROW else f"{100 * budget:g}%"
