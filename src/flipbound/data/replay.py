"""Encode new rows as a saved encoding says."""

from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from flipbound.data.blocks import MISSING_LEVEL, known_levels
from flipbound.data.dataset import Matrix, width
from flipbound.data.errors import counted, listing, quoted
from flipbound.data.features import numbers_of
from flipbound.data.floats import widen
from flipbound.data.table import Table, align
from flipbound.data.text import replay_text


def check_encoding(encoding: dict[str, Any]) -> int:
    """The number of features. Raises ValueError, KeyError or TypeError if it cannot be replayed."""
    for column in encoding.values():
        if column["kind"] == "numeric":
            float(column.get("fill", 0))
        elif column["kind"] not in ("categorical", "text", "embedding"):
            raise ValueError(f"unknown kind of column {quoted(column['kind'])}")
        elif column["kind"] == "text" and len(column["idf"]) != len(column["levels"]):
            raise ValueError("a text column needs a weight for each word")
    return sum(map(width, encoding.values()))


def replay(table: Table, encoding: dict[str, Any], decimal: str | None) -> tuple[Matrix, tuple[str, ...]]:
    table, notes = align(table, encoding)[0], []
    numbers = numbers_of(table, [name for name, column in encoding.items() if column["kind"] == "numeric"], decimal)
    parts: list[Any] = []
    for name, column in encoding.items():
        if column["kind"] == "numeric":
            values = widen(numbers[name], numbers[name][:0])[0]
            if gaps := int(np.isnan(values).sum()):
                notes.append(f"Column {quoted(name)}: filled {counted(gaps, 'missing cell')} as in training.")
            parts.append(np.nan_to_num(values, nan=column.get("fill", 0.0))[:, None])
        elif column["kind"] == "categorical":
            cells, levels = table.cells(name).as_text(), column["levels"]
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
