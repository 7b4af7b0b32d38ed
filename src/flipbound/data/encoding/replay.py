"""Encode new rows as a saved encoding says."""

import math
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from flipbound.data.dataset import width
from flipbound.data.encoding.blocks import MISSING_LEVEL, known_levels
from flipbound.data.encoding.floats import widen
from flipbound.data.encoding.quantities import numbers_of
from flipbound.data.encoding.text import replay_text
from flipbound.data.encoding.times import days_of, levels_of
from flipbound.data.formats.svmlight import common_indices, features_of, is_svmlight
from flipbound.data.options import Embedding
from flipbound.data.table import Table, align
from flipbound.errors import counted, listing, quoted
from flipbound.utils.matrices import Matrix

QUANTITIES = ("numeric", "date", "duration")


def check_encoding(encoding: dict[str, Any]) -> int:
    """The number of features. Raises ValueError, KeyError or TypeError if it cannot be replayed."""
    for name, column in encoding.items():
        kind = column["kind"]
        if kind in QUANTITIES:
            sound = column.keys() <= {"kind", "fill"} and are_numbers([column.get("fill", 0)])
        elif kind == "categorical":
            sound = _are_levels(column["levels"]) and column.get("times") in (None, "date", "duration")
            sound &= _are_levels(column.get("unseen", []))
        elif kind == "text":
            sound = _are_levels(column["levels"]) and are_numbers(column["idf"])
            sound &= len(column["idf"]) == len(column["levels"]) > 0
        elif kind == "embedding":
            embedding = Embedding(**column["embedding"])
            sound = isinstance(embedding.vectors or embedding.encoder, str)
            sound &= type(column["width"]) is type(embedding.max_tokens) is int
        else:
            raise ValueError(f"unknown kind of column {quoted(kind)}")
        if not sound:
            raise ValueError(f"the encoding of column {quoted(name)} is damaged")
    return sum(map(width, encoding.values()))


def are_numbers(values: Any) -> bool:
    return isinstance(values, list | tuple) and all(type(v) in (int, float) and math.isfinite(v) for v in values)


def _are_levels(values: Any) -> bool:
    return isinstance(values, list) and all(isinstance(v, str) for v in values) and len(set(values)) == len(values)


def replay(table: Table, encoding: dict[str, Any], decimal: str | None) -> tuple[Matrix, tuple[str, ...]]:
    if is_svmlight(table):
        first = int(next(iter(encoding)).removeprefix("x"))
        trained = range(first, first + len(encoding))
        common_indices(trained, table)
        X = features_of(table, trained)
        X.data = np.where(np.isnan(X.data), np.array([c.get("fill", 0) for c in encoding.values()])[X.indices], X.data)
        return X, ()
    table, notes = align(table, encoding)[0], []
    numbers = numbers_of(table, [name for name, column in encoding.items() if column["kind"] == "numeric"], decimal)
    parts: list[Any] = []
    for name, column in encoding.items():
        if column["kind"] in QUANTITIES:
            values = numbers[name] if name in numbers else days_of(table, name, column["kind"])
            values = widen(values, values[:0])[0]
            if gaps := int(np.isnan(values).sum()):
                notes.append(f"Column {quoted(name)}: filled {counted(gaps, 'missing cell')} as in training.")
            parts.append(np.nan_to_num(values, nan=column.get("fill", 0.0))[:, None])
        elif column["kind"] == "categorical":
            cells, levels = levels_of(table, name, column.get("times")), column["levels"]
            wanted = [level or MISSING_LEVEL for level in known_levels(cells.values, levels)]
            places = pd.Index(levels).get_indexer(wanted)
            if unseen := [level for level, place in zip(wanted, places, strict=True) if place < 0]:
                notes.append(f"Column {quoted(name)}: training had no {listing(unseen)}, which add nothing to a score.")
            codes = places[cells.codes]
            ones = np.ones((codes >= 0).sum()), (np.flatnonzero(codes >= 0), codes[codes >= 0])
            parts.append(sparse.csr_array(ones, shape=(len(table), width(column))))
        else:
            parts.append(replay_text(table.cells(name).as_text().rows(), column))
    if all(isinstance(part, np.ndarray) for part in parts):
        return np.hstack(parts), tuple(notes)
    return sparse.csr_array(sparse.hstack(list(map(sparse.csr_array, parts)))), tuple(notes)
