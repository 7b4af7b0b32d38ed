"""CSV text that is safe to open in a spreadsheet."""

import csv
import io
import re
from collections.abc import Iterable

NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?", re.ASCII)
# What starts a formula, also in full width. A leading apostrophe is escaped too, so no two texts collide.
FORMULA = re.compile(r"['\t\r\n]|\s*[=+\-@\uff1d\uff0b\uff0d\uff20]")


def cell(value: object) -> str:
    """The value as text, behind an apostrophe if a spreadsheet would run it. None is an empty cell."""
    text = "" if value is None else str(value)
    return "'" + text if FORMULA.match(text) and not NUMBER.fullmatch(text) else text


def csv_text(header: Iterable[object], rows: Iterable[Iterable[object]]) -> str:
    """A table of raw values as CSV with LF line ends. Every value goes through `cell` here."""
    return "".join(map(_line, [header, *rows]))


def csv_bytes(text: str) -> bytes:
    """Excel reads UTF-8 only after a byte-order mark; plain ASCII is spared one."""
    return text.encode("ascii" if text.isascii() else "utf-8-sig")


def _line(row: Iterable[object]) -> str:
    out = io.StringIO()
    csv.writer(out).writerow(map(cell, row))  # with its own CRLF, the writer quotes both kinds of line break
    return out.getvalue().removesuffix("\r\n") + "\n"
