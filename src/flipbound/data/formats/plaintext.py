"""The bytes of a text file, compressed or not, as text."""

import codecs
import io
from collections.abc import Collection
from itertools import accumulate, pairwise
from typing import Any

from charset_normalizer import from_bytes

from flipbound.data.formats.compression import compression_of, expanded
from flipbound.errors import InputError
from flipbound.utils.memory import ROW_BYTES, require_memory

BOM = "\ufeff"
# A few accented letters cannot tell code pages apart (España comes out as Espańa), so only one is offered.
CODE_PAGE = "cp1252"
TEXT_BYTES = 7  # the copies of a character
LINE_BYTES = ROW_BYTES + 200  # with the tuples that hold a line's number and cells
USE_A_SAMPLE = "Use a sample of its rows, or a machine with more memory."


def memory_for(data: bytes) -> int:
    return TEXT_BYTES * len(data) + LINE_BYTES * (data.count(b"\n") or data.count(b"\r"))


def unzip(name: str, raw: bytes) -> bytes:
    """Decompress, but stop once the text cannot fit. The size that gzip states wraps at 4 GB, so it is no guide."""
    if not compression_of(raw):
        return raw
    chunks, needed = [], 0
    for chunk in expanded(name, raw):
        chunks.append(chunk)
        needed += memory_for(chunk)
        require_memory(needed, f"Reading even the start of {name}", USE_A_SAMPLE)
    return b"".join(chunks)


def decode(name: str, raw: bytes, code_page: str | None) -> tuple[str, dict[str, Any], str]:
    """Return the text, the entries on it for ``Table.reading``, and words for a note."""
    data = unzip(name, raw)
    if not data.strip():
        raise InputError(f"{name} is empty. Save the table again, with a header and its rows.")
    require_memory(memory_for(data), f"Reading {name}", USE_A_SAMPLE)
    codec = _codec(name, data, code_page)
    assumed = codec == CODE_PAGE and not code_page
    compression = compression_of(raw)
    how = (
        f"{f'{compression.name}-compressed ' if compression else ''}text in {codec.replace('_', '-').upper()}"
        f"{' (assumed; --encoding names another)' if assumed else ''}"
    )
    return data.decode(codec).removeprefix(BOM), {"encoding": codec, "assumed": assumed}, how


def _codec(name: str, data: bytes, code_page: str | None) -> str:
    """Return a codec that keeps any byte-order mark in the text, so that characters map back to bytes."""
    offered = [code_page] if code_page and code_page.startswith("utf") else ["utf_8", "utf_16", code_page or CODE_PAGE]
    # With no sample to score, the first encoding that decodes wins. Scores take some valid UTF-8 for Windows text.
    best = from_bytes(data, steps=1, chunk_size=0, cp_isolation=offered, preemptive_behaviour=False).best()
    if best is None:
        raise InputError(
            f"{name} is not text in {' or '.join(offered)}. Name its encoding with --encoding, "
            "or save it as CSV in UTF-8, XLSX or Parquet."
        )
    if best.encoding == "utf_16":
        return "utf_16_be" if data.startswith(codecs.BOM_UTF16_BE) else "utf_16_le"
    return best.encoding


def without_lines(data: bytes, codec: str, dropped: Collection[int]) -> bytes:
    """Drop these lines, counted from 1. Splicing bytes keeps characters that have two spellings in a code page."""
    lines = io.StringIO(data.decode(codec), newline="")
    spans = pairwise(accumulate((len(line.encode(codec)) for line in lines), initial=0))
    kept = b"".join(data[start:end] for number, (start, end) in enumerate(spans, 1) if number not in dropped)
    mark = BOM.encode(codec, "ignore")  # which a first line takes with it
    return mark + kept if 1 in dropped and data.startswith(mark) else kept
