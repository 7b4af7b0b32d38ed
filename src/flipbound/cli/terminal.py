"""Results to standard output; messages and progress to standard error. Users' text is never markup."""

import logging
import shutil
import sys
import textwrap
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import TextIO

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
    """As CSV. A file or a pipe gets every cell as it is, in UTF-8; only a terminal needs escapes."""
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


@contextmanager
def progress_bar() -> Iterator[Callable[[str, int, int], None]]:
    """A live bar on a terminal; in a log, a line for each stage and each tenth of the targets."""
    from rich import progress
    from rich.console import Console

    console, logged = Console(stderr=True), set()
    columns = "{task.description}", progress.BarColumn(), "{task.fields[count]}", progress.TimeElapsedColumn()
    with progress.Progress(*columns, console=console, transient=True, disable=not console.is_terminal) as bar:

        def update(stage: str, done: int, total: int) -> None:
            count, mark = (f"{done:,}/{total:,}", 10 * done // total) if total else ("", 0)
            if not bar.tasks or bar.tasks[0].description != stage:
                for task in bar.task_ids:
                    bar.remove_task(task)
                bar.add_task(stage, total=total or None, count=count)
            bar.update(bar.task_ids[0], completed=done, count=count)
            if not console.is_terminal and (stage, mark) not in logged:
                logged.add((stage, mark))
                tell(f"{stage} {count}".rstrip())

        yield update
