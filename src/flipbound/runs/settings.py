"""How hard to try, and with what. Every feature's settings are checked here."""

import math
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any

from flipbound.errors import InputError

EFFORT_NAMES = ("quick", "default", "thorough")  # each feature has a budget for each


@dataclass(frozen=True)
class Settings:
    """Effort and seed decide the answers. The others only decide how soon they come."""

    effort: str = "default"
    seed: int = 0
    n_jobs: int | None = None
    time_limit: float | None = None
    client: Any = None  # of a Dask cluster, or its scheduler's address

    def __post_init__(self) -> None:
        if not isinstance(self.effort, str) or self.effort not in EFFORT_NAMES:
            raise InputError(f"The effort is {self.effort!r}. Choose one of {', '.join(EFFORT_NAMES)}.")
        if not isinstance(self.seed, Integral) or self.seed < 0:
            raise InputError(f"The seed is {self.seed!r}. Give a whole number, 0 or more.")
        if self.n_jobs is not None and (not isinstance(self.n_jobs, Integral) or self.n_jobs == 0):
            raise InputError(f"The number of jobs is {self.n_jobs!r}. Give 1 or more, or -1 for all cores.")
        limit = self.time_limit
        if limit is not None and (not isinstance(limit, Real) or math.isnan(limit) or limit < 0):
            raise InputError(f"The time limit is {limit!r}. Give a number of seconds, 0 or more.")
        object.__setattr__(self, "seed", int(self.seed))  # a NumPy integer could not be written as JSON

    @property
    def threads(self) -> int:
        import joblib  # here, so that --help does not wait for it

        return joblib.effective_n_jobs(-1 if self.n_jobs is None else int(self.n_jobs))
