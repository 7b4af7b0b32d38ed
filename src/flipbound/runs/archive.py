"""A Dataset as the two files of a run folder: arrays in data.npz, and ids and names in names.json."""

import hashlib
import json
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse

from ..data.dataset import Dataset, Matrix

NAMES = ("classes", "row_ids", "target_ids", "feature_names")


def arrays(dataset: Dataset) -> dict[str, np.ndarray]:
    stored = {"y": dataset.y, "desired": dataset.desired, "positions": dataset.positions.astype(np.int64)}
    for name, X in (("X", dataset.X), ("targets", dataset.targets)):
        if isinstance(X, np.ndarray):
            stored[name] = X
        else:
            parts = {
                "data": X.data,
                "indices": X.indices.astype(np.int64),
                "indptr": X.indptr.astype(np.int64),
            }
            stored |= {f"{name}_{part}": values for part, values in parts.items()}
    return stored


def names(dataset: Dataset) -> bytes:
    return json.dumps({name: getattr(dataset, name) for name in NAMES}).encode()


def digest(dataset: Dataset) -> str:
    """SHA-256 of everything in the two files, whatever their compression."""
    total = hashlib.sha256(names(dataset))
    for name, values in sorted(arrays(dataset).items()):
        total.update(f"{name} {values.dtype.str} {values.shape}".encode())
        total.update(np.ascontiguousarray(values).reshape(-1).view(np.uint8).data)
    return total.hexdigest()


def read(arrays_path: Path, names_path: Path, manifest: dict[str, Any]) -> Dataset:
    """Raises ValueError, or whatever the file's reader does, unless the checker can take the contents."""
    listed = json.loads(names_path.read_bytes())
    classes, row_ids, target_ids, features = (_tuples(listed[name]) for name in NAMES)
    with np.load(arrays_path, allow_pickle=False) as stored:
        X = _matrix(stored, "X", (len(row_ids), len(features)))
        targets = _matrix(stored, "targets", (len(target_ids), len(features)))
        y, desired, positions = stored["y"], stored["desired"], stored["positions"]
    for signs, ids in ((y, row_ids), (desired, target_ids)):
        if signs.dtype != np.int8 or signs.shape != (len(ids),) or not np.isin(signs, (-1, 1)).all():
            raise ValueError("labels must be +1 or -1, one for each row")
    if len(classes) != 2 or not row_ids or not features:
        raise ValueError("there must be two classes, rows and columns")
    return Dataset(
        X, y, classes, row_ids, targets, desired, target_ids, features,
        tuple(manifest["notes"]), manifest["encoding"], manifest["inputs"], positions,
    )  # fmt: skip


def _tuples(value: Any) -> Any:
    return tuple(map(_tuples, value)) if isinstance(value, list) else value


def _matrix(stored: Any, name: str, shape: tuple[int, int]) -> Matrix:
    if name in stored:
        X = values = np.ascontiguousarray(stored[name])
    else:
        values = stored[f"{name}_data"]
        X = sparse.csr_array((values, stored[f"{name}_indices"], stored[f"{name}_indptr"]), shape=shape)
        X.check_format()
        if not X.has_canonical_format:
            raise ValueError(f"{name} lists a cell twice or out of order")
    if X.shape != shape or values.dtype != np.float64 or not np.isfinite(values).all():
        raise ValueError(f"{name} must hold {shape[0]} x {shape[1]} finite doubles")
    return X
