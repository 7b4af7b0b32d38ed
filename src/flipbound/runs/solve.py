"""Do the work that is left of a run, saving it as it goes."""

from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import TypeVar

from flipbound.runs.claim import claim
from flipbound.runs.cluster import connected, remotely
from flipbound.runs.folder import RunFolder
from flipbound.runs.results import Results
from flipbound.runs.run import Entry, Progress, Run
from flipbound.runs.settings import Settings
from flipbound.runs.workers import Workers, workers
from flipbound.utils.deadline import Deadline

R = TypeVar("R", bound=Run)
Kind = TypeVar("Kind", bound=Results)


def complete(
    run: R,
    kind: Callable[[R, bool], Kind],
    units: Callable[[R, Workers], None],
    settings: Settings,
    deadline: Deadline,
    folder: Path | None,
) -> Kind:
    """Run the units. With a folder, the run is resumed from there."""
    with (
        connected(settings.client) as client,
        workers(settings.threads, deadline, client) as pool,
        ExitStack() as stack,
    ):
        claimed = None if folder is None else RunFolder(folder)
        run = stack.enter_context(claim(claimed, run)) if claimed else run
        units(run, pool)
        results = kind(run, deadline.interrupted.is_set())
        if claimed:
            claimed.write_results(*results.stored_table())
        return results


def each_batch(
    run: Run,
    pool: Workers,
    batches: dict[str, range],
    work: Callable[[range], Entry | None],
    label: str,
    progress: Progress,
) -> None:
    """Keep the entry that ``work`` gives for each batch, if it gives one. What a cluster sends is checked here."""
    names, total = list(batches), len(run.dataset.target_ids)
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
