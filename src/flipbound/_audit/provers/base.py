"""What a prover does."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import ClassVar

import numpy as np

from flipbound._audit.study import Study
from flipbound.evidence.audit.certificate import Certificate, Established, Lemma
from flipbound.evidence.audit.objective import Halfspace, Objective
from flipbound.evidence.audit.threats import Threat
from flipbound.utils.deadline import Deadline


@dataclass(frozen=True, eq=False)
class Proof:
    certificate: Certificate | None
    tipping_sets: list[np.ndarray] = field(default_factory=list)  # that it came across, the furthest past first


@dataclass(frozen=True, eq=False)
class Prover(ABC):
    """Looks for certificates of one kind and one coverage."""

    certificate: ClassVar[type[Certificate]]

    study: Study
    coverage: float

    @classmethod
    def accepts(cls, objective: Objective, threat: Threat) -> bool:
        return cls.certificate.accepts(objective, threat)

    def lemmas(self, halfspaces: Sequence[Halfspace], deadline: Deadline) -> Iterator[tuple[Lemma, object]]:
        """The work that these targets share: ever stronger lemmas, each with what its check established."""
        return iter(())

    @abstractmethod
    def prove(self, halfspace: Halfspace, direction: np.ndarray, bounds: range, lemmas: Established) -> Proof:
        """The greatest of these bounds that it can certify."""
