"""How long work tells of its progress."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

Progress = Callable[[str, int, int], None]  # the stage, and how many of how many targets are done


def silently(stage: str, done: int, total: int) -> None:
    """Show no progress."""


@contextmanager
def progress_bar() -> Iterator[Progress]:
    """Show a live bar on a terminal or, in a log, a line for each stage and each tenth of the targets."""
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
                print(f"{stage} {count}".rstrip(), file=sys.stderr)

        yield update
