"""What the results of all questions have in common: a sequence of intervals that can be saved."""

from __future__ import annotations

import html
import os
import re
import warnings
from abc import abstractmethod
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Generic, overload

import numpy as np

from flipbound.errors import InputError, listing, quoted
from flipbound.report.content import ItemT, ReportContent, ReportWords
from flipbound.runs.claim import claim
from flipbound.runs.folder import RunFolder
from flipbound.runs.manifest import manifest_of
from flipbound.runs.run import DataT, Run
from flipbound.runs.verification import Verification
from flipbound.utils.spreadsheet import cell

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure


# The notes of format 1 quote the categories that only targets have, and those are cell values.
QUOTED_CATEGORIES = re.compile(r"""(?<=: only targets have )['"].*(?=; each gets its own feature\.$)""")


class Results(Sequence[ItemT], Generic[ItemT, DataT]):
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

    columns: ClassVar[tuple[str, ...]]  # of results.csv
    _items: tuple[ItemT, ...]

    def __init__(self, run: Run[DataT, Any], interrupted: bool = False) -> None:
        self.run = run
        self.interrupted = interrupted  # whether Ctrl-C ended the work

    @abstractmethod
    def rows(self) -> list[tuple[Any, ...]]:
        """Give the lines of results.csv.

        Returns
        -------
        list of tuple
            For each target, the values under ``columns``.
        """

    def stored_table(self) -> tuple[tuple[str, ...], list[tuple[Any, ...]]]:
        """Give the table as the run's own format stores it, which for an older folder may lack some columns.

        Returns
        -------
        header : tuple of str
            The names of the columns.
        rows : list of tuple
            A line for each target.
        """
        return self.columns, self.rows()

    @abstractmethod
    def explain(self, id: Any) -> str:
        """Put one target's result in plain words.

        Parameters
        ----------
        id : object
            The target's id, as it is or as results.csv spells it.

        Returns
        -------
        str
            Several lines, with the question, the bounds and the rows to change.
        """

    @abstractmethod
    def verification(self) -> Verification:
        """Count what the checker passed to give these results.

        Returns
        -------
        Verification
            As `verify` gives it.
        """

    @abstractmethod
    def _report_words(self, values: bool) -> ReportWords[ItemT]:
        """What the report says in this question's terms. Nothing in them may show a cell unless ``values``."""

    def warn_if_interrupted(self, stacklevel: int) -> None:
        """Warn if Ctrl-C cut the work short.

        Parameters
        ----------
        stacklevel : int
            As in `warnings.warn`.
        """
        if self.interrupted:
            warnings.warn("Interrupted: the bounds hold, but some work was cut short.", stacklevel=stacklevel)

    def __len__(self) -> int:
        return len(self._items)

    def __iter__(self) -> Iterator[ItemT]:
        return iter(self._items)

    @overload
    def __getitem__(self, index: int) -> ItemT: ...
    @overload
    def __getitem__(self, index: slice) -> Sequence[ItemT]: ...
    def __getitem__(self, index: int | slice) -> ItemT | Sequence[ItemT]:
        return self._items[index]

    @property
    def question(self) -> str:
        """The name of the question that these results answer, such as "bounds" or "audit"."""
        return self.run.question

    @property
    def dataset(self) -> DataT:
        """The encoded rows that the evidence speaks of, as its ``X`` and ``targets``."""
        return self.run.dataset

    @property
    def feature_names(self) -> list[str]:
        """The names of the encoded columns."""
        return list(self.dataset.feature_names)

    @property
    def notes(self) -> list[str]:
        """How the input was read and encoded."""
        return [QUOTED_CATEGORIES.sub("some categories", note) for note in self.dataset.notes]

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
        """Give the shares of the targets that are safe, and that are breakable, at k flips.

        Parameters
        ----------
        k : int
            The number of flips.

        Returns
        -------
        safe : float
            The share that is proven to withstand any k flips.
        breakable : float
            The share for which k or fewer flips were found.
        """
        safe = sum(item.lower > k or item.status == "impossible" for item in self)
        breakable = sum(item.upper is not None and item.upper <= k for item in self)
        return safe / len(self), breakable / len(self)

    def budgets(self) -> list[int]:
        """Choose round numbers of flips at which to show `shares`.

        Returns
        -------
        list of int
            From the last at which every target is safe to the first that covers every bound.
        """
        top = max((item.lower if item.upper is None else item.upper for item in self), default=1)
        round_numbers = sorted([3, *(step * 10**power for power in range(len(str(top)) + 1) for step in (1, 2, 5))])
        least = min((item.lower for item in self), default=1)
        return round_numbers[max(bisect_left(round_numbers, least) - 1, 0) : bisect_left(round_numbers, top) + 1]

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
        uses = np.zeros(len(self.dataset.row_ids), np.int64)
        for item in self:
            uses[item.flips] += 1
        return [
            (self.dataset.row_ids[i], int(uses[i])) for i in np.argsort(-uses, kind="stable")[:count] if uses[i] > 1
        ]

    def to_frame(self) -> pd.DataFrame:
        """Give the results as a table.

        Returns
        -------
        pandas.DataFrame
            The columns of results.csv, and a row for each target.
        """
        import pandas as pd  # here, so that verifying a run does not wait for it

        frame = pd.DataFrame(self.rows(), columns=list(self.columns))
        return frame.astype({"upper": "Int64"}) if frame.upper.isna().any() else frame

    def _repr_html_(self) -> str:
        """In a notebook: the question, and the table."""
        question = html.escape(repr(self).partition("\n\n")[0]).replace("\n", "<br>")
        return (
            f'<div class="tex2jax_ignore mathjax_ignore"><p>{question}</p>{self.to_frame().to_html(max_rows=30)}</div>'
        )

    def plot(self, path: str | os.PathLike[str] | None = None) -> Figure:
        """Draw the shares safe and breakable, beside the intervals.

        Parameters
        ----------
        path : path-like, optional
            A .png, .svg or .pdf file to save the figure in.

        Returns
        -------
        matplotlib.figure.Figure
            The figure, which pyplot does not manage.
        """
        from flipbound.report.plots import both_figure  # here, so that verifying a run does not wait for Matplotlib
        from flipbound.report.style import save

        figure = both_figure(self._items, self._report_words(values=False).nouns)
        if path is not None:
            save(figure, path)
        return figure

    def report(
        self, path: str | os.PathLike[str], *, values: bool = False, images: tuple[int, int] | str | None = None
    ) -> Path:
        """Write one self-contained HTML page. It shows rows by id only, unless more is asked for.

        Parameters
        ----------
        path : path-like
            A file, or a folder for report.html. Only an earlier report is written over.
        values : bool, default=False
            Whether to show the rows' features.
        images : (height, width) or "pen", optional
            A shape to draw the rows in; "pen" takes them as a path of x, y points.

        Returns
        -------
        pathlib.Path
            Where the page is.
        """
        from flipbound.report.page import write_report

        content = ReportContent(
            words=self._report_words(values),
            items=self._items,
            data=self.dataset,
            shares=[(k, *self.shares(k)) for k in self.budgets()],
            recurring=self.recurring(),
            verification=str(self.verification()),
            from_folder=bool(self.run.versions),
            manifest=manifest_of(self.run, self.run.archive()),
            notes=self.notes,
        )
        return write_report(content, Path(path), values, images)

    def save(self, folder: str | os.PathLike[str]) -> None:
        """Write a run folder for `verify` and `load`.

        The folder holds the training rows, so only its owner can read it.

        Parameters
        ----------
        folder : path-like
            A new or empty folder, or this run's own. Another run's is refused.
        """
        claimed = RunFolder(Path(folder))
        with claim(claimed, self.run) as stored:
            for name, entry in self.run.ledger.items():
                stored.keep(name, entry)
            claimed.write_results(*type(self)(stored).stored_table())
