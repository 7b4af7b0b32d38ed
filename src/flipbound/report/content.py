"""What a report is made from: the items and rows of any question, and that question's own words for them."""

from __future__ import annotations

import datetime as dt
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Generic, Protocol, TypeVar

import numpy as np

from flipbound.utils.matrices import Matrix
from flipbound.utils.phrases import brief


class RowSet(Protocol):
    """Training rows to change."""

    @property
    def flips(self) -> np.ndarray: ...
    @property
    def _rows(self) -> np.ndarray: ...  # as positions in the run's own rows
    @property
    def flip_ids(self) -> list[Any]: ...
    @property
    def old_labels(self) -> list[Any]: ...
    @property
    def new_labels(self) -> list[Any]: ...


@dataclass(frozen=True, match_args=False)  # which makes a protocol's attributes read-only
class Item(RowSet, Protocol):
    """One target's interval, and the training rows that show its upper end."""

    id: Any
    desired: Any
    lower: int
    upper: int | None
    status: str


@dataclass(frozen=True, match_args=False)
class EncodedRows(Protocol):
    """What the data of every question have. `flipbound.data.dataset.Dataset` describes the attributes."""

    X: Matrix
    targets: Matrix
    classes: tuple[Any, ...]
    row_ids: tuple[Any, ...]
    target_ids: tuple[Any, ...]
    feature_names: tuple[str, ...]
    positions: np.ndarray
    notes: tuple[str, ...]
    encoding: dict[str, Any]
    source: dict[str, Any] | None


ItemT = TypeVar("ItemT", bound=Item)


def fragility(item: Item) -> tuple[bool, int]:
    """Return a sort key that puts the items with the smallest sets first, and those without a set last."""
    return not item.upper, item.upper or item.lower


def least_needed(item: Item) -> float:
    """Return the lower end, or infinity if no number of changes will do."""
    return math.inf if item.status == "impossible" else item.lower


def most_needed(item: Item) -> float:
    """Return the upper end, or infinity if no set was found."""
    return math.inf if item.upper is None else item.upper


def interval(item: Item) -> str:
    """Write an interval for a table's cell. It is empty where the status says all that is known."""
    return "" if item.status in ("impossible", "not reproduced") else brief(item.lower, item.upper)


@dataclass(frozen=True)
class Nouns:
    """What a question counts. Each noun takes an s in the plural."""

    change: str  # "flip", as in "3 flips"
    change_in_full: str  # "label flip"
    changing: str  # "flipping", as in "flipping 3 labels"
    changed: str  # "label"
    remedy: str  # "relabel", as in "the rows to relabel"
    participle: str = "flipped"  # as in "3 labels flipped"
    heading: str = "flips"  # over a column of counts, and on an axis
    unit: str = "row"  # what one change takes one of
    item: str = "target"
    aim: str = "give it its desired class"  # what the changes are to do to an item
    reach: str = "get"  # as in "3 flips to get 'yes'"
    broken: str = "changed"  # as in "changed by fewer than 3 flips"
    settled: str = "the desired class already"  # what an item has if there is nothing to change
    settled_briefly: str = "desired already"
    no_blame: str = "any row is mislabelled"  # what a set is no evidence of

    @property
    def relabels(self) -> bool:
        """Whether a set's rows get new labels."""
        return self.remedy == "relabel"


@dataclass(frozen=True)
class UserText:
    """A user's id or label inside a sentence. The page shortens it, and keeps its writing direction to itself."""

    value: object


@dataclass(frozen=True)
class ItemColumn(Generic[ItemT]):
    """A column of the page's table of items, between the id and the interval."""

    heading: str
    cell: Callable[[ItemT], object]


@dataclass(frozen=True)
class BudgetColumn:
    """A column of the table that has a line for each of a few numbers of changes."""

    heading: str
    cell: Callable[[int], str]


@dataclass(frozen=True, eq=False)
class AccuracyCurve:
    k: np.ndarray
    certified: np.ndarray  # the share that is right and proven safe at each k
    at_most: np.ndarray  # the share that is right and not shown breakable


@dataclass(frozen=True)
class Verdict:
    met: bool
    lines: Sequence[str]


@dataclass(frozen=True)
class Section:
    """A part of the page that only some questions have."""

    heading: str
    paragraphs: Sequence[str] = ()
    table: Sequence[Sequence[str]] = ()  # the header, then the rows


@dataclass(frozen=True, eq=False, kw_only=True)
class PageWords:
    """What every page says in its question's own terms. It is plain text, which the page escapes."""

    title: str
    headline: str
    question: str
    caveat: str
    details: Sequence[str]
    assumptions: Sequence[str]
    nouns: Nouns
    scope: Sequence[str] = ()  # under the headline
    sections: Sequence[Section] = ()  # before the assumptions
    items_are_rows: bool = True  # whether an item has values to show, as a target does


@dataclass(frozen=True, eq=False, kw_only=True)
class ReportWords(PageWords, Generic[ItemT]):
    """The further words of a page of intervals."""

    columns: Sequence[ItemColumn[ItemT]]
    item_note: Callable[[ItemT], Sequence[str | UserText]] | None = None  # under each fragile item's heading
    recurring_note: str = ""  # after the sentence that introduces the recurring rows
    budget_columns: Sequence[BudgetColumn] = ()  # after those that every question has
    budget_notes: Sequence[str] = ()
    accuracy: AccuracyCurve | None = None


@dataclass(frozen=True, eq=False)
class Provenance:
    """Where a page's numbers come from, and how they were checked."""

    verification: str
    from_folder: bool  # whether the evidence was read from a folder, or only checked when it was found
    checked_on: dt.date | None  # the day of the last check, if the folder was not checked again for this page
    manifest: Mapping[str, Any]  # as in run.json
    notes: Sequence[str]


@dataclass(frozen=True, eq=False)
class PageContent:
    """One run, as every page shows it."""

    words: PageWords
    data: EncodedRows
    verdict: Verdict | None
    provenance: Provenance


@dataclass(frozen=True, eq=False)
class ReportContent(PageContent, Generic[ItemT]):
    """A run with an interval for each item."""

    words: ReportWords[ItemT]
    items: Sequence[ItemT]
    featured: Sequence[int]  # their positions, in the order in which they are shown in detail
    contested: Sequence[ItemT]  # those of the items that the shares are of
    budgets: Sequence[Sequence[str]]  # the table's header, then its rows
    groups: Section | None
    recurring: Sequence[tuple[Any, int]]  # the id of a training row or a source, and the number of its sets


@dataclass(frozen=True, eq=False)
class MetricCurves:
    """A metric's figures at each budget, from 0. One that is not known is NaN."""

    name: str
    budgets: np.ndarray
    proven: np.ndarray
    attacked: np.ndarray
    random: np.ndarray
    required: float | None = None


@dataclass(frozen=True, eq=False)
class MetricContent(PageContent):
    """A run with a metric's figures for each budget."""

    curves: MetricCurves
    table: Sequence[Sequence[str]]  # the header, then a row for each budget
    table_notes: Sequence[str]
    sets: Sequence[tuple[str, RowSet]]  # each under its heading
