"""The metric V of "Resilient Linear Classification", and what can be promised about it.

An attack replaces the features of at most ``tampered_pos`` positive and ``tampered_neg`` negative rows.

See docs/resilient.md, "Guarantees".
"""

from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np

from flipbound.errors import InputError


def majority_cap(n: int) -> int:
    """The most errors that leave more than half of a class right. The learner and the bound share it."""
    return (n - 1) // 2


def worst_class_error(y_true: Any, y_pred: Any) -> float:
    """Compute V, the largest of the classes' error rates.

    To judge a learner, train it on tampered rows and take V on the clean ones.

    Parameters
    ----------
    y_true, y_pred : array-like of shape (m,)
        The true and the predicted labels.

    Returns
    -------
    float
        From 0 to 1.

    Examples
    --------
    >>> import flipbound
    >>> flipbound.worst_class_error([0, 0, 0, 0, 1, 1], [0, 0, 0, 1, 1, 0])
    0.5
    """
    y_true, y_pred = np.asarray(y_true), np.asarray(y_pred)
    if y_true.ndim != 1 or y_true.shape != y_pred.shape or not len(y_true):
        raise InputError(f"y_true has shape {y_true.shape} and y_pred {y_pred.shape}. Give one label a row in each.")
    return max(float(np.mean(y_pred[y_true == label] != label)) for label in np.unique(y_true))


def resilience_bound(n_pos: int, n_neg: int, tampered_pos: int, tampered_neg: int) -> float:
    """Bound V for an optimal majority 0-1 classifier, if the clean rows are separable.

    Parameters
    ----------
    n_pos, n_neg : int
        The sizes of the positive and the negative class.
    tampered_pos, tampered_neg : int
        The most rows of each class whose features may have been replaced.

    Returns
    -------
    float
        The most that V can be. It is 1 once half of either class may be tampered with.

    Examples
    --------
    >>> import flipbound
    >>> flipbound.resilience_bound(100, 100, 5, 10)
    0.25
    """
    sizes, tampered = _counts(n_pos, n_neg, tampered_pos, tampered_neg)
    if any(2 * alpha >= n for alpha, n in zip(tampered, sizes, strict=True)):
        return 1.0
    return max((alpha + min(sum(tampered), majority_cap(n))) / n for alpha, n in zip(tampered, sizes, strict=True))


@dataclass(frozen=True)
class BreakingPoints:
    """Tampered rows that are enough for V = 1, on some clean rows and for some optimal hyperplane.

    Attributes
    ----------
    convex : int
        For any convex loss, such as an SVM's or logistic regression's.
    zero_one : int
        For the 0-1 loss, in both classes together.
    any_linear_pos, any_linear_neg : int
        For any linear learner, in either class. Below both, the majority classifier holds.

    Examples
    --------
    >>> import flipbound
    >>> flipbound.breaking_points(100, 40).zero_one
    40
    """

    convex: int
    zero_one: int
    any_linear_pos: int
    any_linear_neg: int


def breaking_points(n_pos: int, n_neg: int) -> BreakingPoints:
    """Give the numbers of tampered rows that can take each kind of learner to V = 1.

    Parameters
    ----------
    n_pos, n_neg : int
        The sizes of the positive and the negative class.

    Returns
    -------
    BreakingPoints
        One number for each kind of learner.

    Examples
    --------
    >>> import flipbound
    >>> flipbound.breaking_points(100, 40)
    BreakingPoints(convex=1, zero_one=40, any_linear_pos=50, any_linear_neg=20)
    """
    _counts(n_pos, n_neg, 0, 0)
    return BreakingPoints(1, min(n_pos, n_neg), majority_cap(n_pos) + 1, majority_cap(n_neg) + 1)


@dataclass(frozen=True)
class Guarantee:
    """The most that a fitted hyperplane can get wrong among the clean training rows.

    Attributes
    ----------
    error_pos, error_neg : float
        As shares of the positive and of the negative class.

    Examples
    --------
    >>> import flipbound
    >>> model = flipbound.MajorityClassifier().fit([[i] for i in range(20)], 10 * [0] + 10 * [1])
    >>> model.guarantee(tampered_pos=2, tampered_neg=1)
    Guarantee(error_pos=0.2, error_neg=0.1)
    """

    error_pos: float
    error_neg: float

    @property
    def V(self) -> float:
        """The larger of the two shares."""
        return max(self.error_pos, self.error_neg)

    @classmethod
    def of(
        cls, sizes: tuple[int, int], errors: tuple[int, int], tampered_pos: int, tampered_neg: int, relabelled: bool
    ) -> "Guarantee":
        """Derive the guarantee from what was seen in training.

        Parameters
        ----------
        sizes, errors : (int, int)
            Each class's rows and errors, the negative class first.
        tampered_pos, tampered_neg : int
            The most rows of each class that may have been tampered with.
        relabelled : bool
            Whether those had their labels flipped, and not their features replaced.

        Returns
        -------
        Guarantee
            The bound for each class.
        """
        _, (pos, neg) = _counts(max(sizes[1], tampered_pos), max(sizes[0], tampered_neg), tampered_pos, tampered_neg)

        def share(n: int, wrong: int, own: int, other: int) -> float:
            clean = n + own - other if relabelled else n
            return 1.0 if wrong + own >= clean else (wrong + own) / clean

        return cls(share(sizes[1], errors[1], pos, neg), share(sizes[0], errors[0], neg, pos))


def _counts(n_pos: int, n_neg: int, pos: int, neg: int) -> tuple[tuple[int, int], tuple[int, int]]:
    for name, value, least in (
        ("tampered_pos", pos, 0),
        ("tampered_neg", neg, 0),
        ("n_pos", n_pos, 1),
        ("n_neg", n_neg, 1),
    ):
        if not isinstance(value, Integral) or value < least:
            raise InputError(f"{name} is {value!r}. Give a whole number of rows, {least} or more.")
    if pos > n_pos or neg > n_neg:
        raise InputError(f"{pos} of {n_pos} and {neg} of {n_neg} rows cannot be tampered with. Give fewer.")
    return (int(n_pos), int(n_neg)), (int(pos), int(neg))
