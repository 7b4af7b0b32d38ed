"""Tables to feature matrices: decide each column's kind, encode it, and join the results."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from flipbound.data.encoding.blocks import MISSING_LEVEL, Block, category_block, numeric_block, refuse_empty
from flipbound.data.encoding.frames import as_frames
from flipbound.data.encoding.numerals import Numerals
from flipbound.data.encoding.quantities import decimal_marks, is_typed, numbers_in, numbers_of, refuse_bare_percentages
from flipbound.data.encoding.text import text_block
from flipbound.data.encoding.times import days_of, typed_kind, written_kind
from flipbound.data.options import Embedding
from flipbound.data.table import Table
from flipbound.errors import InputError, counted, listing, quoted
from flipbound.utils.matrices import Matrix
from flipbound.utils.memory import require_memory

__all__ = ["Features", "as_frames", "encode", "numbers_of"]

DENSE_CELLS = 10_000_000  # 80 MB: up to here dense products win, however many zeros there are
DENSE_SHARE = 0.25  # with more nonzeros than this, sparse storage saves too little to pay for slower products
DENSE_BYTES, SPARSE_BYTES = 8, 40  # a cell; a stored value, with its index and the copies made in joining
UNITS = {"date": ", as days since 1970", "duration": ", as days"}
SMALLER = "Use fewer rows or columns, or a machine with more memory."


@dataclass(frozen=True, eq=False)
class Features:
    X: Matrix
    targets: Matrix
    names: tuple[str, ...]
    encoding: dict[str, Any]
    notes: tuple[str, ...]


def encode(
    train: Table,
    targets: Table,
    categorical: Collection[str] = (),
    prose: Collection[str] = (),
    decimal: str | None = None,
    embedding: Embedding | None = None,
) -> Features:
    """Encode two tables that have the same columns. Only the training rows decide kinds and fill values."""
    if not train.columns:
        raise InputError(f"{train.name} has no feature columns. Give it at least one besides the label.")
    stored_sparse = {name for name, column in train.columns.items() if isinstance(column.dtype, pd.SparseDtype)}
    n_cells = (len(train) + len(targets)) * (len(train.columns) - len(stored_sparse))
    require_memory(2 * DENSE_BYTES * n_cells, f"Encoding {train.name}", SMALLER)

    blocks: dict[str, Block] = {}
    written: dict[str, Numerals] = {}
    for name, column in train.columns.items():
        if name in prose:
            blocks[name] = text_block(name, train, targets, embedding)
        elif name in categorical or isinstance(column.dtype, pd.CategoricalDtype):
            blocks[name] = category_block(name, train, targets, train.cells(name), declared=True)
        elif not is_typed(column):
            if kind := typed_kind(column) or written_kind(cells := train.cells(name)):
                days = days_of(train, name, kind), days_of(targets, name, kind)
                blocks[name] = numeric_block(name, *days, train, kind)
            elif (numerals := Numerals.of(cells)).is_numeric():
                _refuse_padded_ids(name, numerals, train)
                written[name] = numerals
            else:
                blocks[name] = category_block(name, train, targets, cells, declared=False)

    numeric = [name for name in train.columns if name not in blocks]
    written_targets = {n: Numerals.of(targets.cells(n)) for n in numeric if not is_typed(targets.columns[n])}
    marks = (decimal, decimal) if decimal else decimal_marks(train, written, targets, written_targets)
    for name in numeric:
        if name in written and name in written_targets:
            refuse_empty(name, written[name].gap, written_targets[name].gap, train)
        ours = numbers_in(train, name, written, marks[0], training=True)
        theirs = numbers_in(targets, name, written_targets, marks[1])
        refuse_bare_percentages(name, [(train, ours, written), (targets, theirs, written_targets)])
        block = numeric_block(name, ours, theirs, train, "numeric")
        if name in stored_sparse:
            block = Block(
                block.names,
                sparse.csc_array(block.values[:, None]),
                block.encoding,
                block.notes,
                block.filled,
            )
        blocks[name] = block

    blocks = {name: blocks[name] for name in train.columns}
    X, T = _join(
        list(blocks.values()), len(train), len(targets), keep_sparse=bool((prose and not embedding) or stored_sparse)
    )
    commas = dict.fromkeys(t.name for t, mark in zip((train, targets), marks, strict=True) if mark == "," and len(t))
    notes = [*(f"{name}: numbers have a decimal comma." for name in commas), *_describe(blocks)]
    names = _distinct([name for block in blocks.values() for name in block.names])
    return Features(X, T, names, {name: block.encoding for name, block in blocks.items()}, tuple(notes))


def compact(matrix: sparse.csr_array) -> sparse.csr_array:
    """With 32-bit indices where they suffice, as several of scikit-learn's solvers take no others."""
    if max(matrix.nnz, *matrix.shape) < 2**31:
        matrix.indices, matrix.indptr = matrix.indices.astype(np.int32), matrix.indptr.astype(np.int32)
    return matrix


def fill_note(filled: tuple[int, int], rule: str) -> list[str]:
    sides = zip(filled, ("training", "target"), strict=True)
    cells = " and ".join(counted(n, f"missing {side} cell") for n, side in sides if n)
    return [f"Filled {cells} with {rule}."] if cells else []


def _refuse_padded_ids(name: str, numerals: Numerals, train: Table) -> None:
    values = numerals.cells.values
    codes = len(values) == len(train) and all(isinstance(v, str) and v.strip().isdecimal() for v in values)
    if codes and any(v.strip().startswith("0") and len(v.strip()) > 1 for v in values):
        cure = f"Pass --id {quoted(name)}" if train.reading else "Make it the index"
        raise InputError(
            f"{train.name}, column {quoted(name)}: values such as {quoted(min(values))}, all different, look "
            f"like ids. {cure}, or {train.leave_out(name)}. If they are quantities, remove the leading zeros."
        )


def _join(blocks: list[Block], m: int, n: int, keep_sparse: bool) -> tuple[Matrix, Matrix]:
    d = sum(len(block.names) for block in blocks)
    what = f"A table of {m + n:,} rows and {d:,} features"
    stored = sum(block.values.size for block in blocks)
    if keep_sparse or (m * d > DENSE_CELLS and stored < DENSE_SHARE * (m + n) * d):
        require_memory(SPARSE_BYTES * stored, what, SMALLER)
        parts = [sparse.csc_array(b.values[:, None] if b.values.ndim == 1 else b.values) for b in blocks]
        both = sparse.csr_array(sparse.hstack(parts, format="csc"))
        both.sum_duplicates()
        return compact(both[:m]), compact(both[m:])
    require_memory(DENSE_BYTES * (m + n) * d, what, SMALLER)
    dense, j = np.zeros((m + n, d)), 0
    for block in blocks:
        if isinstance(block.values, np.ndarray):
            dense[:, j : j + len(block.names)] = block.values.reshape(m + n, -1)
        else:
            entries = block.values.tocoo()
            dense[entries.row, j + entries.col] = entries.data
        j += len(block.names)
    return dense[:m], dense[m:]


def _describe(blocks: dict[str, Block]) -> list[str]:
    notes = []
    rules = {
        "numeric": "the training column's lower median",
        "date": "the training column's lower median",
        "duration": "the training column's lower median",
        "categorical": f"the category {MISSING_LEVEL!r}",
    }
    for kind, rule in rules.items():
        group = {name: block for name, block in blocks.items() if block.encoding["kind"] == kind}
        if group:
            width = sum(len(block.names) for block in group.values())
            how = f", one-hot as {counted(width, 'feature')}" if kind == "categorical" else UNITS.get(kind, "")
            notes.append(f"{counted(len(group), f'{kind} column')}{how}: {listing(group)}.")
            ours, theirs = map(sum, zip(*(block.filled for block in group.values()), strict=True))
            gappy = listing(name for name, block in group.items() if any(block.filled))
            notes += fill_note((ours, theirs), f"{rule}, in {gappy}")
    return notes + [note for block in blocks.values() for note in block.notes]


def _distinct(names: list[str]) -> tuple[str, ...]:
    """A column may itself be called ``city=Oslo``; the later of two such names gets a prime."""
    taken: dict[str, None] = {}
    for name in names:
        while name in taken:
            name += "'"
        taken[name] = None
    return tuple(taken)
