"""The training file with some labels flipped, and all else as it was."""

import gzip
from collections.abc import Mapping
from dataclasses import fields, replace
from pathlib import Path

import numpy as np

from flipbound.data.cells import Column
from flipbound.data.dataset import Dataset
from flipbound.data.files import ids_in
from flipbound.data.formats.file import File, format_of
from flipbound.data.formats.plaintext import GZIP
from flipbound.data.labels import choose_classes
from flipbound.data.options import TableOptions
from flipbound.data.table import Table
from flipbound.errors import InputError
from flipbound.utils.output import require_new, write_new
from flipbound.utils.privacy import derived_from


def require_copy(train: Path, out: Path) -> None:
    if out.exists() and out.resolve() == train.resolve():
        raise InputError(f"{out} is the training file. Give --out a new name.")
    require_new(out)
    if format_of(out) != format_of(train):
        raise InputError(
            f"The copy has the format of {train.name}. Give --out the ending {''.join(train.suffixes[-2:]) or '.csv'}."
        )


def write_poisoned(data: Dataset, train: Path, flips: Mapping[int, int], out: Path) -> None:
    """Write ``train`` to the new file ``out``. ``flips`` maps rows of the dataset to positions in its classes.

    A changed cell gets a copy of a label cell of its new class, so it keeps the file's type and spelling.
    The copy is read back, and kept only if it differs from ``train`` in those labels and nothing else.
    """
    require_copy(train, out)
    source, file = data.source, File.open(train)
    assert source is not None
    if file.sha256 != source["train"]["sha256"]:
        raise InputError(f"{train} differs from the {source['train']['name']} that was analysed. Give the original.")

    def refusal(fault: str) -> InputError:
        return InputError(f"{out} was not written: {fault}.")

    def require(holds: object, fault: str) -> None:
        if not holds:
            raise refusal(f"{fault}. Repeat the analysis of {train.name} in a new folder")

    known = {field.name for field in fields(TableOptions)} - {"embedding"}
    options = TableOptions(**{key: value for key, value in source["options"].items() if key in known}).checked()
    options = replace(options, header=options.header is not False)  # the analysis has settled any doubt
    require(options.label is not None, "the run names no label column")
    table, positions, donors = file.table(options, source["expected"]), data.positions, source["donors"]
    label = table.require(options.label or "", "--label")
    require(positions[-1] < len(table), "the run has rows that the file does not")
    require(len(donors) == len(data.classes) and np.isin(donors, positions).all(), "the run's donors are not its rows")

    rows, old = table.take(positions), np.maximum(data.y, 0).astype(int)  # the first class is 0 or -1
    classes = choose_classes(rows.texts(label), options, many=len(data.classes) > 2)
    require(ids_in(rows, positions, options.id) == data.row_ids, "the file's ids are not the run's")
    require(np.array_equal(classes.codes(rows.texts(label), True), old), "the file's labels are not the run's")

    copied = {int(positions[row]): donors[code] for row, code in flips.items()}
    content = file.module.relabel(file.raw, table, label, copied)
    if out.suffix.lower() == ".gz" or (file.raw.startswith(GZIP) and out.suffix == train.suffix):
        content = gzip.compress(content, compresslevel=6, mtime=0)  # level 9 takes far longer for little

    new = old.copy()
    new[list(flips)] = list(flips.values())
    try:
        copy = replace(file, name=out.name, raw=content).table(options, source["expected"])
        intended = _changed_rows(table, copy, label) == sorted(copied)
        intended = intended and np.array_equal(classes.codes(copy.take(positions).texts(label), True), new)
    except InputError:
        intended = False
    if not intended:
        raise refusal(
            f"read back, it does not differ from {train.name} in just the intended labels. Save {train.name} "
            "again as plain CSV, and repeat the analysis in a new folder"
        )
    with derived_from([train]):
        write_new(out, content)


def _changed_rows(table: Table, copy: Table, label: str) -> list[int] | None:
    """The rows whose labels differ, or None if anything else does."""
    if list(copy.columns) != list(table.columns) or len(copy) != len(table):
        return None
    if any(_cells(column) != _cells(copy.columns[name]) for name, column in table.columns.items() if name != label):
        return None
    before, after = (np.array(side.texts(label).rows(), object) for side in (table, copy))
    return np.flatnonzero(before != after).tolist()


def _cells(column: Column) -> str | bytes:
    """Equal for equal columns, also where they hold NaN, lists or records."""
    cells = np.asarray(column)
    return repr(cells.tolist()) if cells.dtype == object else cells.tobytes()
