"""What the results of `bounds` and `audit` have in common: an interval for each target."""

from __future__ import annotations

import math
import os
import warnings
from abc import abstractmethod
from bisect import bisect_left
from collections.abc import Sequence
from functools import cached_property
from numbers import Integral, Real
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from flipbound.errors import InputError, listing, quoted
from flipbound.report.budgets import budget_table, share_columns
from flipbound.report.columns import GAP, OwnColumns
from flipbound.report.content import (
    BudgetColumn,
    ItemT,
    ReportContent,
    ReportWords,
    Section,
    fragility,
    least_needed,
    most_needed,
)
from flipbound.runs.answers import RunResults
from flipbound.runs.groups import Comparison, read_groups
from flipbound.runs.requirement import Requirement, requirement_of, verdict
from flipbound.runs.run import DataT
from flipbound.utils.spreadsheet import cell

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure


def a_share(value: Any, name: str) -> float:
    if not isinstance(value, Real) or not 0 <= float(value) <= 1:
        raise InputError(f"{name} is {quoted(value)}. Give a number from 0 to 1, such as 0.95.")
    return float(value)


def whole_number(k: Any, name: str) -> int:
    if not isinstance(k, Integral) or k < 0:
        raise InputError(f"{name} is {quoted(k)}. Give a whole number, 0 or more.")
    return int(k)


class Results(RunResults[ItemT, DataT]):
    """A sequence with an `Interval` or a `Decision` for each target, in their order.

    `bounds`, `audit` and `load` return one. Printing it gives a summary, and a notebook shows its table.

    Attributes
    ----------
    interrupted : bool
        Whether Ctrl-C ended the work. The bounds hold all the same.
    fewest_errors : Interval
        From `bounds` only: the interval without a target.

    Examples
    --------
    >>> import flipbound
    >>> X, y = [[0], [1], [2], [3], [4], [5]], ["yes", "yes", "yes", "no", "no", "no"]
    >>> results = flipbound.bounds(X, y, targets=[[0.5], [2.5]], desired="no")
    >>> results.to_frame()[["target", "lower", "upper"]]
       target  lower  upper
    0       0      2      2
    1       1      0      0
    >>> results.shares(1)
    (0.5, 0.5)
    >>> results.report("page.html").name
    'page.html'
    """

    @abstractmethod
    def _report_words(self, values: bool) -> ReportWords[ItemT]:
        """What the report says in this question's terms. Nothing in them may show a cell unless ``values``."""

    @property
    def _item_noun(self) -> str:
        return self._nouns.item

    @cached_property
    def _featured(self) -> list[int]:
        """The items' positions in the order in which they are shown, which is the most fragile first."""
        return sorted(range(len(self)), key=lambda i: fragility(self[i]))

    @property
    def _example(self) -> tuple[Any, ItemT]:
        """The id and the item that the command suggests looking at."""
        item = self[self._featured[0]]
        return item.id, item

    def _trained_on(self, id: Any) -> str | None:
        """Say what training on an item's set gives; None if it has no set."""
        if (item := self.find(id)).upper is None:
            return None
        return f"Some plane fits all its labels and gives target {quoted(item.id)} the class {quoted(item.desired)}."

    @property
    def _units(self) -> int:
        """How many there are of what one change takes one of."""
        return len(self.dataset.row_ids)

    @cached_property
    def _own_columns(self) -> OwnColumns:
        return OwnColumns(self.dataset)

    def _moved_at_random(self, k: int) -> tuple[int, float]:
        """The fits that were made after k random changes, and the share of the decisions that they moved."""
        return 0, math.nan

    def _uses(self, count: int) -> np.ndarray:
        """For each training row, the sets that it is in. Rows beyond the ``count`` commonest may be given 0."""
        uses = np.zeros(len(self.dataset.row_ids), np.int64)
        for item in self:
            uses[item._rows] += 1
        return uses

    @cached_property
    def contested(self) -> Sequence[ItemT]:
        """The items that shares are of. An audit leaves out the targets that have their desired class already."""
        return self._items

    @cached_property
    def _by_id(self) -> dict[Any, ItemT]:
        pairs = list(zip(self.dataset.target_ids, self, strict=True))
        return {spell(id): item for spell in (cell, str) for id, item in pairs} | dict(pairs)

    def find(self, id: Any) -> ItemT:
        """Look up one target's result.

        Parameters
        ----------
        id : object
            The target's id, as it is or as results.csv spells it.

        Returns
        -------
        Interval or Decision
            That target's item.

        Raises
        ------
        InputError
            If there is no such target.
        """
        id = id if id in self._by_id else str(id)
        if id not in self._by_id:
            raise InputError(f"There is no target {quoted(id)}. The ids are {listing(self.dataset.target_ids)}.")
        return self._by_id[id]

    def shares(self, k: int) -> tuple[float, float]:
        """Give the shares of the targets that are safe, and that are breakable, at k changes.

        An audit's targets that have their desired class already are neither, and are left out of both shares.

        Parameters
        ----------
        k : int
            The number of flips, or of whatever else the run counts.

        Returns
        -------
        safe : float
            The share that is proven to withstand any k changes.
        breakable : float
            The share for which k or fewer changes were found.
        """
        items = self.contested
        safe, breakable = sum(least_needed(item) > k for item in items), sum(most_needed(item) <= k for item in items)
        return safe / max(len(items), 1), breakable / max(len(items), 1)

    def budgets(self) -> list[int]:
        """Choose round numbers of changes at which to show `shares`.

        Returns
        -------
        list of int
            From the last at which every target is safe to the first that covers every bound.
        """
        top = max((item.lower if item.upper is None else item.upper for item in self.contested), default=1)
        round_numbers = sorted([3, *(step * 10**power for power in range(len(str(top)) + 1) for step in (1, 2, 5))])
        least = min((item.lower for item in self.contested), default=1)
        return round_numbers[max(bisect_left(round_numbers, least) - 1, 0) : bisect_left(round_numbers, top) + 1]

    def _budget_table(self, further: Sequence[BudgetColumn]) -> list[tuple[str, ...]]:
        columns = [*share_columns(self.shares, self._nouns, self._units), *further]
        return budget_table(self.budgets(), self._nouns, columns)

    def yardstick(self) -> pd.DataFrame:
        """Set what k chosen changes can do beside how many they are, and beside what k random ones do.

        Returns
        -------
        pandas.DataFrame
            A row for each k of `budgets`. ``share_of_training`` is k over the training rows, or over their sources.
            ``proven_safe`` and ``shown_breakable`` are the `shares`. ``moved_at_random`` is the share of decisions
            that k random changes moved in ``random_fits`` refits of an audit's model, and NaN if none was made.
        """
        import pandas as pd

        rows = {k: (min(k / self._units, 1), *self.shares(k), *self._moved_at_random(k)) for k in self.budgets()}
        columns = ["share_of_training", "proven_safe", "shown_breakable", "random_fits", "moved_at_random"]
        return pd.DataFrame(list(rows.values()), pd.Index(rows, name="k"), columns)

    def by(self, groups: Any, k: int | None = None) -> pd.DataFrame:
        """Compare how fragile groups of targets are.

        One group is called more fragile than another only if its median's upper bound is under the other's lower
        bound, and a rank test of those bounds makes chance an unlikely cause.

        Parameters
        ----------
        groups : array-like of length n, or str
            Each target's group, or the name of a column that the run has.
        k : int, optional
            A number of changes at which to count each group's ``proven_safe`` and ``shown_breakable`` targets.

        Returns
        -------
        pandas.DataFrame
            A row for each group. ``targets`` counts all of it, and ``already_desired`` those that the other columns
            leave out. The median number of changes lies from ``median_lower`` to ``median_upper``, which is infinite
            if too few sets were found. ``more_fragile_than`` lists other groups.
        """
        import pandas as pd

        column, names = self._groups(groups)
        comparison = Comparison.of(self._items, self.contested, names)
        found = comparison.groups
        frame = pd.DataFrame(
            [(group.size, group.settled, group.median_lower, group.median_upper) for group in found],
            pd.Index([group.name for group in found], name=column or "group", tupleize_cols=False),
            ["targets", "already_desired", "median_lower", "median_upper"],
        )
        if k is not None:
            frame[["proven_safe", "shown_breakable"]] = [group.counts(whole_number(k, "k")) for group in found]
        return frame.assign(more_fragile_than=[comparison.sturdier_than(group) for group in found])

    def _groups(self, given: Any) -> tuple[str, list[Any]]:
        """The name of the column, if it has one, and each target's group."""
        from flipbound.data.cells import text
        from flipbound.data.encoding.spellings import Spellings

        def warned(groups: np.ndarray, notes: list[str]) -> list[Any]:
            for note in notes:
                warnings.warn(note, stacklevel=4)
            return groups.tolist()

        if not isinstance(given, str):
            return text(getattr(given, "name", None)), warned(*read_groups(given, self.dataset.target_ids, GAP))
        if given == self.reading.by:
            return given, [cell or GAP for cell in self.reading.groups]
        if given not in (names := self._own_columns.names):
            raise InputError(
                f"The run has no column {quoted(given)} to group by; it has {listing(names) or 'none'}. Name the "
                "column with --by when you audit, or in Python give each target's group."
            )
        cells = self._own_columns.of_targets(given)
        if given in self.dataset.encoding:  # its spellings were settled as it was encoded
            return given, cells
        cure = "give by() each target's group, in pandas' category dtype"
        return given, warned(*Spellings(f"Column {quoted(given)}", f"Column {quoted(given)}", cure).merged(cells))

    def _group_section(self, by: Any = None, require: int | None = None) -> Section | None:
        """With a requirement, it counts the targets that meet it. Both default to what the command asked."""
        if (by := self.reading.by if by is None else by) is None:
            return None
        (column, names), require = self._groups(by), self.reading.require if require is None else require
        k = require - 1 if require else None
        return Comparison.of(self._items, self.contested, names).section(column, self._nouns, k)

    def requirement(self, k: int, share: float = 1.0) -> Requirement:
        """Check a policy that the targets must each take at least k changes, as ``--require`` does.

        Parameters
        ----------
        k : int
            The fewest changes that the policy allows.
        share : float, default=1.0
            The share of the targets that must be proven to need so many. By default, every one.

        Returns
        -------
        Requirement
            Whether it is ``met``, and which targets fall short.
        """
        k, share = whole_number(k, "The requirement"), a_share(share, "The share")
        return requirement_of(self._items, self.contested, k, share, self._nouns, [*self._scope, *self._gate_notes])

    def recurring(self, count: int = 10) -> list[tuple[Any, int]]:
        """List the training rows that are in the most targets' sets.

        Parameters
        ----------
        count : int, default=10
            The most rows to list. A row that is in only one set is left out.

        Returns
        -------
        list of tuple
            Each row's id and the number of sets that it is in, the commonest first.
        """
        uses = self._uses(count)
        return [
            (self.dataset.row_ids[i], int(uses[i])) for i in np.argsort(-uses, kind="stable")[:count] if uses[i] > 1
        ]

    def _recurring_units(self, count: int) -> list[tuple[Any, int]]:
        """As `recurring`, but of sources where those are counted."""
        return self.recurring(count)

    def plot(self, path: str | os.PathLike[str] | None = None) -> Figure:
        """Draw the shares safe and breakable, beside the intervals and any certified accuracy.

        Parameters
        ----------
        path : path-like, optional
            A .png, .svg or .pdf file to save the figure in.

        Returns
        -------
        matplotlib.figure.Figure
            The figure, which pyplot does not manage.
        """
        from flipbound.report.plots import whole_figure  # here, so that verifying a run does not wait for Matplotlib
        from flipbound.report.style import save

        words = self._report_words(values=False)
        figure = whole_figure(self.contested or self._items, words.nouns, words.accuracy)
        if path is not None:
            save(figure, path)
        return figure

    def report(
        self,
        path: str | os.PathLike[str],
        *,
        values: bool = False,
        images: tuple[int, int] | str | None = None,
        by: Any = None,
        require: int | None = None,
        require_share: float | None = None,
    ) -> Path:
        """Write one self-contained HTML page. It shows rows by id only, unless more is asked for.

        Parameters
        ----------
        path : path-like
            A file, or a folder for report.html. Only an earlier report is written over.
        values : bool, default=False
            Whether to show the most fragile targets beside their rows, in the user's own columns.
        images : (height, width) or "pen", optional
            A shape to draw the rows in; "pen" takes them as a path of x, y points.
        by : array-like of length n, or str, optional
            Groups to compare, as in `by`. By default, those of the command's ``--by``.
        require : int, optional
            A `requirement` to give the verdict on. By default, that of the command's ``--require``.
        require_share : float, optional
            The share of the targets that must meet it. By default, that of ``--require-share``, or else all.

        Returns
        -------
        pathlib.Path
            Where the page is.
        """
        from flipbound.report.page import write_report

        words, require = self._report_words(values), self.reading.require if require is None else require
        share = next(each for each in (require_share, self.reading.require_share, 1.0) if each is not None)
        content = ReportContent(
            words=words,
            items=self._items,
            data=self.dataset,
            featured=self._featured,
            contested=self.contested,
            budgets=self._budget_table(words.budget_columns),
            verdict=None if require is None else verdict(self.requirement(require, share)),
            groups=self._group_section(by, require),
            recurring=self._recurring_units(10),
            provenance=self._provenance(),
        )
        return write_report(content, self._own_columns, Path(path), values, images)
