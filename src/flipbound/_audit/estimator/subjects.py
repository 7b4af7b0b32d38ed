"""What an audit is about, and how that is read from a fit: decisions, or the signs of coefficients."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from numbers import Integral, Real
from typing import Any, ClassVar, cast

import numpy as np
from scipy import sparse
from scipy.special import expit, ndtr
from sklearn.linear_model import LogisticRegression

from flipbound._audit.estimator.examples import ModelInput, first_row
from flipbound._audit.estimator.features import ClassifierInput, classifier_rows
from flipbound._audit.estimator.refit import FittedModel, Predictions, last_step
from flipbound._audit.estimator.statsmodels import StatsmodelsClassifier
from flipbound._audit.estimator.unwrap import one_line
from flipbound.errors import InputError, listing, quoted
from flipbound.evidence.audit.questions import AnyOtherClass, Question, Sign, Significance
from flipbound.utils.matrices import Matrix, dense, with_ones

NO_PENALTY = 1e6  # from this C up, a penalty is only a way of asking for none
COLLINEAR = 1e-14  # an eigenvalue of the scaled Hessian, beside its greatest


class Subject:
    """The model's decisions on the user's targets."""

    one_by_one: ClassVar[bool] = True  # whether each target gets sets of its own
    level: float | None = None  # of a test, if it is about one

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

    def beyond_proof(self, fit: FittedModel) -> str:
        """Say why nothing can be proved of this subject, whatever the model's objective; or return ""."""
        return ""

    def about(self, ids: Sequence[Any]) -> Subject:
        """Return the same subject for another model, on the targets with these ids."""
        return self


class WholeModel(Subject):
    """The decisions of a clean refit on all targets together, of which any change may count."""

    one_by_one = False

    def question(self, examples: ModelInput) -> type[Question]:
        return AnyOtherClass if len(examples.labels) > 2 else Question

    def desired(self, examples: ModelInput, clean: Predictions) -> np.ndarray:
        return super().desired(replace(examples, desired=np.full(len(clean.classes), -1)), clean)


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


@dataclass(frozen=True)
class WaldTests(Signs):
    """Whether a logistic model's coefficients are significant, each with the sign that it has."""

    level: float = 0.05

    def question(self, examples: ModelInput) -> type[Question]:
        return Significance

    def posed(
        self, fit: FittedModel, features: ClassifierInput
    ) -> tuple[FittedModel, ClassifierInput, tuple[Any, ...]]:
        if not isinstance(head := fit.head, StatsmodelsClassifier) and not _is_unpenalised_logistic(head):
            raise InputError(
                f"A Wald test needs a logistic model without a penalty or class weights, and {one_line(head)} is not "
                "one. Give statsmodels' Logit, or LogisticRegression(C=numpy.inf) (--param C=inf)."
            )
        fit, features, ids = super().posed(fit, features)
        coefficients = cast(CoefficientReader, fit.refitter.read)
        read = WaldReader(coefficients, features.weights, self.level)
        if untested := [id for id, p in zip(ids, read.p_values(fit).tolist(), strict=True) if np.isnan(p)]:
            raise InputError(
                f"The features {listing(untested)} are constant or collinear with others, so they have no standard "
                "error. Drop one level of each category, as with OneHotEncoder(drop='first'), or name other features."
            )
        targets = sparse.diags_array(np.where(coefficients.is_positive, 1.0, -1.0)) @ features.targets
        return FittedModel(fit.model, replace(fit.refitter, read=read)), replace(features, targets=targets), ids

    def desired(self, examples: ModelInput, clean: Predictions) -> np.ndarray:
        return np.zeros_like(clean.classes)

    def beyond_proof(self, fit: FittedModel) -> str:
        if isinstance(head := fit.head, StatsmodelsClassifier) and head.covariance:
            settings = ", ".join(f"{name}={value!r}" for name, value in head.covariance.items() if name != "cov_kwds")
            return (
                f"proofs cover the model's plain standard errors, and it has {settings}; without that it would get one"
            )
        return ""


def of_coefficients(features: Any, significance: Any) -> Signs:
    if significance is None:
        return Signs(features)
    if not isinstance(significance, Real) or not 0 < float(significance) < 1:
        raise InputError(f"The significance is {quoted(significance)}. Give a level between 0 and 1, such as 0.05.")
    return WaldTests(features, float(significance))


def _is_unpenalised_logistic(head: Any) -> bool:
    is_free = type(head) is LogisticRegression and (getattr(head, "penalty", "") is None or head.C >= NO_PENALTY)
    return is_free and head.class_weight is None


def wald_rows(fit: FittedModel, X: Matrix) -> np.ndarray:
    """Return the rows that the covariance is of. statsmodels has any intercept among its features."""
    return dense(with_ones(X) if getattr(fit.head, "fit_intercept", False) else X)


@dataclass(frozen=True, eq=False)
class WaldReader:
    """A reader that gives a coefficient as its score, and its two-sided p-value as its probability.

    Its class is 0 once the finding is lost. A coefficient that the fit lacks or cannot test is not counted as that.
    """

    coefficients: CoefficientReader
    weights: np.ndarray  # of the clean rows
    level: float

    def __call__(self, fit: FittedModel, targets: Sequence[int] | None) -> Predictions:
        chosen, signs = slice(None) if targets is None else list(targets), self.coefficients(fit, targets)
        p, is_reversed = self.p_values(fit)[chosen], signs.classes != self.coefficients.is_positive[chosen]
        is_lost = (p >= self.level) | (is_reversed & ~np.isnan(p))
        return Predictions(1 - is_lost.astype(np.int64), signs.scores, np.column_stack([p, p]))

    def p_values(self, fit: FittedModel) -> np.ndarray:
        with fit.refitter.running():
            head, clean = fit.head, self.coefficients
            values = head.p_values() if isinstance(head, StatsmodelsClassifier) else self._by_hessian(fit)
            by_name = dict(zip(fit.feature_names(head.coef_.size) or clean.features, values.tolist(), strict=False))
        return np.array([by_name.get(clean.features[j], np.nan) for j in clean.vectors.indices])

    def _by_hessian(self, fit: FittedModel) -> np.ndarray:
        """Test scikit-learn's coefficients as statsmodels would. A weight counts as so many rows."""
        kept = np.arange(len(self.weights)) if fit.kept is None else fit.kept
        X = wald_rows(fit, classifier_rows(fit, kept))
        scores = X @ (hyperplane := fit.hyperplanes(X.shape[1])[0])
        H = (X.T * (self.weights[kept] * expit(scores) * expit(-scores))) @ X
        scales = 1 / np.sqrt(np.diag(H) + 1e-200)
        inverse = np.linalg.pinv(H := H * scales * scales[:, None], COLLINEAR, hermitian=True)
        is_testable = np.diag(inverse @ H) > 1 - 1e-3  # which a column that others can stand in for is not
        errors = np.sqrt(np.where(is_testable, np.diag(inverse), np.nan)) * scales
        return 2 * ndtr(-np.abs(hyperplane) / errors)
