"""Do the work that is left of a run, saving it as it goes."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from functools import partial
from pathlib import Path
from typing import TypeVar

from flipbound.runs.answers import RunResults
from flipbound.runs.claim import claim
from flipbound.runs.cluster import connected, remotely
from flipbound.runs.folder import RunFolder
from flipbound.runs.run import Entry, Run
from flipbound.runs.settings import Settings
from flipbound.runs.workers import Workers, workers
from flipbound.utils.deadline import Deadline
from flipbound.utils.progress import Progress

R = TypeVar("R", bound=Run)
Kind = TypeVar("Kind", bound=RunResults)


@contextmanager
def opened(run: R, settings: Settings, deadline: Deadline, folder: Path | None) -> Iterator[tuple[R, Workers]]:
    """Give the run and its workers. With a folder, the run is resumed from there and saved as it goes."""
    with (
        connected(settings.client) as client,
        workers(settings.threads, deadline, client) as pool,
        nullcontext(run) if folder is None else claim(RunFolder(folder), run) as resumed,
    ):
        yield resumed, pool


def finished(results: Kind, folder: Path | None) -> Kind:
    """Write results.csv, while the folder is still `opened`."""
    if folder is not None:
        RunFolder(folder).write_results(*results.stored_table())
    return results


def each_batch(
    run: Run,
    pool: Workers,
    batches: dict[str, range],
    work: Callable[[range], Entry | None],
    label: str,
    progress: Progress,
    total: int | None = None,
) -> None:
    """Keep the entry that ``work`` gives for each batch, if it gives one. What a cluster sends is checked here.

    The batches are of the targets, unless ``total`` counts something else.
    """
    names, total = list(batches), total or len(run.dataset.target_ids)
    done = total - sum(map(len, batches.values()))
    progress(label, done, total)
    if pool.client is None:
        entries = pool.finished([partial(work, batch) for batch in batches.values()])
    else:
        contents = remotely(pool.client, work, list(batches.values()), pool.deadline)
        entries = ((index, None if content is None else run.checked(content)) for index, content in contents)
    for index, entry in entries:
        if entry is not None:
            run.keep(names[index], entry)
            done += len(batches[names[index]])
            progress(label, done, total)
