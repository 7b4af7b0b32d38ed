"""What a prover does."""

from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, ClassVar, Generic, Protocol, TypeAlias, TypeVar

import numpy as np

from flipbound._audit.optimum import Optimum
from flipbound.errors import VerificationError
from flipbound.evidence.audit.certificate import Certificate, Established, Goal, Lemma
from flipbound.evidence.audit.families import ConvexProblem
from flipbound.utils.deadline import Deadline

CUSHION = 1e-5  # relative: keeps a claim clear of the checker's own rounding on another machine

# Ever stronger lemmas, each with what its check establishes. One replaces the last of its kind and tolerance.
Lemmas: TypeAlias = Iterator[tuple[Lemma, object]]
# The bound that the earlier provers give a goal, for each multiple of the tolerance, up to the given bound.
Proved: TypeAlias = Callable[[Any, int], dict[float, int]]
Item = TypeVar("Item")


@dataclass(frozen=True, eq=False)
class Proof:
    certificate: Certificate | None
    tipping_sets: list[np.ndarray] = field(default_factory=list)  # that it came across, the furthest past first
    supplies: np.ndarray | None = None  # by training row, to the relaxed attacker that kept the bound from rising


class ProofSearch(Protocol):
    """A search for one target's proof. It may keep what it finds for the next tolerance."""

    def prove(self, tol_multiple: float, bounds: range) -> Proof:
        """Return the greatest of these bounds that it can certify."""


class NoSearch:
    """The search of a prover whose lemma is missing."""

    def prove(self, tol_multiple: float, bounds: range) -> Proof:
        return Proof(None)


@dataclass(frozen=True, eq=False)
class Prover(ABC, Generic[Goal]):
    """A maker of certificates of one kind."""

    certificate: ClassVar[type[Certificate]]

    optimum: Optimum

    @classmethod
    def accepts(cls, problem: ConvexProblem) -> bool:
        return cls.certificate.accepts(problem)

    def lemmas(
        self, goals: Sequence[Goal], tol_multiples: Sequence[float], proved: Proved, deadline: Deadline
    ) -> Lemmas:
        """Do the work that these targets share, as far as it promises to raise what is ``proved``."""
        return iter(())

    @abstractmethod
    def search(self, goal: Goal, direction: np.ndarray | None, lemmas: Established) -> ProofSearch: ...


def in_turns(streams: Iterable[Iterator[Item]]) -> Iterator[Item]:
    """Take from the streams in turn, so that each gets some way under a time limit. One that fails a check ends."""
    waiting = deque(streams)
    while waiting:
        stream = waiting.popleft()
        with suppress(VerificationError, StopIteration):
            yield next(stream)
            waiting.append(stream)
