"""What every proof of a lower bound has in common.

A `Certificate` is about one target. It may rest on a `Lemma` of the same kind, which all targets share.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, ClassVar, Generic, Self, TypeAlias, TypeVar, cast

import numpy as np

from flipbound.errors import VerificationError
from flipbound.evidence.audit.objective import Halfspace
from flipbound.evidence.audit.problem import AuditProblem, Contest

# What the checked lemmas show, by kind and coverage. Only the certificates of a kind know its type.
Established: TypeAlias = Mapping[tuple[str, float], object]
Goal = TypeVar("Goal", Halfspace, Contest)


@dataclass(frozen=True, eq=False)
class Bound:
    """The claim that, after fewer than ``bound`` changes, no fit within this ``coverage`` tips the target."""

    bound: int
    coverage: float  # see `AuditProblem.tolerance`


@dataclass(frozen=True, eq=False)
class Certificate(Bound, ABC, Generic[Goal]):
    kind: ClassVar[str]

    @staticmethod
    @abstractmethod
    def accepts(problem: AuditProblem) -> bool:
        """Whether the argument behind this kind holds for the problem's objective and threat."""

    @classmethod
    @abstractmethod
    def from_json(cls, data: Mapping[str, Any]) -> Self: ...

    @abstractmethod
    def _check(self, problem: AuditProblem, goal: Goal, direction: np.ndarray | None, lemmas: Established) -> None: ...

    def check(self, problem: AuditProblem, goal: Goal, direction: np.ndarray | None, lemmas: Established) -> None:
        """Raise VerificationError unless the claim follows. ``direction`` is roughly H⁻¹ times the normal."""
        require_accepted(type(self), problem)
        if not 1 <= self.bound - 1 <= min(problem.threat.size, problem.tolerance(self.coverage).most_changes):
            raise VerificationError(f"{self.bound} is under 2, or over the changes that a proof can cover")
        self._check(problem, goal, direction, lemmas)

    def kept_classes(self, problem: AuditProblem, target: int) -> Iterable[int]:
        """Name the classes that it shows to stay ahead. A model that has no row of one cannot predict it."""
        return [1 - int(problem.desired[target])] if problem.n_classes == 2 and not problem.of_coefficients else []


def require_accepted(kind: type[Certificate], problem: AuditProblem) -> None:
    if not kind.accepts(problem):
        raise VerificationError(f"the kind {kind.kind!r} proves nothing about this model and threat")


@dataclass(frozen=True, eq=False)
class Lemma(ABC):
    kind: ClassVar[str]
    certificate: ClassVar[type[Certificate]]

    coverage: float

    @classmethod
    @abstractmethod
    def from_json(cls, data: Mapping[str, Any]) -> Self: ...

    @abstractmethod
    def check(self, problem: AuditProblem) -> object:
        """What it shows, for the certificates of its kind. Raises VerificationError unless that follows."""

    @property
    @abstractmethod
    def extent(self) -> int:
        """How far the work got. Of two attempts, the one that got further shows all that the other does."""


Tagged = TypeVar("Tagged", bound=Certificate | Lemma)


def read_tagged(kinds: Iterable[type[Tagged]], data: Any) -> Tagged:
    """The certificate or lemma that the JSON's ``kind`` names."""
    for kind in kinds:
        if kind.kind == data["kind"]:
            return cast(Tagged, kind.from_json(data))
    raise VerificationError(f"the kind of proof {data['kind']!r} is unknown")


def check_lemmas(problem: AuditProblem, lemmas: Iterable[Lemma]) -> Established:
    established = {}
    for lemma in lemmas:
        with step(f"{lemma.kind} lemma"):
            require_accepted(lemma.certificate, problem)
            established[lemma.kind, lemma.coverage] = lemma.check(problem)
    return established


@contextmanager
def step(name: str) -> Iterator[None]:
    """Name the step in a failure's message."""
    try:
        with np.errstate(all="ignore"):  # an overflow gives a NaN or an infinity, which passes no comparison
            yield
    except VerificationError as error:
        raise VerificationError(f"{name}: {error}") from None
