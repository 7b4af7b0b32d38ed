"""A file on disk, and the module that knows its format."""

import hashlib
import re
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from importlib import import_module
from pathlib import Path
from types import ModuleType

from flipbound.data.formats.plaintext import head
from flipbound.data.options import TableOptions
from flipbound.data.table import Table
from flipbound.errors import InputError
from flipbound.utils.memory import require_memory

# Each format is a module of this package with read(), relabel() and remove(). Any other ending is text.
BY_SUFFIX = {".xlsx": "workbook", ".xlsm": "workbook", ".parquet": "parquet", ".pq": "parquet", ".npz": "npz"}
# Zip, Parquet, old or encrypted Excel, .npy, PDF: never text, whatever the name says.
BINARY = (b"PK\x03\x04", b"PAR1\x15", b"\xd0\xcf\x11\xe0", b"\x93NUMPY", b"%PDF-")
# Text formats are known by their first lines, as they come under any ending or none.
BY_START = {
    "arff": re.compile(rb"(?:\xef\xbb\xbf)?(?:\s|%.*+)*+@relation\s", re.I),
    "svmlight": re.compile(
        rb"(?:\xef\xbb\xbf)?(?:\s|#.*+|[-+.\d]++[ \t]*+\r?\n)*+[-+.\de]+[ \t]+(?:qid:\d+[ \t]+)?\d+:[-+.\de]+\s"
    ),
}
START = 1 << 18  # bytes, enough for a long opening comment


def format_of(path: Path) -> str:
    return BY_SUFFIX.get(path.suffix.lower(), "delimited")


@dataclass(frozen=True, eq=False)
class File:
    """Read once, so that the hash is that of the bytes which were parsed."""

    name: str
    format: str
    raw: bytes
    sha256: str

    @classmethod
    def open(cls, path: Path) -> "File":
        try:
            require_memory(path.stat().st_size, f"Reading {path}", "Use a sample of its rows.")
            raw = path.read_bytes()
        except OSError as error:
            raise InputError(f"Cannot read {path}: {error.strerror}. Check the path.") from None
        if not raw:
            raise InputError(f"{path.name} is empty. Save the table again, with a header and its rows.")
        if format_of(path) == "delimited" and raw.startswith(BINARY):
            raise InputError(
                f"{path.name} is not a text file. Save it as CSV or, if it is XLSX, Parquet or npz, "
                "give it the ending .xlsx, .parquet or .npz."
            )
        format = format_of(path)
        if format == "delimited":
            start = head(raw, START) + b"\n"
            format = next((name for name, pattern in BY_START.items() if pattern.match(start)), format)
        return cls(path.name, format, raw, hashlib.sha256(raw).hexdigest())

    @property
    def module(self) -> ModuleType:
        return import_module(f"flipbound.data.formats.{self.format}")  # on demand, as each loads its own libraries

    def table(self, options: TableOptions, expected: Collection[str], part: str = "train") -> Table:
        """``expected`` names columns that help to find the header; ``part`` chooses among an npz's arrays."""
        extra = {"part": part} if self.format == "npz" else {}
        with self._parsing():
            table = self.module.read(self.name, self.raw, options, expected, **extra)
        reading = {"format": self.format, "date_order": options.date_order, "decimal": options.decimal, **table.reading}
        return replace(table, reading=reading, origin=table)

    def identity(self) -> dict[str, str]:
        return {"name": self.name, "format": self.format, "sha256": self.sha256}

    def has_test_part(self) -> bool:
        with self._parsing():
            return self.format == "npz" and self.module.has_test_part(self.raw)

    @contextmanager
    def _parsing(self) -> Iterator[None]:
        try:
            yield
        except (InputError, MemoryError, ImportError):
            raise
        except Exception as error:  # zip, XML and Arrow readers raise all kinds on damaged files
            raise InputError(
                f"{self.name} is damaged, or not what its ending says ({error}). Save or copy it again."
            ) from error
