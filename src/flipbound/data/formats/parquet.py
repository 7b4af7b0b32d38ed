"""Parquet files: reading them, and relabelling or removing rows under the same schema."""

import io
from collections.abc import Collection, Mapping

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from flipbound.data.cells import text
from flipbound.data.options import TableOptions
from flipbound.data.table import ROW_NAMES, Table, frame_columns
from flipbound.errors import InputError, counted
from flipbound.utils.memory import ENCODED_BYTES, ROW_BYTES, require_memory

COPIES = 3  # in Arrow, in pandas and among the chosen rows


def read(name: str, raw: bytes, options: TableOptions, expected: Collection[str]) -> Table:
    file = pq.ParquetFile(pa.BufferReader(raw))
    n = file.metadata.num_rows
    _require_memory(name, raw, file.metadata)
    if n == 0:
        raise InputError(f"{name} has no rows. Save the table again with its rows.")
    frame = file.read().to_pandas(integer_object_nulls=True)
    index = (file.schema_arrow.pandas_metadata or {}).get("index_columns", [])
    for level, field in enumerate(index):
        if isinstance(field, str) and field in file.schema_arrow.names:  # stored, so a column as in a CSV file
            frame[field] = frame.index.get_level_values(level)
    columns = frame_columns(name, frame.rename(columns={"__index_level_0__": ROW_NAMES}))
    return Table(name, columns, np.arange(1, n + 1), "row", (f"{name}: Parquet; {counted(n, 'row')}.",))


def relabel(raw: bytes, table: Table, label: str, donors: Mapping[int, int]) -> bytes:
    file = pq.ParquetFile(pa.BufferReader(raw))
    content, j = file.read(), [text(field) for field in file.schema_arrow.names].index(label)
    order = np.arange(len(content))
    order[list(donors)] = list(donors.values())
    columns = [column.take(order) if k == j else column for k, column in enumerate(content.columns)]
    return _written(pa.Table.from_arrays(columns, schema=content.schema), file)


def remove(raw: bytes, table: Table, rows: np.ndarray) -> bytes:
    file = pq.ParquetFile(pa.BufferReader(raw))
    return _written(file.read().take(np.delete(np.arange(len(table)), rows)), file)


def _written(content: pa.Table, like: pq.ParquetFile) -> bytes:
    codec = like.metadata.row_group(0).column(0).compression.replace("UNCOMPRESSED", "NONE")
    out = io.BytesIO()
    pq.write_table(content, out, compression=codec)
    return out.getvalue()


def _require_memory(name: str, raw: bytes, metadata: pq.FileMetaData) -> None:
    what, cure = f"Reading {name}", "Use fewer rows or columns."
    chunks = [
        metadata.row_group(i).column(j) for i in range(metadata.num_row_groups) for j in range(metadata.num_columns)
    ]
    stored = sum(max(8 * chunk.num_values, chunk.total_uncompressed_size) for chunk in chunks)
    needed = COPIES * stored + (ROW_BYTES + ENCODED_BYTES * metadata.num_columns) * metadata.num_rows
    require_memory(needed, what, cure)
    # The stated size counts a repeated text once, so texts are measured while they are still a dictionary.
    schema = metadata.schema.to_arrow_schema()
    texts = [field.name for field in schema if field.type in (pa.string(), pa.large_string(), pa.binary())]
    for column in pq.ParquetFile(pa.BufferReader(raw), read_dictionary=texts).read(texts).columns:
        for chunk in column.chunks:
            needed += COPIES * (pc.sum(pc.binary_length(chunk.dictionary).take(chunk.indices)).as_py() or 0)
    require_memory(needed, what, cure)
