"""What an audit is about, and how that is read from a fit: decisions, or the signs of coefficients."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any

import numpy as np
from scipy import sparse

from flipbound._audit.estimator.examples import ModelInput, first_row
from flipbound._audit.estimator.features import ClassifierInput
from flipbound._audit.estimator.refit import FittedModel, Predictions, last_step
from flipbound.errors import InputError, listing, quoted
from flipbound.evidence.audit.questions import AnyOtherClass, Question, Sign
from flipbound.utils.matrices import dense


class Subject:
    """The model's decisions on the user's targets."""

    def question(self, examples: ModelInput) -> type[Question]:
        return AnyOtherClass if len(examples.labels) > 2 and (examples.desired < 0).all() else Question

    def rows(self, X: Any, targets: Any) -> Any:
        """Return the rows that the steps before the model are given as targets."""
        return targets

    def posed(
        self, fit: FittedModel, features: ClassifierInput
    ) -> tuple[FittedModel, ClassifierInput, tuple[Any, ...]]:
        """Return the clean fit, told how to read the targets; its features, with the targets'; and their ids."""
        return fit, features, fit.refitter.examples.target_ids

    def desired(self, examples: ModelInput, clean: Predictions) -> np.ndarray:
        """Return each target's desired outcome. By default that is the model's second choice."""
        rivals = np.where(np.arange(len(examples.labels)) == clean.classes[:, None], -np.inf, clean.scores)
        return np.where(examples.desired < 0, rivals.argmax(axis=1), examples.desired)

    def about(self, ids: Sequence[Any]) -> Subject:
        """Return the same subject for another model, on the targets with these ids."""
        return self


@dataclass(frozen=True)
class Signs(Subject):
    """The signs of a linear model's coefficients."""

    asked: Any = None  # features by name or position; None for all

    def question(self, examples: ModelInput) -> type[Question]:
        return Sign

    def rows(self, X: Any, targets: Any) -> Any:
        return first_row(X)

    def posed(
        self, fit: FittedModel, features: ClassifierInput
    ) -> tuple[FittedModel, ClassifierInput, tuple[Any, ...]]:
        if (n_classes := len(fit.refitter.examples.labels)) > 2:
            raise InputError(
                f"With {n_classes} classes a feature has a coefficient for each. Audit one class against the rest."
            )
        if not fit.is_linear or fit.head.coef_.size != len(features.names) or not fit.shows_its_features:
            remedy = "Pass freeze=True (--freeze), or give" if fit.is_linear else "Give"
            raise InputError(
                f"{type(last_step(fit.model)).__name__} has no coefficient for each feature. {remedy} a linear model, "
                "alone or as the last step of a Pipeline."
            )
        vectors, ids = self.vectors(features.names)
        read = CoefficientReader(features.names, vectors, vectors @ fit.hyperplanes()[0, :-1] > 0)
        targets = vectors if sparse.issparse(features.X) else dense(vectors)
        return FittedModel(fit.model, replace(fit.refitter, read=read)), replace(features, targets=targets), ids

    def vectors(self, names: Sequence[str]) -> tuple[sparse.csr_array, tuple[str, ...]]:
        """Return, for each target, the vector whose product with the coefficients must keep its sign; and the ids."""
        if len(set(names)) < len(names):
            raise InputError("Two of the model's features have the same name. Give each column its own.")
        positions = list(range(len(names)))
        if self.asked is not None:
            asked = [self.asked] if isinstance(self.asked, str | Integral) else list(self.asked)
            if not asked:
                raise InputError("features is empty. Name some, or leave it out to audit every coefficient.")
            positions = list(dict.fromkeys(_position(feature, names) for feature in asked))
        return sparse.eye_array(len(names), format="csr")[positions], tuple(names[j] for j in positions)

    def desired(self, examples: ModelInput, clean: Predictions) -> np.ndarray:
        """Ask for the opposite of each sign. A coefficient of 0 has none to reverse, so it counts as settled."""
        return np.where(clean.scores[:, 1] == 0, clean.classes, 1 - clean.classes)

    def about(self, ids: Sequence[Any]) -> Subject:
        return replace(self, asked=ids)


def _position(feature: Any, names: Sequence[str]) -> int:
    """Find a feature by name. Users may leave out the step's name that a ColumnTransformer puts before it."""
    found = [j for j, name in enumerate(names) if name == str(feature)]
    found = found or [j for j, name in enumerate(names) if name.rpartition("__")[2] == str(feature)]
    if len(found) == 1:
        return found[0]
    if isinstance(feature, Integral) and 0 <= int(feature) < len(names):
        return int(feature)
    near = [name for name in names if str(feature) in name] or names
    raise InputError(f"{quoted(feature)} is not one feature of the model. Choose from {listing(near)}.")


@dataclass(frozen=True, eq=False)
class CoefficientReader:
    """A reader that takes a target's value in a fit as its score, and its sign as its class.

    A refit may have other columns than the clean fit, so a coefficient is found by its feature's name. One that is 0,
    or that the fit lacks, has not been reversed.
    """

    features: tuple[str, ...]  # of the clean fit
    vectors: sparse.csr_array
    is_positive: np.ndarray  # in the clean fit

    def __call__(self, fit: FittedModel, targets: Sequence[int] | None) -> Predictions:
        with fit.refitter.running():
            names = fit.feature_names(fit.head.coef_.size) or self.features
            by_name = dict(zip(names, fit.hyperplanes()[0, :-1].tolist(), strict=True))
        chosen = slice(None) if targets is None else list(targets)
        values = (self.vectors @ np.array([by_name.get(name, 0.0) for name in self.features]))[chosen]
        signs = np.where(values == 0, self.is_positive[chosen], values > 0).astype(np.int64)
        return Predictions(signs, np.outer(values, [-0.5, 0.5]), None)
