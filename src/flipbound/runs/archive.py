"""What a run folder's files hold: arrays in data.npz, names in names.json, and gzipped JSON as evidence."""

from __future__ import annotations

import gzip
import hashlib
import json
import zipfile
import zlib
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

import numpy as np
from scipy import sparse

from ..data.dataset import Matrix
from ..evidence.failure import VerificationError


@dataclass(frozen=True, eq=False)
class Archive:
    """Its readers raise ValueError, KeyError or TypeError unless the checker can take the contents."""

    arrays: dict[str, np.ndarray]
    names: dict[str, Any]

    @classmethod
    def of(cls, dataset: Any, arrays: tuple[str, ...], names: tuple[str, ...]) -> Archive:
        """The named attributes of a dataset. A sparse matrix becomes its three CSR arrays."""
        stored = {}
        for name in arrays:
            X = getattr(dataset, name)
            if isinstance(X, np.ndarray):
                stored[name] = X
            else:
                parts = {"data": X.data, "indices": X.indices.astype(np.int64), "indptr": X.indptr.astype(np.int64)}
                stored |= {f"{name}_{part}": values for part, values in parts.items()}
        return cls(stored, {name: getattr(dataset, name) for name in names})

    @classmethod
    def read(cls, arrays: Path, names: Path) -> Archive:
        with np.load(arrays, allow_pickle=False) as stored:
            return cls(
                dict(stored), {key: _tuples(value) for key, value in dict(json.loads(names.read_bytes())).items()}
            )

    def write_names(self, file: IO[bytes]) -> None:
        file.write(json.dumps(self.names).encode())

    def write_arrays(self, file: IO[bytes]) -> None:
        """As numpy.savez_compressed does, but at the fastest level: its own takes many seconds on embeddings."""
        with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as zipped:
            for name, values in self.arrays.items():
                with zipped.open(f"{name}.npy", "w", force_zip64=True) as member:
                    np.save(member, values, allow_pickle=False)

    def digest(self) -> str:
        """SHA-256 of everything in the two files, whatever their compression."""
        total = hashlib.sha256(json.dumps(self.names).encode())
        for name, values in sorted(self.arrays.items()):
            total.update(f"{name} {values.dtype.str} {values.shape}".encode())
            total.update(np.ascontiguousarray(values).reshape(-1).view(np.uint8).data)
        return total.hexdigest()

    def matrix(self, name: str, ids: str) -> Matrix:
        """Rows of finite doubles, one for each of the ids and with a column for each feature name."""
        stored, shape = self.arrays, (len(self.names[ids]), len(self.names["feature_names"]))
        if name in stored:
            X = values = np.ascontiguousarray(stored[name])
        else:
            values = stored[f"{name}_data"]
            X = sparse.csr_array((values, stored[f"{name}_indices"], stored[f"{name}_indptr"]), shape=shape)
            X.check_format()
            if not X.has_canonical_format:
                raise ValueError(f"{name} lists a cell twice or out of order")
        if X.shape != shape or not shape[1] or values.dtype != np.float64 or not np.isfinite(values).all():
            raise ValueError(f"{name} must hold {shape[0]} x {shape[1]} finite doubles")
        return X

    def vector(self, name: str, ids: str, dtype: type, allowed: Any = None) -> np.ndarray:
        values = self.arrays[name]
        if values.dtype != dtype or values.shape != (len(self.names[ids]),):
            raise ValueError(f"{name} must hold one {dtype.__name__} for each of {ids}")
        if allowed is not None and not np.isin(values, allowed).all():
            raise ValueError(f"{name} may hold only {list(allowed)}")
        return values


def _tuples(value: Any) -> Any:
    return tuple(map(_tuples, value)) if isinstance(value, list) else value


def packed(data: dict[str, Any]) -> bytes:
    text = json.dumps(data, separators=(",", ":"), allow_nan=False)
    return gzip.compress(text.encode(), compresslevel=4, mtime=0)  # higher levels gain little here


def unpacked(content: bytes) -> Any:
    try:
        return json.loads(gzip.decompress(content))
    except (OSError, EOFError, zlib.error, ValueError, RecursionError) as error:
        raise VerificationError(f"it is not gzipped JSON ({error})") from None
