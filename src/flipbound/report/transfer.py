"""The results of `transfer`, as a table and a plot."""

from __future__ import annotations

import os
from dataclasses import dataclass
from typing import Any

import pandas as pd

from ..runs.phrases import aligned
from .style import BLUE, GREEN, MARKERS, RED, Picture, picture, save

AMOUNTS = {0: "0", 0.25: "r/4", 0.5: "r/2", 1: "r", 2: "2r", 4: "4r"}


def means(trials: pd.DataFrame, *by: str) -> pd.DataFrame:
    """``rho`` is the share of targets that the victim gave their desired class."""
    groups = trials.groupby([*by, "victim", "multiple"], sort=False)
    return groups.agg(targets=("success", "size"), rho=("success", "mean"), accuracy=("accuracy", "mean")).reset_index()


def draw(axis: Any, table: pd.DataFrame) -> None:
    """Accuracy against the success rate: a line for each victim, and a marker for each amount."""
    for (victim, rows), colour in zip(table.groupby("victim", sort=False), (BLUE, RED, GREEN), strict=False):
        axis.plot(rows.rho, rows.accuracy, color=colour, linewidth=1, label=f"victim: {victim}")
        for marker, (_, row) in zip(MARKERS, rows.iterrows(), strict=False):
            axis.plot(row.rho, row.accuracy, marker, color=colour, markersize=5, alpha=0.8)
    for marker, amount in zip(MARKERS, AMOUNTS.values(), strict=False):
        axis.plot([], [], marker, color="black", markersize=5, label=f"{amount} flips")
    axis.set(xlabel="success rate", xlim=(-0.05, 1.05))


@dataclass(frozen=True, eq=False, repr=False)
class Transfer:
    """Printing it gives the table."""

    trials: pd.DataFrame  # a row for each target, victim and multiple of r

    def to_frame(self) -> pd.DataFrame:
        return means(self.trials)

    def __repr__(self) -> str:
        table = self.to_frame()
        rows = [(r.victim, AMOUNTS[r.multiple], f"{r.rho:.0%}", f"{r.accuracy:.1%}") for r in table.itertuples()]
        question = (
            f"Question: do the flips of these {table.targets[0]:,} targets change the decisions of real SGD learners?"
        )
        header = "victim's loss", "flips", "success rate", "accuracy on the clean labels"
        return "\n".join([question, "", *aligned([header, *rows])])

    def plot(self, path: str | os.PathLike[str] | None = None) -> Picture:
        with picture(6.5, 3.8) as figure:
            axis = figure.subplots()
            draw(axis, self.to_frame())
            axis.set_ylabel("accuracy on the clean labels")
            figure.legend(loc="outside right center")
        if path is not None:
            save(figure, path)
        return figure
