"""Standard output and error that notice every byte which could not be written."""

import io
import os
from typing import Any, TextIO


class Sink(io.FileIO):
    """After a failure it swallows the rest, so that the command can finish its files and then report it once."""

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
        """Why output was lost. A reader that closes its pipe has all that it wants."""
        return None if self.failure is None or isinstance(self.failure, BrokenPipeError) else self.failure.strerror


def watched(stream: TextIO | None) -> tuple[TextIO, Sink]:
    """The stream, always buffered: Python's unbuffered text streams overlook a short write."""
    if stream is None:  # it was closed, so every write must fail
        sink, encoding = Sink(os.open(os.devnull, os.O_RDONLY), "w"), None
    else:
        sink, encoding = Sink(stream.fileno(), "w", closefd=False), stream.encoding
        if stream.isatty():  # a Windows console is no plain file
            return stream, sink
    return io.TextIOWrapper(io.BufferedWriter(sink), encoding, "backslashreplace", line_buffering=True), sink
