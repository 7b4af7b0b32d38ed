"""The results of `tradeoff`, as a table and a plot."""

from __future__ import annotations

import math
import os
from collections.abc import Sequence
from dataclasses import dataclass
from html import escape
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from matplotlib.ticker import PercentFormatter

from flipbound.errors import counted
from flipbound.report.style import BLUE, GREEN, GREY, MARKERS, PINK, RED, Picture, picture, plain_log, save
from flipbound.utils.phrases import aligned, bound_percent, brief, class_medians

OWN = "yours"
COLOURS = {OWN: RED, "kernel": PINK, "ridge": BLUE, "neighbours": GREEN, "partitions": GREY}
DASHES = ("-", "--", ":", "-.")
BUDGETS = (1, 10, 100, 1000)
WRONG = -1


def name_of(family: str, setting: str) -> str:
    return f"{family}, {setting}" if setting else family


class ScoredModel(NamedTuple):
    """How one model did on the test rows."""

    family: str
    setting: str
    accuracy: float
    balanced_accuracy: float
    flips: np.ndarray  # that each certified row's prediction is proven to withstand, or WRONG
    most_flips: np.ndarray  # likewise, that it may withstand; infinite if no set is known to change it
    error: float  # the accuracy's standard error
    auc: float
    proven_accuracy: float  # whichever 1% of the labels are flipped
    class_flips: dict[Any, float]  # the median of ``flips`` over the right predictions of each class
    sample: np.ndarray | None = None  # the test rows that ``flips`` is about, unless it is all
    proven_on: int | None = None  # the number of test rows that ``proven_accuracy`` is about, unless it is all

    @property
    def name(self) -> str:
        return name_of(self.family, self.setting)

    @property
    def median_flips(self) -> float:
        return float(np.median(self.flips.clip(0)))

    @property
    def median_flips_at_most(self) -> float:
        return float(np.median(self.most_flips.clip(0)))

    @property
    def interval(self) -> str:
        """The median flips in words."""
        least, most = int(self.median_flips), self.median_flips_at_most
        return brief(least, None if most == np.inf else least if most == self.median_flips else math.ceil(most))

    def outlasts(self, other: ScoredModel) -> bool:
        """Say whether its median is the greater, and also on the other's sample, which may be a weak one by chance."""
        alike = self.flips if self.sample is not None or other.sample is None else self.flips[other.sample]
        return min(self.median_flips, float(np.median(alike.clip(0)))) > other.median_flips

    def certified_accuracy(self, budgets: Sequence[int] | np.ndarray) -> np.ndarray:
        return 1 - np.searchsorted(np.sort(self.flips), budgets) / len(self.flips)


@dataclass(frozen=True, eq=False, repr=False)
class Tradeoff:
    """What `tradeoff` found. Printing it gives the table, and ends in a recommendation.

    Attributes
    ----------
    candidates : list of named tuples
        One for each model. Its ``flips`` has what each test row's prediction withstands, or -1 if it is wrong, and
        ``class_flips`` the median over each class's right predictions.
    notes : list of str
        On models that were left out, and on bounds that are trivial.
    budget : int
        The flips that ``proven_accuracy`` is about, which are 1% of the training rows, or at least one.

    Examples
    --------
    >>> import flipbound
    >>> X, y = [[i] for i in range(40)], 20 * ["no"] + 20 * ["yes"]
    >>> result = flipbound.tradeoff(None, X, y, [[5], [30]], ["no", "yes"])
    >>> result.candidates[5].name, result.candidates[5].flips.tolist()
    ('ridge, robustness=1', [7, 6])
    """

    candidates: list[ScoredModel]
    notes: list[str]
    budget: int

    @property
    def recommended(self) -> ScoredModel | None:
        """The model that withstands most flips, of those within a standard error of your model's accuracy or above.

        It is None if none of those is proven to withstand more than yours is. Without a model of yours, the most
        accurate one sets the standard.
        """
        if (standard := self._standard) is None:
            return None
        return self._most_robust(standard, least_balanced=0)

    def _most_robust(self, standard: ScoredModel, least_balanced: float) -> ScoredModel | None:
        least = standard.accuracy - standard.error
        enough = (
            each for each in self.candidates if each.accuracy >= least and each.balanced_accuracy >= least_balanced
        )
        best = max(enough, key=lambda each: (each.median_flips, each.proven_accuracy, each.accuracy))
        return None if standard.name == OWN and not best.outlasts(standard) else best

    @property
    def _standard(self) -> ScoredModel | None:
        return max(self.candidates, key=lambda each: (each.name == OWN, each.accuracy), default=None)

    def to_frame(self) -> pd.DataFrame:
        """Give the models as a table.

        Returns
        -------
        pandas.DataFrame
            A row for each model. The median flips withstood, with 0 for a wrong prediction, lies from ``median_flips``
            to ``median_flips_at_most``. ``certified_at_10`` is the share of rows that are right and proven safe at 10
            flips, each taken alone. Those are over the number of test rows in ``targets``. ``proven_accuracy`` holds
            for any one set of ``budget`` flips, on all test rows or, if ``proven_on`` is filled, on a random sample of
            so many. ``accuracy_error`` is one standard error.
        """
        recommended = self.recommended
        return pd.DataFrame(
            {
                "model": each.name,
                "accuracy": each.accuracy,
                "balanced_accuracy": each.balanced_accuracy,
                "median_flips": each.median_flips,
                **{f"certified_at_{k}": each.certified_accuracy([k])[0] for k in BUDGETS},
                "targets": len(each.flips),
                "median_flips_at_most": each.median_flips_at_most,
                "accuracy_error": each.error,
                "auc": each.auc,
                "proven_accuracy": each.proven_accuracy,
                "proven_on": each.proven_on,
                "recommended": each is recommended,
            }
            for each in self.candidates
        )

    def _repr_html_(self) -> str:
        return f"{self.to_frame().to_html(float_format='%.3f', index=False)}<p>{escape(self._recommendation())}</p>"

    def __repr__(self) -> str:
        table = [("model", "accuracy", "balanced", "AUC", "median flips", f"proven at {self.budget:,}")]
        for each in self.candidates:
            accuracies = f"{each.accuracy:.1%} ± {100 * each.error:.1f}", f"{each.balanced_accuracy:.1%}"
            proven = bound_percent(each.proven_accuracy, -1) + (f" of {each.proven_on:,}" if each.proven_on else "")
            table.append(
                (each.name, *accuracies, "" if np.isnan(each.auc) else f"{each.auc:.3f}", each.interval, proven)
            )
        is_sampled = any(each.proven_on for each in self.candidates)
        sampled = "; where that names a number of test rows, it holds only for so many, drawn at random" * is_sampled
        return "\n".join(
            [
                "Question: how much accuracy does it cost to withstand more flipped labels?",
                "",
                *aligned(table),
                "",
                "A wrong prediction withstands no flips. The error is one standard error.",
                f"No one set of {counted(self.budget, 'flip')} takes accuracy under the last column{sampled}.",
                *self.notes,
                "",
                self._recommendation(),
            ]
        )

    def _recommendation(self) -> str:
        if (standard := self._standard) is None:
            return "No model is recommended: all give almost every row one class. Try CertifiedClassifier's prior."
        whose = OWN if standard.name == OWN else "the most accurate"
        if (best := self.recommended) is None:
            return "No model is recommended: none is as accurate as yours, within its error, and withstands more flips."
        against = f", and yours {standard.interval}" if standard.name == OWN else ""
        lines = [
            f"Recommended: {best.name}, the most robust model that is as accurate as {whose}, within the error.",
            f"It withstands a median of {best.interval} flips{against}.",
            f"Its right predictions withstand {class_medians(best.class_flips)}.",
        ]
        if best.balanced_accuracy < (least := standard.balanced_accuracy - 2 * standard.error):
            both = f"{best.balanced_accuracy:.1%} against {standard.balanced_accuracy:.1%}"
            lines.append(f"It favours the larger classes, though: its balanced accuracy is {both}.")
            if other := self._most_robust(standard, least):
                lines.append(f"If that matters, take {other.name}, which withstands {other.interval}.")
        return "\n".join(lines)

    def plot(self, path: str | os.PathLike[str] | None = None) -> Picture:
        """Draw accuracy and balanced accuracy against proven flips, and each model's certified accuracy.

        An upright bar is a standard error. A level one runs to the most flips that the model may withstand, if
        an attack was found.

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
                    at, error = (each.median_flips, getattr(each, measure)), each.error * (axis is plain)
                    axis.errorbar(*at, yerr=error, fmt="none", ecolor=style["color"], elinewidth=0.6)
                    if each.median_flips_at_most < np.inf:
                        axis.hlines(at[1], at[0], each.median_flips_at_most, style["color"], linewidth=0.6)
                    axis.plot(*at, clip_on=False, label=each.name, **style)
                _label(axis, "median flips withstood", measure.replace("_", " "), self.candidates)
            draw_curves(curves, self.candidates)
            figure.legend(*plain.get_legend_handles_labels(), loc="outside upper center", ncols=4)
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
    axis.set(xlabel=x, ylabel=y, xlim=(0, 1.2 * max((2 + each.flips.max() for each in candidates), default=1)))
    plain_log(axis.xaxis)
    axis.yaxis.set_major_formatter(PercentFormatter(1))
