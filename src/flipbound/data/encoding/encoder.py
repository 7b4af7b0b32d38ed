"""Tables to feature matrices. Training rows, targets and a saved model's new rows take the same path."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd
from scipy import sparse

from flipbound.data.dataset import Dataset, Encoding, width
from flipbound.data.encoding.categories import MISSING_LEVEL, CategoryEncoder
from flipbound.data.encoding.columns import ColumnEncoder, QuantityEncoder
from flipbound.data.encoding.reader import ColumnReader, settle_marks
from flipbound.data.encoding.sparse import fill_gaps, fit_sparse, new_sparse_rows
from flipbound.data.encoding.text import EmbeddingEncoder, TfidfEncoder
from flipbound.data.table import FEATURES, Table, align
from flipbound.errors import InputError, counted, listing, quoted
from flipbound.utils.matrices import Matrix, compact
from flipbound.utils.memory import require_memory
from flipbound.utils.storage import DENSE_BYTES, SMALLER, SPARSE_BYTES, is_worth_dense

KINDS: dict[str, type[ColumnEncoder]] = {
    "numeric": QuantityEncoder,
    "date": QuantityEncoder,
    "duration": QuantityEncoder,
    "categorical": CategoryEncoder,
    "text": TfidfEncoder,
    "embedding": EmbeddingEncoder,
}
UNITS = {"numeric": "", "date": ", as days since 1970", "duration": ", as days", "categorical": ", one-hot as {}"}
MEDIAN = "the training column's lower median"


@dataclass
class Encoder:
    """An encoder of tables. ``encoding`` is all that it learns and saves. ``notes`` are on the last rows seen."""

    encoding: Encoding = field(default_factory=dict)
    feature_names: tuple[str, ...] = ()
    notes: list[str] = field(default_factory=list)

    def fit_transform(self, train: Table, targets: Table) -> tuple[Matrix, Matrix]:
        """Encode both. Training rows decide kinds and fill values; targets only add features for their categories."""
        if FEATURES in train.columns:
            X, T, self.encoding = fit_sparse(train, targets)
            self.feature_names = tuple(self.encoding)
            filled_cells = [fill_gaps(rows, self.encoding) for rows in (X, T)]
            self.notes = [f"{counted(X.shape[1], 'numeric column')}, sparse.", *_fill_note(filled_cells, MEDIAN)]
            return X, T
        if not train.columns:
            raise InputError(f"{train.name} has no feature columns. Give it at least one besides the label.")
        stored_sparse = {name for name, column in train.columns.items() if isinstance(column.dtype, pd.SparseDtype)}
        n_cells = (len(train) + len(targets)) * (len(train.columns) - len(stored_sparse))
        require_memory(2 * DENSE_BYTES * n_cells, f"Encoding {train.name}", SMALLER)

        readers = ColumnReader(train, training=True), ColumnReader(targets)
        self.encoding = {n: dict(train.declared.get(n) or {"kind": readers[0].kind(n)}) for n in train.columns}
        settle_marks(readers, self._of_kind("numeric"))
        parts, names, notes, filled = [], [], [], {}
        for name in self.encoding:
            column = self._column(name, readers)
            notes += column.fit()
            names += column.feature_names()
            filled[name] = column.filled()
            parts.append(sparse.csc_array(column.transform()) if name in stored_sparse else column.transform())
        commas = dict.fromkeys(reader.table.name for reader in readers if reader.mark == "," and len(reader.table))
        self.notes = [*(f"{name}: numbers have a decimal comma." for name in commas), *self._summary(filled), *notes]
        self.feature_names = _distinct(names)
        return _join(parts, len(train), keep_sparse=bool(stored_sparse or self._of_kind("text")))

    def transform(self, table: Table) -> Matrix:
        """Encode new rows, matched by column name. A category that fitting did not see has no feature."""
        self.notes = []
        if FEATURES in table.columns:
            return new_sparse_rows(table, self.encoding)
        readers = [ColumnReader(align(table, self.encoding, fitted=True)[0])]
        settle_marks(readers, self._of_kind("numeric"))
        parts = []
        for name in self.encoding:
            column = self._column(name, readers)
            parts.append(column.transform())
            self.notes += column.remarks()
        return _join(parts, len(table), keep_sparse=any(map(sparse.issparse, parts)))[0]

    def checked_width(self) -> int:
        """Count the features. Raises ValueError, KeyError or TypeError if a saved encoding cannot be used."""
        for name, state in self.encoding.items():
            if state["kind"] not in KINDS:
                raise ValueError(f"unknown kind of column {quoted(state['kind'])}")
            if not self._column(name, ()).is_sound():
                raise ValueError(f"the encoding of column {quoted(name)} is damaged")
        return sum(map(width, self.encoding.values()))

    def _column(self, name: str, readers: Sequence[ColumnReader]) -> ColumnEncoder:
        return KINDS[self.encoding[name]["kind"]](name, self.encoding[name], readers)

    def _of_kind(self, kind: str) -> list[str]:
        return [name for name, state in self.encoding.items() if state["kind"] == kind]

    def _summary(self, filled: dict[str, list[int]]) -> list[str]:
        notes = []
        for kind, unit in UNITS.items():
            if names := self._of_kind(kind):
                features = counted(sum(width(self.encoding[name]) for name in names), "feature")
                notes.append(f"{counted(len(names), f'{kind} column')}{unit.format(features)}: {listing(names)}.")
                rule = f"the category {MISSING_LEVEL!r}" if kind == "categorical" else MEDIAN
                gappy = listing(name for name in names if any(filled[name]))
                notes += _fill_note(np.sum([filled[name] for name in names], axis=0).tolist(), f"{rule}, in {gappy}")
        return notes


def encoded(data: Dataset[Table]) -> Dataset[Matrix]:
    """Encode a dataset, with numbers for dates, categories one-hot and gaps filled."""
    encoder = Encoder()
    held = data.holding(*encoder.fit_transform(data.X, data.targets))
    notes = (*data.notes, *encoder.notes)
    return replace(held, feature_names=encoder.feature_names, encoding=encoder.encoding, notes=notes)


def _fill_note(filled: list[int], rule: str) -> list[str]:
    sides = zip(filled, ("training", "target"), strict=True)
    cells = " and ".join(counted(n, f"missing {side} cell") for n, side in sides if n)
    return [f"Filled {cells} with {rule}."] if cells else []


def _join(parts: list[Matrix], m: int, keep_sparse: bool) -> tuple[Matrix, Matrix]:
    """Put the columns' features side by side, and return their first m rows and the rest."""
    n, d, stored = parts[0].shape[0], sum(part.shape[1] for part in parts), sum(part.size for part in parts)
    what = f"A table of {n:,} rows and {d:,} features"
    if keep_sparse or not is_worth_dense(m * d, stored / max(n * d, 1)):
        require_memory(SPARSE_BYTES * stored, what, SMALLER)
        both = sparse.csr_array(sparse.hstack(list(map(sparse.csc_array, parts)), format="csc"))
        both.sum_duplicates()
        return compact(both[:m]), compact(both[m:])
    require_memory(DENSE_BYTES * n * d, what, SMALLER)
    joined, j = np.zeros((n, d)), 0
    for part in parts:
        if isinstance(part, np.ndarray):
            joined[:, j : j + part.shape[1]] = part
        else:
            entries = part.tocoo()
            joined[entries.row, j + entries.col] = entries.data
        j += part.shape[1]
    return joined[:m], joined[m:]


def _distinct(names: list[str]) -> tuple[str, ...]:
    """Add a prime to the later of two equal names, since a column may itself be called ``city=Oslo``."""
    taken: dict[str, None] = {}
    for name in names:
        while name in taken:
            name += "'"
        taken[name] = None
    return tuple(taken)
