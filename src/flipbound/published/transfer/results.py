"""The results of `transfer`, as a table and a plot."""

from __future__ import annotations

import os
from dataclasses import dataclass

import pandas as pd

from flipbound.report.style import BLUE, GREEN, MARKERS, RED, Picture, picture, save
from flipbound.utils.phrases import aligned

AMOUNTS = {0: "0", 0.25: "r/4", 0.5: "r/2", 1: "r", 2: "2r", 4: "4r"}
MEASURES = {"rho": "success rate", "accuracy": "accuracy on the clean labels"}
NOTE = "r is each target's upper bound. The rate at 0 flips is that of targets which get their desired class anyway."


def means(trials: pd.DataFrame, *by: str) -> pd.DataFrame:
    """``rho`` is the share of targets that the victim gave their desired class."""
    groups = trials.groupby([*by, "victim", "multiple"], sort=False)
    return groups.agg(targets=("success", "size"), rho=("success", "mean"), accuracy=("accuracy", "mean")).reset_index()


@dataclass(frozen=True, eq=False, repr=False)
class Transfer:
    """What `transfer` found. Printing it gives the table.

    Attributes
    ----------
    trials : pandas.DataFrame
        A row for each target, victim's loss and multiple of r.

    Examples
    --------
    >>> import flipbound
    >>> X, y = [[0], [1], [2], [3], [4], [5]], ["yes", "yes", "yes", "no", "no", "no"]
    >>> flipbound.transfer(flipbound.bounds(X, y, [[0.5]], "no")).trials.columns.tolist()
    ['target', 'victim', 'multiple', 'success', 'accuracy']
    """

    trials: pd.DataFrame

    def to_frame(self) -> pd.DataFrame:
        """Average the trials over the targets.

        Returns
        -------
        pandas.DataFrame
            For each victim and multiple of r: ``rho``, the share of targets that got their desired class, and
            ``accuracy``.
        """
        return means(self.trials)

    def __repr__(self) -> str:
        table = self.to_frame()
        rows = [(r.victim, AMOUNTS[r.multiple], f"{r.rho:.0%}", f"{r.accuracy:.1%}") for r in table.itertuples()]
        question = (
            f"Question: do the flips of these {table.targets[0]:,} targets change the decisions of real SGD learners?"
        )
        header = "victim's loss", "flips", "success rate (rho)", "accuracy on the clean labels"
        return "\n".join([question, "", *aligned([header, *rows]), "", NOTE])

    def plot(self, path: str | os.PathLike[str] | None = None) -> Picture:
        """Draw the success rate and the accuracy against the number of flips.

        Parameters
        ----------
        path : path-like, optional
            A .png, .svg or .pdf file to save the figure in.

        Returns
        -------
        matplotlib.figure.Figure
            The figure, which pyplot does not manage.
        """
        victims = self.to_frame().groupby("victim", sort=False)
        with picture(8, 3.4) as figure:
            axes = figure.subplots(1, 2)
            for axis, (measure, label) in zip(axes, MEASURES.items(), strict=True):
                for (victim, rows), colour, marker in zip(victims, (BLUE, RED, GREEN), MARKERS, strict=False):
                    style = {"color": colour, "marker": marker, "alpha": 0.8}
                    axis.plot(range(len(rows)), rows[measure], label=f"victim: {victim}", **style)
                axis.set(xlabel="flips", ylabel=label, ylim=(-0.03 if measure == "rho" else None, 1.03))
                axis.set_xticks(range(len(AMOUNTS)), list(AMOUNTS.values()))
            figure.legend(*axes[0].get_legend_handles_labels(), loc="outside upper center", ncols=3)
        if path is not None:
            save(figure, path)
        return figure
