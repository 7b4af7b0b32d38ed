"""What every proof of a lower bound has in common.

A `Certificate` is about one target. It may rest on a `Lemma` of the same kind, which all targets share.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, Self, TypeAlias

import numpy as np

from flipbound.evidence.audit.objective import Halfspace, Objective
from flipbound.evidence.audit.problem import AuditProblem
from flipbound.evidence.audit.threats import Threat

# What the checked lemmas show, by kind and coverage. Only the certificates of a kind know its type.
Established: TypeAlias = Mapping[tuple[str, float], object]


@dataclass(frozen=True, eq=False)
class Bound:
    """The claim that, after fewer than ``bound`` changes, no fit within this ``coverage`` tips the target."""

    bound: int
    coverage: float  # see `AuditProblem.tolerance`


@dataclass(frozen=True, eq=False)
class Certificate(Bound, ABC):
    kind: ClassVar[str]

    @staticmethod
    @abstractmethod
    def accepts(objective: Objective, threat: Threat) -> bool:
        """Whether the argument behind this kind holds for them."""

    @classmethod
    @abstractmethod
    def from_json(cls, data: Mapping[str, Any]) -> Self: ...

    @abstractmethod
    def check(self, problem: AuditProblem, halfspace: Halfspace, direction: np.ndarray, lemmas: Established) -> None:
        """Raise VerificationError unless the claim follows. ``direction`` is roughly H⁻¹ times the normal."""


@dataclass(frozen=True, eq=False)
class Lemma(ABC):
    kind: ClassVar[str]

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
