"""What must not change, in the terms that a proof needs: which fits a certificate has to exclude."""

from __future__ import annotations

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from flipbound.evidence.audit.objective import Formulation
from flipbound.utils.matrices import Matrix, dense


@dataclass(frozen=True, eq=False)
class Halfspace:
    """The fits that give a target its desired outcome: θ *tips* the target if normal·θ > threshold."""

    normal: np.ndarray
    threshold: float


@dataclass(frozen=True, eq=False)
class Contest:
    """Among many classes, a target's decision stays as long as none of the ``challengers`` has the top score."""

    normal: np.ndarray  # the target's row
    challengers: tuple[int, ...]


@dataclass(frozen=True, eq=False)
class Question:
    """No target may get its desired class. Outcomes are numbered from 0, as classes are."""

    name: ClassVar[str] = "decision"
    targets_are_rows: ClassVar[bool] = True  # if not, the model must be linear and have two classes

    targets: Matrix
    desired: np.ndarray
    clean: np.ndarray  # each target's outcome before any change

    def aims(self, target: int, n_classes: int) -> tuple[int, ...]:
        """Return the outcomes that count as a change of this target."""
        return (int(self.desired[target]),)

    def normal(self, target: int, has_intercept: bool) -> np.ndarray:
        """Return the vector whose product with a hyperplane is the target's score."""
        return np.append(dense(self.targets[target : target + 1]), [float(self.targets_are_rows)] * has_intercept)

    def halfspace(self, target: int, form: Formulation) -> Halfspace:
        sign = 2 * int(self.desired[target]) - 1
        threshold = form.threshold if self.targets_are_rows else 0.0
        return Halfspace(sign * self.normal(target, form.intercept_penalty is not None), sign * threshold)

    def kept_classes(self, target: int) -> tuple[int, ...]:
        """Of two classes, name the one that must keep a row for the target's outcome to stay."""
        return (1 - int(self.desired[target]),) if self.targets_are_rows else ()


class AnyOtherClass(Question):
    """Among many classes, no target's decision may change at all."""

    name = "any class"

    def aims(self, target: int, n_classes: int) -> tuple[int, ...]:
        return tuple(label for label in range(n_classes) if label != self.clean[target])


class Sign(Question):
    """No coefficient may change its sign. A target is a unit vector, and its outcomes are negative and positive."""

    name = "sign"
    targets_are_rows = False


class Significance(Sign):
    """No coefficient's Wald test may reach its level. A target is a unit vector with the coefficient's sign.

    Its outcomes are "not significant" and "significant".
    """

    name = "significance"


QUESTIONS: dict[str, type[Question]] = {kind.name: kind for kind in (Question, AnyOtherClass, Sign, Significance)}
