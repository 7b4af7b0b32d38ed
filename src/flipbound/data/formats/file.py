"""A file on disk, and the module that knows its format."""

import hashlib
import re
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from importlib import import_module
from pathlib import Path
from types import ModuleType

from flipbound.data.formats.compression import expanded
from flipbound.data.options import TableOptions
from flipbound.data.table import Table
from flipbound.errors import InputError
from flipbound.utils.memory import require_memory

# Any other ending is text.
BY_SUFFIX = {".xlsx": "workbook", ".xlsm": "workbook", ".parquet": "parquet", ".pq": "parquet", ".npz": "npz"}
BY_SUFFIX |= {".feather": "feather", ".arrow": "feather", ".dta": "stata"}
# A format is a module of this package with read() and, unless it is Stata's, relabel() and remove().
MODULES = {"parquet": "arrow", "feather": "arrow"}  # where the two names differ
# By their first bytes: formats that are read only unpacked and under their own ending, and those that are not read.
NEED_ENDING = {".parquet": rb"PAR1\x15", ".feather": rb"ARROW1\0", ".dta": rb"<stata_dta>|[n-s][\x01\x02]\x01\0"}
NOT_READ = {
    "an SPSS file": rb"\$FL[23]|.{200,700}SPSSPORT",
    "a SAS file": rb"\0{12}\xc2\xea\x81\x60|HEADER RECORD\*{7}",
    "an old Excel workbook (.xls), or one with a password": rb"\xd0\xcf\x11\xe0",
    "an OpenDocument file": rb"PK.{28}mimetype",
    "an R data file": rb"(RDX\d\n)?X\n\0\0",
    "a MATLAB file": rb"MATLAB \d\.\d MAT-file",
    "a single NumPy array": rb"\x93NUMPY",
    "a pickle": rb"\x80[\x02-\x05]",
    "an HDF5 file": rb"\x89HDF",
    "an Avro file": rb"Obj\x01",
    "an ORC file": rb"ORC(?![ -~]).{,99}\0",
    "a Feather file of version 1": rb"FEA1\0",
    "an SQLite database": rb"SQLite format 3\0",
    "an Access database": rb"\0\x01\0\0Standard (Jet|ACE) DB",
    "a PDF file": rb"%PDF-",
    "a web page or an XML file": rb"(?i)(\xef\xbb\xbf)?\s*<(\?xml|!doctype|html|table)\b",
    "a Zstandard archive": rb"\x28\xb5\x2f\xfd",
    "a 7-Zip archive": rb"7z\xbc\xaf",
    "a RAR archive": rb"Rar!\x1a",
    "a tar archive": rb".{257}ustar(  )?\0",
}
# Text formats are known by their first lines, as they come under any ending or none.
BY_START = {
    "arff": re.compile(rb"(?:\xef\xbb\xbf)?(?:\s|%.*+)*+@relation\s", re.I),
    "jsonlines": re.compile(rb'(?:\xef\xbb\xbf)?[\s\[]*+\{\s*"'),
    "svmlight": re.compile(
        rb"(?:\xef\xbb\xbf)?(?:\s|#.*+|[-+.\d]++[ \t]*+\r?\n)*+[-+.\de]+[ \t]+(?:qid:\d+[ \t]+)?\d+:[-+.\de]+\s"
    ),
}
START = 1 << 18  # bytes, enough for a long opening comment


def format_of(path: Path) -> str:
    return BY_SUFFIX.get(path.suffix.lower(), "delimited")


def _format_by_content(path: Path, raw: bytes) -> str:
    def refuse_unread(start: bytes) -> None:
        for kind, pattern in NOT_READ.items():
            if re.match(pattern, start, re.S):
                raise InputError(f"{path.name} is {kind}, which is not read. Save the table as CSV, XLSX or Parquet.")

    refuse_unread(raw)
    if format_of(path) != "delimited":
        return format_of(path)
    start = next(expanded(path.name, raw, START), b"") + b"\n"
    refuse_unread(start)
    for ending, pattern in NEED_ENDING.items():
        if re.match(pattern, start):
            cure = f"Unpack it if it is compressed, and give it the ending {ending}."
            raise InputError(f"{path.name} holds a {BY_SUFFIX[ending].title()} file. {cure}")
    if start.startswith(b"PK\x03\x04"):
        raise InputError(f"{path.name} holds a workbook or another archive. Unpack it, and give that file.")
    by_ending = "jsonlines" if {".jsonl", ".ndjson"} & set(path.suffixes) else "delimited"
    return next((name for name, pattern in BY_START.items() if pattern.match(start)), by_ending)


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
        return cls(path.name, _format_by_content(path, raw), raw, hashlib.sha256(raw).hexdigest())

    @property
    def module(self) -> ModuleType:
        """The module that reads this format. It is imported on demand, as each loads its own libraries."""
        return import_module(f"flipbound.data.formats.{MODULES.get(self.format, self.format)}")

    def table(self, options: TableOptions, expected: Collection[str], part: str = "train") -> Table:
        """Read the table. ``expected`` names columns that help to find the header; ``part`` picks an npz's arrays."""
        extra = {"part": part} if self.format == "npz" else {}
        with self._parsing():
            table = self.module.read(self.name, self.raw, options, expected, **extra)
        asked = {"date_order": options.date_order, "decimal": options.decimal, "exact": options.exact}
        return replace(table, reading={"format": self.format, **asked, **table.reading}, origin=table)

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
