"""Parquet files: reading them, and replacing labels under the same schema."""

import io
from collections.abc import Collection, Mapping

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from flipbound.data.errors import InputError, counted
from flipbound.data.grid import ROW_NAMES
from flipbound.data.memory import require_memory
from flipbound.data.options import TableOptions
from flipbound.data.table import Table, frame_columns

CELL_BYTES = 24  # a cell in Arrow, in pandas and among the chosen rows


def read(name: str, raw: bytes, options: TableOptions, expected: Collection[str]) -> Table:
    file = pq.ParquetFile(pa.BufferReader(raw))
    n = file.metadata.num_rows
    require_memory(CELL_BYTES * n * file.metadata.num_columns, f"Reading {name}", "Use fewer rows or columns.")
    if n == 0:
        raise InputError(f"{name} has no rows. Save the table again with its rows.")
    # Without the metadata a stored index is a column, as it is in a CSV file.
    frame = file.read().to_pandas(ignore_metadata=True, integer_object_nulls=True)
    columns = frame_columns(name, frame.rename(columns={"__index_level_0__": ROW_NAMES}))
    return Table(name, columns, np.arange(1, n + 1), "row", (f"{name}: Parquet; {counted(n, 'row')}.",))


def relabel(raw: bytes, table: Table, label: str, donors: Mapping[int, int]) -> bytes:
    file = pq.ParquetFile(pa.BufferReader(raw))
    content, j = file.read(), list(table.columns).index(label)
    order = np.arange(len(content))
    order[list(donors)] = list(donors.values())
    columns = [column.take(order) if k == j else column for k, column in enumerate(content.columns)]
    codec = file.metadata.row_group(0).column(0).compression.replace("UNCOMPRESSED", "NONE")
    out = io.BytesIO()
    pq.write_table(pa.Table.from_arrays(columns, schema=content.schema), out, compression=codec)
    return out.getvalue()
