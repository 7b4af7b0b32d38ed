"""What `audit_metric` gives back: the figures at each budget, and a gate on the proven ones."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from flipbound._audit.audited import SEVERAL, AuditedModel
from flipbound._audit.results.summary import nearly_constant
from flipbound._metric.conclusions import BudgetFigures, figures
from flipbound._metric.ledger import MetricRun
from flipbound._metric.words import MetricWords
from flipbound.errors import InputError, counted, listing, quoted
from flipbound.report.content import MetricContent, MetricCurves, Nouns, Verdict
from flipbound.runs.answers import RunResults
from flipbound.runs.results import a_share
from flipbound.runs.verification import Verification
from flipbound.utils.phrases import percent

if TYPE_CHECKING:
    from matplotlib.figure import Figure

COLUMNS = (
    "budget",
    "clean",
    "attacked",
    "proven",
    "one_by_one",
    "random",
    "random_fits",
    "fresh_seeds",
    "status",
    "reason",
)


@dataclass(frozen=True)
class MetricRequirement:
    """Whether a metric is proven to stay on the right side of a value. Printing it gives the verdict in words.

    Attributes
    ----------
    value : float
        The floor, or the ceiling if the attacker wants the figure to go up.
    broken : list of int
        The budgets at which a set is shown to take the figure past it.
    unproven : list of int
        The budgets at which that is not proven either way.

    Examples
    --------
    >>> import flipbound
    >>> from sklearn.linear_model import RidgeClassifier
    >>> X, y = [[i] for i in range(20)], 10 * ["no"] + 10 * ["yes"]
    >>> results = flipbound.audit_metric(RidgeClassifier(), X, y, X, target_labels=y, budget=[1, 4])
    >>> results.requirement(0.9).met, results.requirement(0.9).broken
    (False, [4])
    """

    value: float
    broken: list[int]
    unproven: list[int]
    _lines: Sequence[str] = field(repr=False)

    @property
    def met(self) -> bool:
        """Whether no budget's proven figure is past the value."""
        return not (self.broken or self.unproven)

    def __str__(self) -> str:
        return "\n".join(self._lines)


class MetricResults(RunResults[BudgetFigures, AuditedModel]):
    """A sequence with the `BudgetFigures` of each budget, rising.

    `audit_metric` and `load` return one. Printing it gives a summary, and a notebook shows its table.

    Attributes
    ----------
    interrupted : bool
        Whether Ctrl-C ended the work. The proven figures hold all the same.

    Examples
    --------
    >>> import flipbound
    >>> from sklearn.linear_model import RidgeClassifier
    >>> X, y = [[i] for i in range(20)], 10 * ["no"] + 10 * ["yes"]
    >>> results = flipbound.audit_metric(RidgeClassifier(), X, y, X, target_labels=y, budget=[1, 2])
    >>> results.to_frame()[["budget", "attacked", "proven"]]
       budget  attacked  proven
    0       1      0.95    0.95
    1       2      0.90    0.85
    """

    columns = COLUMNS
    run: MetricRun
    _item_noun = "budget"

    def __init__(self, run: MetricRun, interrupted: bool = False) -> None:
        super().__init__(run, interrupted)
        self._items = tuple(figures(run))
        self._words = MetricWords(run.dataset, run.metric, self._items)

    @property
    def metric(self) -> str:
        """The name of the metric, such as "accuracy"."""
        return self.run.metric.name

    @property
    def direction(self) -> str:
        """The way that the attacker wants the figure to go: "down" or "up"."""
        return self.run.metric.direction

    @property
    def _nouns(self) -> Nouns:
        return self._words.nouns

    @property
    def _example(self) -> tuple[int, BudgetFigures]:
        return self[-1].budget, self[-1]

    def _trained_on(self, budget: Any) -> str | None:
        if not len((item := self.find(budget)).flips):
            return None
        return f"Trained on it, the {self._words.name} is {percent(item.attacked)}, where it was {percent(item.clean)}."

    @property
    def _gate_notes(self) -> list[str]:
        models = self.dataset.members if self.dataset.record.victim == SEVERAL else [self.dataset]
        return list(dict.fromkeys(line for model in models for line in nearly_constant(model)))

    @cached_property
    def _failures(self) -> list[str]:
        logs = [found.attack.refits for found in self.run.found if found.attack]
        if not (count := sum(log.failures for log in logs)):
            return []
        errors = ", ".join(sorted({log.error for log in logs} - {""}))
        return [f"{counted(count, 'refit')} failed, raising {errors}. Their sets are left out of the figures."]

    def find(self, budget: Any) -> BudgetFigures:
        """Look up one budget's figures.

        Parameters
        ----------
        budget : int or str
            One of the run's numbers of changes.

        Returns
        -------
        BudgetFigures
            That budget's item.

        Raises
        ------
        InputError
            If the run has no such budget.
        """
        for item in self:
            if str(item.budget) == str(budget):
                return item
        raise InputError(f"There is no budget {quoted(budget)}. The run has {listing(self.run.settings.budgets)}.")

    def requirement(self, value: float) -> MetricRequirement:
        """Check a policy that no set within any of the budgets may take the figure past a value, as ``--require`` does.

        Parameters
        ----------
        value : float
            A floor, or a ceiling if the direction is "up". The figure may equal it.

        Returns
        -------
        MetricRequirement
            Whether it is ``met``, and at which budgets it is not. The AUC has no proof, so it meets none.
        """
        value, words, sign = a_share(value, "The requirement"), self._words, self.run.metric.sign
        short = [item for item in self if item.proven is None or sign * (item.proven - value) > 0]
        broken = [item for item in short if sign * (item.attacked - value) > 0]
        unproven = [item for item in short if item not in broken]
        policy = f"at {'most' if sign > 0 else 'least'} {100 * value:g}% under any {words.changes(self[-1])}"
        lines = [
            f"Requirement not met: the {words.name} must be proven to stay {policy}."
            if short
            else f"Requirement met: the {words.name} is proven to stay {policy}.",
            *words.wording.scope,
            *self._gate_notes,
            *(
                f"With {words.changes(item)}, a fresh fit gave {percent(item.attacked)}."
                if item in broken
                else f"With {words.changes(item)}, it is not proven either way. {words.proved(item)}"
                for item in short
            ),
        ]
        return MetricRequirement(value, [i.budget for i in broken], [i.budget for i in unproven], lines)

    def __repr__(self) -> str:
        return self._words.summary(self._failures)

    def explain(self, id: Any) -> str:
        return self._words.explanation(self.find(id))

    def rows(self) -> list[tuple[Any, ...]]:
        return [tuple(getattr(item, column) for column in COLUMNS) for item in self]

    def verification(self) -> Verification:
        proofs = sum(item.proven not in (None, 1 if self.direction == "up" else 0) for item in self)
        sets = sum(len(item.flips) > 0 for item in self)
        words = (
            f"Verified: every number for {counted(len(self), 'budget')} follows from the evidence.\n"
            f"Proved of every set within its budget: {counted(proofs, 'limit')}.\n"
            f"Allowed by the threat and within budget, and confirmed by refit: {counted(sets, 'set')} of "
            f"{self._nouns.change}s.\n"
            "Refits are recorded in the folder, with the clean decisions; verify does not repeat them."
        )
        return Verification(len(self.dataset.target_ids), 0, proofs, sets, words)

    def _curves(self, required: float | None) -> MetricCurves:
        items, clean = [item for item in self if item.budget], self[0].clean
        proven = [None if item.status == "not proved" else item.proven for item in items]
        curves = (proven, [item.attacked for item in items], [item.random for item in items])
        budgets = np.array([0, *(item.budget for item in items)])
        first, second, third = (np.array([clean, *curve], float) for curve in curves)
        return MetricCurves(self._words.name, budgets, first, second, third, required)

    def plot(self, path: str | os.PathLike[str] | None = None) -> Figure:
        """Draw the metric against the budget: the proven limit, the worst that was found, and random changes.

        Parameters
        ----------
        path : path-like, optional
            A .png, .svg or .pdf file to save the figure in.

        Returns
        -------
        matplotlib.figure.Figure
            The figure, which pyplot does not manage.
        """
        from flipbound.report.plots import metric_figure  # here, so that verifying a run does not wait for Matplotlib
        from flipbound.report.style import save

        figure = metric_figure(self._curves(self.reading.require_figure), self._nouns)
        if path is not None:
            save(figure, path)
        return figure

    def report(
        self,
        path: str | os.PathLike[str],
        *,
        values: bool = False,
        images: tuple[int, int] | str | None = None,
        require: float | None = None,
    ) -> Path:
        """Write one self-contained HTML page. It shows rows by id only, unless more is asked for.

        Parameters
        ----------
        path : path-like
            A file, or a folder for report.html. Only an earlier report is written over.
        values : bool, default=False
            Whether to show the first rows of each set in the user's own columns.
        images : (height, width) or "pen", optional
            A shape to draw the rows in; "pen" takes them as a path of x, y points.
        require : float, optional
            A `requirement` to give the verdict on. By default, that of the command's ``--require``.

        Returns
        -------
        pathlib.Path
            Where the page is.
        """
        from flipbound.report.page import write_report

        words, audited = self._words, self.dataset
        require = self.reading.require_figure if require is None else require
        requirement = None if require is None else self.requirement(require)
        content = MetricContent(
            words=words.page(values, self._failures),
            data=audited,
            verdict=Verdict(requirement.met, requirement._lines) if requirement else None,
            provenance=self._provenance(),
            curves=self._curves(require),
            table=words.table(),
            table_notes=words.table_notes(),
            sets=[(f"{words.changes(item)}: {percent(item.attacked)}", item) for item in self if len(item.flips)],
        )
        return write_report(content, audited.own_columns, Path(path), values, images)
