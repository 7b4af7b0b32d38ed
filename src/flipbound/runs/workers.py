"""A pool of threads that the caller can always walk away from.

The heavy work (BLAS, HiGHS, the compiled loops) releases the interpreter lock, so threads use every core
while sharing one copy of the data. Each keeps BLAS to one thread, which also makes its rounding the same
whatever the number of workers.
"""

import signal
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, ThreadPoolExecutor, wait
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, TypeVar

from threadpoolctl import threadpool_limits

from flipbound.utils.deadline import Deadline

GRACE = 2.0  # seconds after the deadline for running work to check and hand in what it has
POLL = 0.05

T = TypeVar("T")


@dataclass
class Workers:
    pool: ThreadPoolExecutor
    count: int  # of its threads
    deadline: Deadline
    client: Any = None  # of a Dask cluster that takes the batches
    give_up_at: float | None = None

    def finished(self, calls: Sequence[Callable[[], T]]) -> Iterator[tuple[int, T]]:
        """Each call's index and result, as it ends. After the deadline no call starts, and slow ones are left."""
        if self.deadline.passed:
            return
        pending = {self.pool.submit(call): index for index, call in enumerate(calls)}
        while pending:
            for future in wait(pending, POLL, FIRST_COMPLETED).done:
                yield pending.pop(future), future.result()
            if self.deadline.passed:
                self.give_up_at = self.give_up_at or time.monotonic() + GRACE
                pending = {future: index for future, index in pending.items() if not future.cancel()}
                if time.monotonic() > self.give_up_at:
                    return

    def gather(self, calls: Sequence[Callable[[], T]]) -> list[T]:
        return [result for _, result in sorted(self.finished(calls), key=lambda pair: pair[0])]


@contextmanager
def workers(count: int, deadline: Deadline, client: Any = None) -> Iterator[Workers]:
    """Inside this block the first Ctrl-C brings the deadline forward; a second one raises as usual."""

    def interrupt(*_: object) -> None:
        deadline.interrupted.set()
        signal.signal(signal.SIGINT, signal.default_int_handler)

    catches = (
        threading.current_thread() is threading.main_thread()
        and signal.getsignal(signal.SIGINT) is signal.default_int_handler
    )
    pool = ThreadPoolExecutor(count, "flipbound")
    try:
        if catches:
            signal.signal(signal.SIGINT, interrupt)
        with threadpool_limits(1):
            yield Workers(pool, count, deadline, client)
    except BaseException:
        deadline.interrupted.set()
        raise
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
        if catches:
            signal.signal(signal.SIGINT, signal.default_int_handler)
