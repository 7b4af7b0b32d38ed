"""What every proof of a lower bound has in common.

A `Certificate` is about one target. It may rest on a `Lemma` of the same kind, which all targets share.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, ClassVar, Generic, TypeAlias, TypeVar

import numpy as np

from flipbound.errors import VerificationError
from flipbound.evidence.audit.families import AuditProblem
from flipbound.evidence.audit.questions import Contest, Halfspace
from flipbound.evidence.records import Tagged

# What the checked lemmas show, by kind and tolerance. Only the certificates of a kind know its type.
Established: TypeAlias = Mapping[tuple[str, float], object]
Goal = TypeVar("Goal", Halfspace, Contest)


class Claim(Tagged):
    """After fewer than ``bound`` changes, no fit within this multiple of the solver's tolerance tips the target."""

    bound: int
    tol_multiple: float  # see `ConvexProblem.tolerance`


@dataclass(frozen=True, eq=False)
class Bound(Claim):
    """A claim alone, which is all that is kept in memory once its proof has been checked."""

    bound: int
    tol_multiple: float


@dataclass(frozen=True, eq=False)
class Certificate(Bound, ABC, Generic[Goal]):
    """A claim with its proof."""

    family: ClassVar[type[AuditProblem]]

    @classmethod
    def accepts(cls, problem: AuditProblem) -> bool:
        """Say whether the argument behind this kind holds for the problem's model and threat."""
        return isinstance(problem, cls.family) and cls._suits(problem)

    @staticmethod
    def _suits(problem: Any) -> bool:
        """Say whether it holds for this problem, which is of its family."""
        return True

    @abstractmethod
    def _check(self, problem: Any, goal: Goal, direction: np.ndarray | None, lemmas: Established) -> None: ...

    def check(self, problem: AuditProblem, goal: Goal, direction: np.ndarray | None, lemmas: Established) -> None:
        """Raise VerificationError unless the claim follows. ``direction`` is roughly H⁻¹ times the normal."""
        require_accepted(type(self), problem)
        if not 1 <= self.bound - 1 <= min(problem.threat.size, problem.most_covered(self.tol_multiple)):
            raise VerificationError(f"{self.bound} is under 2, or over the changes that a proof can cover")
        self._check(problem, goal, direction, lemmas)

    def kept_classes(self, problem: AuditProblem, target: int) -> Iterable[int]:
        """Name the classes that it shows to stay ahead. A model that has no row of one cannot predict it."""
        return problem.question.kept_classes(target) if problem.n_classes == 2 else ()


def as_certificate(claim: Claim) -> Certificate:
    if not isinstance(claim, Certificate):
        raise VerificationError("a bound has no proof")
    return claim


def duels(problem: AuditProblem, contest: Contest, keepers: np.ndarray) -> list[tuple[int, int]]:
    """Pair each challenger with its *keeper*: a class that must stay ahead of it, so that it cannot win."""
    exist = keepers.shape == (len(contest.challengers),) and np.isin(keepers, range(problem.n_classes)).all()
    if not exist or (keepers == contest.challengers).any():
        raise VerificationError("each challenger needs another class as its keeper")
    return list(zip(contest.challengers, keepers.tolist(), strict=True))


def require_accepted(kind: type[Certificate], problem: AuditProblem) -> None:
    if not kind.accepts(problem):
        raise VerificationError(f"the kind {kind.kind!r} proves nothing about this model and threat")


class Lemma(Tagged, ABC):
    """Work that all targets' certificates of one kind share."""

    certificate: ClassVar[type[Certificate]]
    tol_multiple: float

    @abstractmethod
    def check(self, problem: Any) -> object:
        """Return what it shows of a problem that its certificate accepts, or raise VerificationError."""

    @property
    @abstractmethod
    def extent(self) -> int:
        """A measure of how far the work got. Of two attempts, the further one shows all that the other does."""


def check_lemmas(problem: AuditProblem, lemmas: Iterable[Lemma]) -> Established:
    established = {}
    for lemma in lemmas:
        with step(f"{lemma.kind} lemma"):
            require_accepted(lemma.certificate, problem.of_lemmas)
            established[lemma.kind, lemma.tol_multiple] = lemma.check(problem.of_lemmas)
    return established


@contextmanager
def step(name: str) -> Iterator[None]:
    """Name the step in a failure's message."""
    try:
        with np.errstate(all="ignore"):  # an overflow gives a NaN or an infinity, which passes no comparison
            yield
    except VerificationError as error:
        raise VerificationError(f"{name}: {error}") from None
