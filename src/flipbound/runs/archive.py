"""What a run folder's files hold: arrays in data.npz, names in names.json, and gzipped JSON as evidence."""

from __future__ import annotations

import gzip
import hashlib
import json
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

import msgspec
import numpy as np
from scipy import sparse

from flipbound.errors import VerificationError
from flipbound.report.content import EncodedRows
from flipbound.utils.matrices import Matrix, blocks


@dataclass(frozen=True, eq=False)
class Archive:
    """A run's arrays and names. Its readers raise ValueError, KeyError or TypeError on what the checker cannot take."""

    arrays: dict[str, np.ndarray]
    names: dict[str, Any]

    @classmethod
    def of(cls, dataset: EncodedRows, arrays: tuple[str, ...], names: tuple[str, ...]) -> Archive:
        """Take the named attributes of a dataset. A sparse matrix becomes its three CSR arrays."""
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
        """Raises VerificationError if a file is damaged."""
        with _reading(names):
            named = {key: _tuples(value) for key, value in dict(json.loads(names.read_bytes())).items()}
            count = len(named["row_ids"])
        with _reading(arrays), arrays.open("rb") as file, np.load(file, allow_pickle=False) as stored:
            loaded = {name: np.asarray(values) for name, values in stored.items()}
            positions = loaded["positions"]
        if positions.dtype.kind != "i" or positions.shape != (count,) or not _rises_from_zero(positions):
            raise VerificationError(
                f"{arrays.name}: positions must hold a whole number for each of the row_ids in {names.name}, "
                "none negative and each above the last"
            )
        return cls(loaded, named)

    def with_parts(self, parts: dict[str, Archive]) -> Archive:
        """Add other archives, each under its prefix."""
        arrays = {prefix + name: value for prefix, part in parts.items() for name, value in part.arrays.items()}
        names = {prefix + name: value for prefix, part in parts.items() for name, value in part.names.items()}
        return Archive(self.arrays | arrays, self.names | names)

    def part(self, prefix: str) -> Archive:
        arrays, names = (
            {name.removeprefix(prefix): value for name, value in held.items() if name.startswith(prefix)}
            for held in (self.arrays, self.names)
        )
        return Archive(arrays, names)

    def write_names(self, file: IO[bytes]) -> None:
        file.write(json.dumps(self.names).encode())

    def write_arrays(self, file: IO[bytes]) -> None:
        """Write as numpy.savez_compressed does, but at the fastest level: its own takes many seconds on embeddings."""
        with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as zipped:
            for name, values in self.arrays.items():
                with zipped.open(f"{name}.npy", "w", force_zip64=True) as member:
                    np.save(member, values, allow_pickle=False)

    def digest(self, format: int = 1) -> str:
        """Take the SHA-256 of everything in the two files, whatever their compression.

        From format 2 on it covers the format too, so that a folder cannot pass for one with fewer checks.
        """
        total = hashlib.sha256((("" if format == 1 else f"format {format} ") + json.dumps(self.names)).encode())
        for name, values in sorted(self.arrays.items()):
            total.update(f"{name} {values.dtype.str} {values.shape}".encode())
            for part in blocks(values) if values.ndim == 2 and values.size else [slice(None)]:
                total.update(np.ascontiguousarray(values[part]).reshape(-1).view(np.uint8).data)
        return total.hexdigest()

    def differences(self, other: Archive) -> Iterator[str]:
        """List the names and arrays that differ, without their values."""
        for file, ours, theirs in zip(("names.json", "data.npz"), self._digests(), other._digests(), strict=True):
            if differing := [name for name in ours | theirs if ours.get(name) != theirs.get(name)]:
                yield f"{file} ({', '.join(differing)})"

    def _digests(self) -> tuple[dict[str, str], dict[str, str]]:
        return (
            {name: json.dumps(value) for name, value in self.names.items()},
            {name: Archive({name: values}, {}).digest() for name, values in self.arrays.items()},
        )

    def matrix(self, name: str, ids: str) -> Matrix:
        """Return rows of finite doubles, one for each of the ids and with a column for each feature name."""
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


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except MemoryError:
        raise
    except Exception as error:  # the zip and npy readers raise all kinds on damaged files
        raise VerificationError(f"{path.name}: it cannot be read ({error})") from None


def _rises_from_zero(values: np.ndarray) -> bool:
    return bool((values > np.append(-1, values[:-1])).all())


def _tuples(value: Any) -> Any:
    return tuple(map(_tuples, value)) if isinstance(value, list) else value


def packed(data: dict[str, Any]) -> bytes:
    text = json.dumps(data, separators=(",", ":"), allow_nan=False)
    return gzip.compress(text.encode(), compresslevel=4, mtime=0)  # higher levels gain little here


def unpacked(content: bytes) -> Any:
    try:
        text = gzip.decompress(content)
        with suppress(msgspec.DecodeError):  # it is far quicker on numbers, but refuses a text with a lone surrogate
            return msgspec.json.decode(text)
        return json.loads(text)
    except (OSError, EOFError, zlib.error, ValueError, RecursionError) as error:
        raise VerificationError(f"it is not gzipped JSON ({error})") from None
