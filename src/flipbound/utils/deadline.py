"""When to stop early."""

from __future__ import annotations

import math
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, field, replace


@dataclass(frozen=True)
class Deadline:
    """A time on the monotonic clock, and a switch that any thread can throw to bring it forward."""

    at: float = math.inf
    interrupted: threading.Event = field(default_factory=threading.Event)

    @classmethod
    def after(cls, seconds: float | None) -> Deadline:
        return cls(math.inf if seconds is None else time.monotonic() + seconds)

    @property
    def remaining(self) -> float:
        return 0.0 if self.interrupted.is_set() else max(0.0, self.at - time.monotonic())

    @property
    def passed(self) -> bool:
        return self.remaining == 0

    def __reduce__(self) -> tuple[Callable[[float], Deadline], tuple[float]]:
        """Another machine shares only the calendar's clock, and gets a switch of its own."""
        return _until, (time.time() + self.remaining,)

    def share(self, fraction: float) -> Deadline:
        """An earlier deadline on the same switch."""
        return replace(self, at=time.monotonic() + fraction * self.remaining)


def _until(moment: float) -> Deadline:
    return Deadline.after(moment - time.time())
