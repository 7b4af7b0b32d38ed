"""NumPy archives: reading a part's two arrays, and relabelling or removing training rows."""

import io
import math
import zipfile
from collections.abc import Collection, Mapping

import numpy as np

from flipbound.data.cells import Column
from flipbound.data.options import TableOptions
from flipbound.data.table import LABEL, Table
from flipbound.errors import InputError, counted, listing
from flipbound.utils.memory import ENCODED_BYTES, NAME_BYTES, ROW_BYTES, require_memory


def has_test_part(raw: bytes) -> bool:
    with zipfile.ZipFile(io.BytesIO(raw)) as archive:
        return "X_test.npy" in archive.namelist()


def read(name: str, raw: bytes, options: TableOptions, expected: Collection[str], part: str = "train") -> Table:
    """Read the columns x0, x1, ... and y, from X_<part> and y_<part> or else from X and y."""
    with zipfile.ZipFile(io.BytesIO(raw)) as archive:
        wanted = {f"{array}{suffix}.npy" for array in "Xy" for suffix in ("", f"_{part}", "_test")}
        needed = sum(_memory_for(archive, member) for member in archive.namelist() if member in wanted)
    require_memory(needed, f"Reading {name}", "Use fewer rows or columns.")
    with np.load(io.BytesIO(raw), allow_pickle=False) as arrays:
        suffix = f"_{part}" if f"X_{part}" in arrays else ""
        x_key, y_key = f"X{suffix}", f"y{suffix}"
        if x_key not in arrays or (part == "train" and y_key not in arrays):
            raise InputError(
                f"{name} holds {listing(arrays.files) or 'no arrays'}. "
                "It needs X_train, y_train, X_test and y_test, or X and y."
            )
        X, y = (_array(name, arrays, key) if key in arrays else None for key in (x_key, y_key))
    assert X is not None
    if X.ndim != 2 or 0 in X.shape:
        raise InputError(f"{name}: {x_key} has shape {X.shape}. Save it with one row for each example.")
    columns: dict[str, Column] = {f"x{j}": column for j, column in enumerate(X.T)}
    if y is not None:
        if y.shape not in ((len(X),), (len(X), 1)):
            raise InputError(
                f"{name}: {y_key} has shape {y.shape}, but {x_key} has {len(X):,} rows. Give one label a row."
            )
        columns[LABEL] = y.ravel()
    note = f"{name}: NumPy archive; {x_key} has {counted(len(X), 'row')} of {X.dtype}."
    return Table(f"{name} ({x_key})", columns, np.arange(len(X)), "row", (note,), {"labels": y_key})


def relabel(raw: bytes, table: Table, label: str, donors: Mapping[int, int]) -> bytes:
    order = np.arange(len(table))
    order[list(donors)] = list(donors.values())
    return _with_rows(raw, [table.reading["labels"]], order)


def remove(raw: bytes, table: Table, rows: np.ndarray) -> bytes:
    labels = table.reading["labels"]
    return _with_rows(raw, [labels, "X" + labels[1:]], np.delete(np.arange(len(table)), rows))


def _with_rows(raw: bytes, keys: list[str], rows: np.ndarray) -> bytes:
    """Return a copy in which these arrays have these of their rows."""
    out = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(raw)) as archive, zipfile.ZipFile(out, "w") as copy:
        for member in archive.infolist():
            content = archive.read(member)
            if member.filename.removesuffix(".npy") in keys:
                saved = io.BytesIO()
                np.save(saved, np.load(io.BytesIO(content), allow_pickle=False)[rows], allow_pickle=False)
                content = saved.getvalue()
            copy.writestr(member, content)
    return out.getvalue()


def _memory_for(archive: zipfile.ZipFile, member: str) -> int:
    """Estimate an array's memory from the shape in its header: as stored, among the chosen rows, and encoded."""
    with archive.open(member) as stream:
        old = np.lib.format.read_magic(stream) == (1, 0)
        shape, _, dtype = (np.lib.format.read_array_header_1_0 if old else np.lib.format.read_array_header_2_0)(stream)
    cells = (2 * dtype.itemsize + ENCODED_BYTES) * math.prod(shape)
    return cells + (ROW_BYTES * shape[0] + NAME_BYTES * shape[1] if len(shape) == 2 else 0)


def _array(name: str, arrays: Mapping[str, np.ndarray], key: str) -> np.ndarray:
    try:
        return arrays[key]
    except ValueError as error:
        if "allow_pickle" not in str(error):
            raise
        raise InputError(
            f"{name}: {key} holds pickled objects, and loading those can run code. "
            "Save it as numbers or strings, for example with astype(float) or astype(str)."
        ) from None
