"""Results to standard output; messages and progress to standard error. Users' text is never markup."""

import io
import logging
import os
import shutil
import sys
import textwrap
from collections.abc import Iterable
from typing import Any, TextIO

from flipbound.errors import escaped
from flipbound.utils.spreadsheet import csv_bytes, csv_text


def _write(text: str, stream: TextIO) -> None:
    width = shutil.get_terminal_size().columns
    for line in text.split("\n"):
        line = escaped(line)
        if stream.isatty() and "  " not in line:  # tables and commands keep their shape
            line = textwrap.fill(line, width, break_long_words=False, break_on_hyphens=False)
        print(
            line.encode(stream.encoding or "utf-8", "backslashreplace").decode(stream.encoding or "utf-8"),
            file=stream,
        )


def show(text: str) -> None:
    _write(text, sys.stdout)


def show_table(header: Iterable[object], rows: Iterable[Iterable[object]]) -> None:
    """Print a table as CSV. A file or a pipe gets every cell as it is, in UTF-8; only a terminal needs escapes."""
    text = csv_text(header, rows)
    if sys.stdout.isatty():
        show(text.removesuffix("\n"))
    elif hasattr(sys.stdout, "buffer"):
        sys.stdout.flush()
        sys.stdout.buffer.write(csv_bytes(text))
    else:  # a notebook's output, or a StringIO, takes only text
        sys.stdout.write(text)


def tell(text: str) -> None:
    _write(text, sys.stderr)


class Teller(logging.Handler):
    """Passes on what the library has to say, such as that it mended a run folder."""

    def emit(self, record: logging.LogRecord) -> None:
        tell(record.getMessage())


class Sink(io.FileIO):
    """A standard stream that notices every byte which could not be written.

    After a failure it swallows the rest, so that the command can finish its files and then report it once.
    """

    failure: OSError | None = None

    def write(self, data: Any) -> int:
        if self.failure is None:
            try:
                return os.write(self.fileno(), data)
            except OSError as error:
                self.failure = error
        return len(data)

    @property
    def loss(self) -> str | None:
        """The reason why output was lost. A reader that closes its pipe has all that it wants."""
        return None if self.failure is None or isinstance(self.failure, BrokenPipeError) else self.failure.strerror


def watched(stream: TextIO | None) -> tuple[TextIO, Sink]:
    """Wrap a stream in a `Sink`, always buffered: Python's unbuffered text streams overlook a short write."""
    if stream is None:  # it was closed, so every write must fail
        sink, encoding = Sink(os.open(os.devnull, os.O_RDONLY), "w"), None
    else:
        sink, encoding = Sink(stream.fileno(), "w", closefd=False), stream.encoding
        if stream.isatty():  # a Windows console is no plain file
            return stream, sink
    return io.TextIOWrapper(io.BufferedWriter(sink), encoding, "backslashreplace", line_buffering=True), sink
