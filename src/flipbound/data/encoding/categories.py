"""A column of categories as one feature for each level, unless it looks like ids, prose or misread text."""

import re
from collections import Counter
from dataclasses import replace
from functools import cached_property

import numpy as np
import pandas as pd
from scipy import sparse

from flipbound.data.cells import meaning, sort_key
from flipbound.data.encoding.columns import ColumnEncoder, are_levels
from flipbound.data.encoding.spellings import Spellings, likeness
from flipbound.data.encoding.times import level_kind, levels_of, written_kind
from flipbound.data.table import Cells
from flipbound.errors import counted, listing, quoted
from flipbound.utils.matrices import Matrix

MISSING_LEVEL = "?"
FEW_LEVELS = 10  # up to here a small table may well have a level for every other row
FEW_ROWS = 3  # and up to here a level for every row
UNREAD = re.compile(  # 5 kg, 2.5cm, XAU 5, 5 marca 2024, Mar-24
    r"-?\d[\d.,]*( |(?<=[.,]\d)|(?<=[.,]\d\d))[^\d\s]{1,8}|[A-Z]{3} -?\d[\d.,]*|\d\d?\.? \D{3,16} \d{4}"
    r"|(Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)[- ]\d\d?"
)


class CategoryEncoder(ColumnEncoder):
    """An encoder of categories. ``exact`` in its state keeps spellings apart, as the user or format 2 asks."""

    @cached_property
    def written(self) -> list[Cells]:
        return [levels_of(reader.cells(self.name), self.state.get("times")) for reader in self.readers]

    @cached_property
    def chosen(self) -> list[dict[str, str]]:
        """For each reader, the level of each spelling. A model's levels come first, and then the training rows'."""
        known, chosen = list(self.state["levels"]), []
        for cells in self.written:
            if self.state.get("exact") or self._spellings(cells).exact:
                chosen.append(dict(zip(cells.values, _respelled(cells.values, known), strict=True)))
            else:
                counts = dict(zip(cells.values, cells.counts().tolist(), strict=True))
                chosen.append(self._spellings(cells).chosen(counts, known))
            known = known or list(dict.fromkeys(chosen[0].values()))
        return chosen

    @cached_property
    def cells(self) -> list[Cells]:
        pairs = zip(self.written, self.chosen, strict=True)
        return [replace(cells, values=[chosen[value] for value in cells.values]).as_text() for cells, chosen in pairs]

    @property
    def levels(self) -> list[str]:
        return self.state["levels"] + self.state.get("unseen", [])

    def fit(self) -> list[str]:
        train = self.readers[0]
        declared = self.name in train.table.declared or train.table.columns[self.name].dtype == "category"
        self.state |= {"levels": [], "unseen": []}
        if declared and (times := level_kind(train.cells(self.name))):
            self.state["times"] = times
        if self._spellings(self.written[0]).exact:
            self.state["exact"] = True
        if not declared:  # first, as merging would ask about ids that differ in case
            _refuse_non_category(self.written[0])
        ours, theirs = self.cells
        seen = sorted(ours.values, key=sort_key)
        unseen = sorted(set(theirs.values) - set(seen), key=sort_key)
        if not declared:
            _refuse_unread_dates(ours, theirs, seen, unseen)
        _refuse_garbled(ours, theirs, unseen)
        self.state["levels"] = [level or MISSING_LEVEL for level in seen]
        self.state["unseen"] = [level or MISSING_LEVEL for level in unseen]
        note = f"only targets have {counted(len(unseen), 'level')}; each gets its own feature."
        return self._merged() + ([f"Column {quoted(self.name)}: {note}"] if unseen else [])

    def transform(self) -> Matrix:
        index = pd.Index(self.levels, dtype=object)
        codes = np.concatenate([index.get_indexer(self._spelled(cells))[cells.codes] for cells in self.cells])
        known = codes >= 0
        starts = np.r_[0, known.cumsum()]
        return sparse.csr_array((np.ones(starts[-1]), codes[known], starts), (len(codes), len(index)))

    def feature_names(self) -> list[str]:
        return [f"{self.name}={level}" for level in self.levels]

    def is_sound(self) -> bool:
        return are_levels(self.levels) and self.state.get("times") in (None, "date", "duration")

    def filled(self) -> list[int]:
        return [int(cells.counts()[cells.values.index("")]) if "" in cells.values else 0 for cells in self.cells]

    def remarks(self) -> list[str]:
        known = set(self.state["levels"])
        new = [level for level in self._spelled(self.cells[0]) if level not in known]
        note = f"Column {quoted(self.name)}: training had no {listing(new)}, which add nothing to a score."
        return self._merged() + ([note] if new else [])

    def _spelled(self, cells: Cells) -> list[str]:
        return [level or MISSING_LEVEL for level in cells.values]

    def _spellings(self, cells: Cells) -> Spellings:
        return Spellings.of_column(cells.table, self.name)

    def _merged(self) -> list[str]:
        chosen = {spelling: level for each in self.chosen for spelling, level in each.items()}
        return [] if self.state.get("exact") else self._spellings(self.written[0]).notes(chosen)


def _respelled(levels: list[str], known: list[str]) -> list[str]:
    """Spell the levels as the known ones: another program may have written 1.0 for 1, or TRUE for True."""
    meanings = Counter(map(meaning, known))
    spellings = {meaning(level): level for level in known if meanings[meaning(level)] == 1}
    return [spellings.get(meaning(level), level) for level in levels]


def _refuse_non_category(cells: Cells) -> None:
    train, name, levels, m = cells.table, cells.name, len(set(map(likeness, cells.values))), len(cells.table)
    leave_out = train.leave_out(name)
    if levels == m > FEW_ROWS or (levels > FEW_LEVELS and 2 * levels >= m):
        if 2 * sum(UNREAD.fullmatch(level) is not None for level in cells.values) > levels:
            fault = f"values such as {quoted(max(cells.values, key=len))} are not read as numbers or dates."
            cure = f"Write amounts without their unit and dates like 2024-03-15, or {leave_out}."
            raise train.error(name, f"{fault} {cure}")
        cure = f"Name it with --id if it holds ids or --text if it holds prose, or {leave_out}"
        raise train.error(
            name,
            f"{levels:,} different texts in {m:,} rows look like ids or free text, and a feature for each would "
            f"make any table separable. {cure if train.reading else 'Make it the index, or drop it'}. "
            f"If they are categories, {train.make_categorical(name)}.",
        )
    if train.reading and {level.lower() for level in cells.values} == {"train", "test"}:
        raise train.error(name, f"it marks training and test rows. Pass --split {quoted(name)}, or {leave_out}.")


def _refuse_unread_dates(ours: Cells, theirs: Cells, seen: list[str], unseen: list[str]) -> None:
    if unseen and set(theirs.values) <= {*unseen, ""} and written_kind(theirs) == "date":
        fault = f"the targets hold dates, but values such as {quoted(seen[-1])} are not read as dates."
        raise ours.table.error(ours.name, f"{fault} Write them like 2024-03-15.")


def _refuse_garbled(ours: Cells, theirs: Cells, unseen: list[str]) -> None:
    """Refuse a new category that may be a known one, misread under the code page assumed for one file."""
    one_assumed = ours.table.reading.get("assumed") != theirs.table.reading.get("assumed")
    foreign = [level for level in unseen if not level.isascii()]
    if one_assumed and foreign and not all(level.isascii() for level in ours.values):
        fault = f"{listing(foreign)} is not in {ours.table.name}, and only one of the files is Unicode."
        raise theirs.table.error(ours.name, f"{fault} Name the other's code page with --encoding, such as cp1252.")
