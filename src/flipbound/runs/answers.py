"""What the results of every question have in common: a table that follows from a run, and that can be saved."""

from __future__ import annotations

import html
import os
import re
import warnings
from abc import abstractmethod
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Generic, TypeVar, overload

from flipbound.report.content import Nouns, Provenance
from flipbound.report.flips import FLIPS
from flipbound.runs.claim import claim
from flipbound.runs.folder import RunFolder
from flipbound.runs.manifest import manifest_of
from flipbound.runs.reading import Presentation
from flipbound.runs.run import DataT, Run
from flipbound.runs.verification import Verification

if TYPE_CHECKING:
    import pandas as pd

ItemT = TypeVar("ItemT")

# The notes of format 1 quote the categories that only targets have, and those are cell values.
QUOTED_CATEGORIES = re.compile(r"""(?<=: only targets have )['"].*(?=; each gets its own feature\.$)""")


class RunResults(Sequence[ItemT], Generic[ItemT, DataT]):
    """A sequence with an item for each line of results.csv."""

    columns: ClassVar[tuple[str, ...]]  # of results.csv
    _items: tuple[ItemT, ...]

    def __init__(self, run: Run[DataT, Any], interrupted: bool = False) -> None:
        self.run = run
        self.interrupted = interrupted  # whether Ctrl-C ended the work
        self.reading = Presentation()  # the command's --by and --require

    @abstractmethod
    def rows(self) -> list[tuple[Any, ...]]:
        """Give the lines of results.csv.

        Returns
        -------
        list of tuple
            For each item, the values under ``columns``.
        """

    def stored_table(self) -> tuple[tuple[str, ...], list[tuple[Any, ...]]]:
        """Give the table as the run's own format stores it, which for an older folder may lack some columns.

        Returns
        -------
        header : tuple of str
            The names of the columns.
        rows : list of tuple
            A line for each item.
        """
        return self.columns, self.rows()

    @abstractmethod
    def explain(self, id: Any) -> str:
        """Put one result in plain words.

        Parameters
        ----------
        id : object
            A target's id or a budget, as it is or as results.csv spells it.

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

    @property
    def _nouns(self) -> Nouns:
        return FLIPS

    @property
    def _scope(self) -> list[str]:
        """Sentences that must stand beside the numbers, as those would mislead without them."""
        return []

    @property
    def _gate_notes(self) -> list[str]:
        """Sentences that must stand beside a verdict."""
        return []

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

    def to_frame(self) -> pd.DataFrame:
        """Give the results as a table.

        Returns
        -------
        pandas.DataFrame
            The columns of results.csv, and a row for each item.
        """
        import pandas as pd  # here, so that verifying a run does not wait for it

        frame = pd.DataFrame(self.rows(), columns=list(self.columns))
        return frame.astype({"upper": "Int64"}) if "upper" in frame and frame.upper.isna().any() else frame

    def _repr_html_(self) -> str:
        """In a notebook: the question, and the table."""
        question = html.escape(repr(self).partition("\n\n")[0]).replace("\n", "<br>")
        return (
            f'<div class="tex2jax_ignore mathjax_ignore"><p>{question}</p>{self.to_frame().to_html(max_rows=30)}</div>'
        )

    def _provenance(self) -> Provenance:
        run = self.run
        return Provenance(
            str(self.verification()), bool(run.versions), run.checked_on, manifest_of(run, run.archive()), self.notes
        )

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
            if self.reading != Presentation():
                self.reading.write(claimed)
