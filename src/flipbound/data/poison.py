"""The training file with some labels flipped or some rows removed, and all else as it was."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, fields, replace
from functools import partial
from pathlib import Path

import numpy as np
from scipy import sparse

from flipbound.data.cells import Column
from flipbound.data.dataset import Dataset
from flipbound.data.files import ids_in
from flipbound.data.formats.compression import COMPRESSIONS, compression_of
from flipbound.data.formats.file import File, format_of
from flipbound.data.labels import Classes, choose_classes
from flipbound.data.options import TableOptions
from flipbound.data.table import Table
from flipbound.errors import InputError
from flipbound.utils.output import require_new, write_new
from flipbound.utils.privacy import derived_from


def require_copy(train: Path, out: Path) -> None:
    if out.exists() and out.resolve() == train.resolve():
        raise InputError(f"{out} is the training file. Give --out a new name.")
    require_new(out)
    if format_of(train) == "stata":
        raise InputError(
            f"{train.name} is a Stata file, which is read but not written. To get a copy, export it as CSV or "
            "Parquet, and run the analysis on that."
        )
    if format_of(out) != format_of(train):
        raise InputError(
            f"The copy has the format of {train.name}. Give --out the ending {''.join(train.suffixes[-2:]) or '.csv'}."
        )


def write_poisoned(data: Dataset, train: Path, flips: Mapping[int, int], out: Path) -> None:
    """Write ``train`` to the new file ``out``. ``flips`` maps rows of the dataset to positions in its classes.

    A changed cell gets a copy of a label cell of its new class, so it keeps the file's type and spelling.
    The copy is read back, and kept only if it differs from ``train`` in those labels and nothing else.
    """
    original = Original.checked(data, train, out)
    table, label, positions = original.table, original.label, data.positions
    copied = {int(positions[row]): original.donors[code] for row, code in flips.items()}
    new = _codes(data)
    new[list(flips)] = list(flips.values())

    def is_intended(copy: Table) -> bool:
        if not _same_cells(table, copy, but=label):
            return False
        before, after = (np.array(side.texts(label).rows(), object) for side in (table, copy))
        codes = original.classes.codes(copy.take(positions).texts(label), True)
        return np.flatnonzero(before != after).tolist() == sorted(copied) and np.array_equal(codes, new)

    original.write(original.file.module.relabel(original.file.raw, table, label, copied), is_intended, "labels")


def write_without(data: Dataset, train: Path, rows: np.ndarray, out: Path) -> None:
    """Write ``train`` to the new file ``out`` without these rows of the dataset. It is read back in the same way."""
    original, removed = Original.checked(data, train, out), data.positions[rows]
    rest = original.table.take(np.delete(np.arange(len(original.table)), removed))
    content = original.file.module.remove(original.file.raw, original.table, removed)
    original.write(content, lambda copy: _same_cells(rest, copy), "rows")


@dataclass(frozen=True, eq=False)
class Original:
    """The training file, known to be the one that was analysed, and the place for its copy."""

    path: Path
    out: Path
    file: File
    read: Callable[[File], Table]
    table: Table
    label: str
    classes: Classes
    donors: list[int]

    @classmethod
    def checked(cls, data: Dataset, train: Path, out: Path) -> Original:
        require_copy(train, out)
        source, file = data.source, File.open(train)
        assert source is not None
        if file.sha256 != source["train"]["sha256"]:
            raise InputError(
                f"{train} differs from the {source['train']['name']} that was analysed. Give the original."
            )

        def require(holds: object, fault: str) -> None:
            if not holds:
                raise InputError(
                    f"{out} was not written: {fault}. Repeat the analysis of {train.name} in a new folder."
                )

        known = {field.name for field in fields(TableOptions)} - {"embedding"}
        options = TableOptions(**{key: value for key, value in source["options"].items() if key in known}).checked()
        options = replace(options, header=options.header is not False)  # the analysis has settled any doubt
        require(options.label is not None, "the run names no label column")
        read = partial(File.table, options=options, expected=source["expected"])
        table, positions, donors = read(file), data.positions, source["donors"]
        label = table.require(options.label or "", "--label")
        require(positions[-1] < len(table), "the run has rows that the file does not")
        require(
            len(donors) == len(data.classes) and np.isin(donors, positions).all(), "the run's donors are not its rows"
        )

        rows = table.take(positions)
        classes = choose_classes(rows.texts(label), options, many=len(data.classes) > 2)
        require(ids_in(rows, positions, options.id) == data.row_ids, "the file's ids are not the run's")
        codes = classes.codes(rows.texts(label), True)
        require(np.array_equal(codes, _codes(data)), "the file's labels are not the run's")
        return cls(train, out, file, read, table, label, classes, donors)

    def write(self, content: bytes, is_intended: Callable[[Table], bool], changed: str) -> None:
        train, out = self.path, self.out
        as_original = compression_of(self.file.raw) if out.suffix == train.suffix else None
        # A workbook and an npz file are zip archives of their own.
        if format_of(out) == "delimited" and (compression := COMPRESSIONS.get(out.suffix.lower(), as_original)):
            content = compression.compress(content, out.stem)
        try:
            intended = is_intended(self.read(replace(self.file, name=out.name, raw=content)))
        except InputError:
            intended = False
        if not intended:
            raise InputError(
                f"{out} was not written: read back, it does not differ from {train.name} in just the intended "
                f"{changed}. Save {train.name} again as plain CSV, and repeat the analysis in a new folder."
            )
        with derived_from([train]):
            write_new(out, content)


def _codes(data: Dataset) -> np.ndarray:
    return np.maximum(data.y, 0).astype(int)  # the first class is 0 or -1


def _same_cells(table: Table, copy: Table, but: str | None = None) -> bool:
    if list(copy.columns) != list(table.columns) or len(copy) != len(table):
        return False
    return all(_are_equal(column, copy.columns[name]) for name, column in table.columns.items() if name != but)


def _are_equal(ours: Column, theirs: Column) -> bool:
    """Compare columns, which may hold NaN, lists or records, or differ in type because one lost its last gap."""
    if sparse.issparse(ours):  # its width is that of its last feature, which may have gone
        return all(np.array_equal(getattr(ours, p), getattr(theirs, p), True) for p in ("indptr", "indices", "data"))
    a, b = np.asarray(ours), np.asarray(theirs)
    return a.tobytes() == b.tobytes() if a.dtype == b.dtype != object else repr(a.tolist()) == repr(b.tolist())
