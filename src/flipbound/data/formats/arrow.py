"""Parquet and Feather files: reading them, and relabelling or removing rows under the same schema."""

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
FEATHER = b"ARROW1"
FEWER = "Use fewer rows or columns."


def read(name: str, raw: bytes, options: TableOptions, expected: Collection[str]) -> Table:
    content = _content(name, raw)
    if (n := len(content)) == 0:
        raise InputError(f"{name} has no rows. Save the table again with its rows.")
    frame = content.to_pandas(integer_object_nulls=True)
    index = (content.schema.pandas_metadata or {}).get("index_columns", [])
    for level, field in enumerate(index):
        if isinstance(field, str) and field in content.schema.names:  # stored, so a column as in a CSV file
            frame[field] = frame.index.get_level_values(level)
    columns = frame_columns(name, frame.rename(columns={"__index_level_0__": ROW_NAMES}))
    note = f"{name}: {'Feather' if raw.startswith(FEATHER) else 'Parquet'}; {counted(n, 'row')}."
    return Table(name, columns, np.arange(1, n + 1), "row", (note,), {"typed": True})


def relabel(raw: bytes, table: Table, label: str, donors: Mapping[int, int]) -> bytes:
    content = _content(table.name, raw)
    j, order = list(map(text, content.schema.names)).index(label), np.arange(len(content))
    order[list(donors)] = list(donors.values())
    columns = [column.take(order) if k == j else column for k, column in enumerate(content.columns)]
    return _written(pa.Table.from_arrays(columns, schema=content.schema), raw)


def remove(raw: bytes, table: Table, rows: np.ndarray) -> bytes:
    return _written(_content(table.name, raw).take(np.delete(np.arange(len(table)), rows)), raw)


def _content(name: str, raw: bytes) -> pa.Table:
    if not raw.startswith(FEATHER):
        file = pq.ParquetFile(pa.BufferReader(raw))
        _require_memory(name, raw, file.metadata)
        return file.read()
    reader, batches, needed = pa.ipc.open_file(raw), [], 0
    for i in range(reader.num_record_batches):  # Feather does not state its size, so it is measured as it expands
        batches.append(batch := reader.get_batch(i))
        needed += COPIES * batch.nbytes + (ROW_BYTES + ENCODED_BYTES * batch.num_columns) * batch.num_rows
        require_memory(needed, f"Reading {name}", FEWER)
    return pa.Table.from_batches(batches, reader.schema)


def _written(content: pa.Table, like: bytes) -> bytes:
    out = io.BytesIO()
    if like.startswith(FEATHER):
        options = pa.ipc.IpcWriteOptions(compression="lz4", unify_dictionaries=True)
        with pa.ipc.new_file(out, content.schema, options=options) as writer:
            writer.write_table(content)
    else:
        codec = pq.read_metadata(pa.BufferReader(like)).row_group(0).column(0).compression
        pq.write_table(content, out, compression=codec.replace("UNCOMPRESSED", "NONE"))
    return out.getvalue()


def _require_memory(name: str, raw: bytes, metadata: pq.FileMetaData) -> None:
    what, cure = f"Reading {name}", FEWER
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
