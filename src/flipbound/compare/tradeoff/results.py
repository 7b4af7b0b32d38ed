"""The results of `tradeoff`, as a table and a plot."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from matplotlib.ticker import PercentFormatter

from flipbound.compare.holdout import balanced_accuracy
from flipbound.report.style import BLUE, GREEN, GREY, MARKERS, RED, Picture, picture, plain_log, save
from flipbound.utils.phrases import aligned

COLOURS = {"yours": RED, "ridge": BLUE, "neighbours": GREEN, "partitions": GREY}
DASHES = ("-", "--", ":", "-.")
BUDGETS = (1, 10, 100, 1000)
WRONG = -1


class ScoredModel(NamedTuple):
    """How one model did on the test rows."""

    family: str
    setting: str
    accuracy: float
    balanced_accuracy: float
    flips: np.ndarray  # that each certified row's prediction is proven to withstand, or WRONG

    @classmethod
    def scored(
        cls, family: str, setting: str, y: np.ndarray, predicted: np.ndarray, flips: np.ndarray, rows: Any = slice(None)
    ) -> ScoredModel:
        """``flips`` has a count for each of the ``rows``, by default for all."""
        right = predicted == y
        accuracies = float(right.mean()), balanced_accuracy(y, predicted)
        return cls(family, setting, *accuracies, np.where(right[rows], flips, WRONG))

    @property
    def name(self) -> str:
        return f"{self.family}, {self.setting}" if self.setting else self.family

    @property
    def median_flips(self) -> float:
        return float(np.median(self.flips.clip(0)))

    def certified_accuracy(self, budgets: Sequence[int] | np.ndarray) -> np.ndarray:
        return 1 - np.searchsorted(np.sort(self.flips), budgets) / len(self.flips)


@dataclass(frozen=True, eq=False, repr=False)
class Tradeoff:
    """What `tradeoff` found. Printing it gives the table.

    Attributes
    ----------
    candidates : list of named tuples
        One for each model. Its ``flips`` has what each test row's prediction withstands, or -1 if it is wrong.
    notes : list of str
        On models that were left out, and on bounds that are trivial.

    Examples
    --------
    >>> import flipbound
    >>> X, y = [[i] for i in range(40)], 20 * ["no"] + 20 * ["yes"]
    >>> result = flipbound.tradeoff(None, X, y, [[5], [30]], ["no", "yes"])
    >>> result.candidates[1].name, result.candidates[1].flips.tolist()
    ('ridge, robustness=1', [7, 6])
    """

    candidates: list[ScoredModel]
    notes: list[str]

    def to_frame(self) -> pd.DataFrame:
        """Give the models as a table.

        Returns
        -------
        pandas.DataFrame
            A row for each model, with its accuracies and the median flips withstood, which is 0 for a wrong prediction.
            ``certified_at_10`` is the share of rows that are right and proven safe at 10 flips. That and the median are
            over the number of test rows in ``targets``.
        """
        return pd.DataFrame(
            {
                "model": each.name,
                "accuracy": each.accuracy,
                "balanced_accuracy": each.balanced_accuracy,
                "median_flips": each.median_flips,
                **{f"certified_at_{k}": each.certified_accuracy([k])[0] for k in BUDGETS},
                "targets": len(each.flips),
            }
            for each in self.candidates
        )

    def _repr_html_(self) -> str:
        return self.to_frame().to_html(float_format="%.3f", index=False)

    def __repr__(self) -> str:
        most = max(each.median_flips for each in self.candidates)
        budgets = [k for k in BUDGETS if k <= most][-1:]
        table = [("model", "accuracy", "balanced", "median flips", *(f"safe at {k:,}" for k in budgets))]
        for each in self.candidates:
            accuracies = (f"{share:.1%}" for share in (each.accuracy, each.balanced_accuracy))
            safe = (f"{share:.1%}" for share in each.certified_accuracy(budgets))
            table.append((each.name, *accuracies, f"{int(each.median_flips):,}", *safe))
        return "\n".join(
            [
                "Question: how much accuracy does it cost to withstand more flipped labels?",
                "",
                *aligned(table),
                "",
                "Flips are proven. A wrong prediction withstands none, and is never safe.",
                *self.notes,
            ]
        )

    def plot(self, path: str | os.PathLike[str] | None = None) -> Picture:
        """Draw accuracy and balanced accuracy against proven flips, and each model's certified accuracy.

        Parameters
        ----------
        path : path-like, optional
            A .png, .svg or .pdf file to save the figure in.

        Returns
        -------
        matplotlib.figure.Figure
            The figure, which pyplot does not manage.
        """
        with picture(10, 4.2) as figure:
            plain, balanced, curves = figure.subplots(1, 3)
            balanced.sharey(plain)
            for axis, measure in ((plain, "accuracy"), (balanced, "balanced_accuracy")):
                for each, style in _styled(self.candidates):
                    axis.plot(each.median_flips, getattr(each, measure), clip_on=False, **style)
                _label(axis, "median flips withstood", measure.replace("_", " "), self.candidates)
            draw_curves(curves, self.candidates)
            figure.legend(plain.lines, [each.name for each in self.candidates], loc="outside upper center", ncols=4)
        if path is not None:
            save(figure, path)
        return figure


def draw_curves(axis: Any, candidates: Sequence[ScoredModel]) -> None:
    """Draw certified accuracy: the share of rows that are right and proven safe, at each number of flips."""
    for each, style in _styled(candidates):
        budgets = np.unique(np.append(0, each.flips + 1))
        style |= {"marker": "", "drawstyle": "steps-post"}
        axis.plot(budgets, each.certified_accuracy(budgets), label=each.name, **style)
    _label(axis, "flips", "right and proven safe", candidates)
    axis.set_ylim(0, 1.02)


def _styled(candidates: Sequence[ScoredModel]) -> list[tuple[ScoredModel, dict[str, Any]]]:
    """Give each family a colour, and each of its settings a marker and dashes."""
    styled: list[tuple[ScoredModel, dict[str, Any]]] = []
    for each in candidates:
        place = sum(other.family == each.family for other, _ in styled)
        style = {"color": COLOURS[each.family], "marker": MARKERS[place], "linestyle": DASHES[place % len(DASHES)]}
        styled.append((each, style | {"linewidth": 1.3}))
    return styled


def _label(axis: Any, x: str, y: str, candidates: Sequence[ScoredModel]) -> None:
    axis.set_xscale("symlog", linthresh=1, linscale=0.3)
    axis.set(xlabel=x, ylabel=y, xlim=(0, 1.2 * max(2 + each.flips.max() for each in candidates)))
    plain_log(axis.xaxis)
    axis.yaxis.set_major_formatter(PercentFormatter(1))
