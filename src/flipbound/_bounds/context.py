"""What every unit of work is given."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Protocol, TypeVar

import numpy as np

from flipbound._bounds.space import Space
from flipbound.evidence.bounds.bundle import Witness
from flipbound.evidence.bounds.problem import Problem, Target
from flipbound.evidence.bounds.witness import REJECTED, count_errors, gives_desired_class
from flipbound.utils.deadline import Deadline

T = TypeVar("T")


class Gather(Protocol):
    def __call__(self, calls: Sequence[Callable[[], T]]) -> list[T]:
        """Run independent calls, perhaps at once. The results keep their order; after the deadline fewer come."""


def one_by_one(calls: Sequence[Callable[[], T]]) -> list[T]:
    return [call() for call in calls]


@dataclass(frozen=True, eq=False)
class Context:
    space: Space
    key: tuple[int, ...]  # the seed, then the path to this unit: its randomness depends on nothing else
    deadline: Deadline
    gather: Gather = one_by_one

    @property
    def problem(self) -> Problem:
        return self.space.problem

    def part(self, *path: int) -> "Context":
        return replace(self, key=(*self.key, *path))

    def alone(self) -> "Context":
        """For a unit that is itself one of the gathered calls."""
        return replace(self, gather=one_by_one)

    def rng(self) -> np.random.Generator:
        return np.random.default_rng(np.random.SeedSequence(self.key[0], spawn_key=self.key[1:]))

    def witnesses(self, hyperplanes: Iterable[np.ndarray | None]) -> list[Witness]:
        """The hyperplanes that the checker accepts, with its counts.

        A hyperplane must clear every row by more than rounding, so that users can recount it in floating point.
        """
        found = [hyperplane for hyperplane in hyperplanes if hyperplane is not None]
        counts = count_errors(self.problem, found, exactly=False)
        return [
            Witness(hyperplane, errors) for hyperplane, errors in zip(found, counts, strict=True) if errors != REJECTED
        ]

    def better(self, best: Witness, hyperplanes: Iterable[np.ndarray | None], target: Target | None) -> Witness:
        """The witness with the fewest errors among ``best`` and those hyperplanes that serve the target."""
        for witness in self.witnesses(hyperplanes):
            if witness.errors >= best.errors:
                continue
            if target is None or gives_desired_class(self.problem, witness.hyperplane, target):
                best = witness
        return best
