"""Batches on a Dask cluster. It needs the ``dask`` extra.

The rows and the shared work travel as a worker plugin: the scheduler hands it once to each worker, also to one
that joins late, and it outlives any worker that dies.
"""

from __future__ import annotations

import logging
import time
import uuid
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import contextmanager, suppress
from importlib.metadata import version
from typing import Any

from threadpoolctl import threadpool_limits

from flipbound.errors import InputError, quoted
from flipbound.runs.run import Entry
from flipbound.runs.workers import GRACE, POLL
from flipbound.utils.deadline import Deadline

CONNECT_SECONDS = 10
RESUME = "Finished batches are kept in the run folder, if there is one: repeat the command to resume."


@contextmanager
def connected(client: Any) -> Iterator[Any]:
    """The user's client as it is, or one for a scheduler's address that is closed afterwards."""
    if client is None:
        yield None
        return
    try:
        import distributed
    except ImportError:
        raise InputError("A cluster needs Dask. In a clone, run: pip install '.[dask]'") from None
    if isinstance(client, distributed.Client):
        yield client
        return
    if not isinstance(client, str) or not client:
        raise InputError(f"client is {quoted(client)}. Give a distributed.Client, or a scheduler's address.")
    for name in ("distributed", "distributed.client"):  # a lost connection gets one message, and no traceback
        logging.getLogger(name).setLevel(logging.CRITICAL)
    try:
        own = distributed.Client(client, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"No Dask scheduler answers at {quoted(client)} ({error}). Check the address.") from None
    with own:
        yield own


def _work(name: str, batch: range) -> bytes | None:
    from distributed import get_worker

    shared: Any = get_worker().plugins[name]
    entry = shared.work(batch)
    return None if entry is None else entry.content


def _plugin(work: Callable[[range], Entry | None], deadline: Deadline) -> Any:
    import cloudpickle
    from distributed import WorkerPlugin

    payload, ours = cloudpickle.dumps((work, deadline)), version("flipbound")

    class Shared(WorkerPlugin):
        def setup(self, worker: Any) -> None:
            if version("flipbound") != ours:
                raise ImportError(f"it has flipbound {version('flipbound')}, not {ours}")
            self.work, self.deadline = cloudpickle.loads(payload)
            self.limits = threadpool_limits(1)  # as in a local run, so that the rounding is the same

        def teardown(self, worker: Any) -> None:
            if hasattr(self, "limits"):
                self.deadline.interrupted.set()
                self.limits.restore_original_limits()

    return Shared()


def remotely(
    client: Any, work: Callable[[range], Entry | None], batches: Sequence[range], deadline: Deadline
) -> Iterator[tuple[int, bytes | None]]:
    """Each batch's index and unchecked evidence, as it ends. Dask reruns the batches of a worker that dies."""
    from distributed import KilledWorker

    name = f"flipbound-{uuid.uuid4().hex}"
    pending: dict[Any, int] = {}
    try:
        try:
            client.register_plugin(_plugin(work, deadline), name=name)
        except (ImportError, AttributeError) as error:
            raise InputError(
                f"A worker cannot load the run: {error}. Give all workers this machine's packages."
            ) from None
        keys = [f"{name}-{batch.start}" for batch in batches]
        pending = {future: i for i, future in enumerate(client.map(_work, [name] * len(keys), batches, key=keys))}
        give_up_at = None
        while pending and (give_up_at is None or time.monotonic() < give_up_at):
            for future in [future for future in pending if future.done()]:
                yield pending.pop(future), future.result()
            if deadline.passed and give_up_at is None:  # workers know the time limit, but not of Ctrl-C
                give_up_at = time.monotonic() + GRACE * (not deadline.interrupted.is_set())
            time.sleep(POLL)
    except KilledWorker:
        raise InputError(f"One batch killed several workers, perhaps for lack of memory. {RESUME}") from None
    except (OSError, CancelledError):
        raise InputError(f"The connection to the Dask scheduler was lost. {RESUME}") from None
    finally:
        if client.status == "running":
            with suppress(OSError, ValueError, KeyError):
                client.cancel(list(pending))
                client.unregister_worker_plugin(name)
