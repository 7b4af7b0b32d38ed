"""The models that the command line can name or load."""

from __future__ import annotations

import ast
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.compose import ColumnTransformer
from sklearn.linear_model import LogisticRegression, RidgeClassifier, SGDClassifier
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from sklearn.svm import LinearSVC

from flipbound._audit.audited import UNKNOWN
from flipbound._audit.estimator.examples import ModelInput, typed, typed_like
from flipbound._audit.estimator.unwrap import require_classifier
from flipbound.certified.classifier import CertifiedClassifier
from flipbound.data.dataset import Dataset, numeric_columns
from flipbound.data.encoding.encoder import encoded
from flipbound.data.encoding.frames import as_frames
from flipbound.data.table import Table
from flipbound.errors import InputError, listing, quoted
from flipbound.utils.matrices import Matrix, dense
from flipbound.utils.storage import SMALL_CELLS, is_dense, mostly_filled

MODELS = {"logistic": LogisticRegression, "ridge": RidgeClassifier, "svm": LinearSVC, "sgd": SGDClassifier}
MODELS["certified"] = CertifiedClassifier
CHOLESKY_FEATURES = 1000  # up to here, factoring the Hessian is the quicker way to a Newton step
CENTRED_CELLS = 5 * SMALL_CELLS  # of a sparse table's numeric columns: up to here all are made dense to be centred
WORDS = {"true": True, "false": False, "none": None, "inf": float("inf")}
# Plain data, or part of scikit-learn, though skops does not list them.
TRUSTED = ("numpy.dtype", "numpy.number", "builtins.object", "sklearn.compose._column_transformer.make_column_selector")


@dataclass(frozen=True)
class Preset:
    """A model that ``--model`` names, with the settings that ``--param`` gives."""

    name: str
    given: dict[str, Any]

    @classmethod
    def parsed(cls, name: str, settings: Sequence[str]) -> Preset:
        """Each setting is NAME=VALUE, where the value is a Python literal or else text."""
        if name == UNKNOWN:
            if settings:
                raise InputError("--model unknown has no parameters. Leave out --param.")
            return cls(name, {})
        if name not in MODELS:
            raise InputError(f"--model {quoted(name)} is unknown. Choose one of {', '.join(MODELS)}, or {UNKNOWN!r}.")
        known, given = MODELS[name]().get_params(), {}
        for setting in settings:
            key, equals, value = (part.strip() for part in setting.partition("="))
            if not equals or key not in known:
                raise InputError(
                    f"--param {quoted(setting)} is not NAME=VALUE with a parameter of {MODELS[name].__name__}. "
                    f"It has {', '.join(known)}."
                )
            try:
                given[key] = WORDS[value.lower()] if value.lower() in WORDS else ast.literal_eval(value)
            except (ValueError, SyntaxError):
                given[key] = value
        return cls(name, given)

    def for_table(
        self, data: Dataset[Table], scale: bool, as_numbers: Dataset[Matrix] | None = None
    ) -> tuple[Any, ModelInput]:
        """The model, behind a scaler if ``scale``; and the encoded table to train it on, unless it is given."""
        examples = ModelInput(**vars(as_numbers or encoded(data)), labels=typed(data.classes))
        if self.name == "certified":  # it scales the columns itself, and has no solver
            return CertifiedClassifier(scale=scale).set_params(**self.given), examples
        if self.name == UNKNOWN:
            if not scale:
                raise InputError("--model unknown stands for learners that scale their rows. Leave out --no-scale.")
            return UNKNOWN, examples
        if sparse.issparse(examples.X) and not _prose(data.X) and is_dense(examples.X):  # some solvers depend on it
            examples = replace(examples, X=dense(examples.X), targets=dense(examples.targets))
        model = MODELS[self.name](**self._converging(examples.X.shape[1]) | self.given)
        return _standardised(model, examples.X, numeric_columns(examples.encoding)) if scale else model, examples

    def _converging(self, n_features: int) -> dict[str, Any]:
        """Settings under which a fit reaches the exact minimiser, so that a bound for the solver loses nothing."""
        given = self.given
        if given.get("solver") in ("sag", "saga") or given.get("dual") is True or given.get("loss") == "hinge":
            return {"max_iter": 1000}  # these would take for ever to reach a small tol
        newton = "newton-cholesky" if n_features <= CHOLESKY_FEATURES else "newton-cg"
        settings: dict[str, dict[str, Any]] = {
            "logistic": {"solver": newton, "tol": 1e-10, "max_iter": 1000},
            "ridge": {"tol": 1e-12},  # for sparse rows, whose solver is iterative
            "svm": {"dual": False, "tol": 1e-10},
            "sgd": {},
        }
        return settings[self.name]


def rows_for(model: Any, data: Dataset[Table]) -> ModelInput:
    """The table as a user's own model takes it. That does its own encoding and scaling."""
    require_classifier(model, data.y)
    X, targets = as_frames(data.X, data.targets)
    known, columns = getattr(model, "classes_", None), getattr(model, "feature_names_in_", None)
    labels = typed(data.classes) if known is None else typed_like(known, data.classes, data.X.name)
    if columns is not None:
        if absent := [name for name in columns if name not in X]:
            raise InputError(
                f"{data.X.name} lacks the model's columns {listing(absent)}. Add or rename them, "
                "and give them to no option such as --ignore."
            )
        X, targets = X[columns], targets[columns]
    elif X.shape[1] == 1 and _prose(data.X):  # a vectoriser takes texts, not a table
        X, targets = X.iloc[:, 0].fillna(""), targets.iloc[:, 0].fillna("")
    elif hasattr(model, "n_features_in_"):  # it was fitted on an array
        X, targets = np.ascontiguousarray(X), np.ascontiguousarray(targets)
    return ModelInput(**vars(data.holding(X, targets)), labels=labels)


def _prose(table: Table) -> list[str]:
    return [name for name, column in table.declared.items() if column["kind"] != "categorical"]


def _standardised(model: Any, X: Matrix, numeric: np.ndarray) -> Any:
    if not len(numeric):
        return model
    if isinstance(X, np.ndarray):
        scalers = [("numeric", StandardScaler(), numeric)]
    else:
        # A column that is mostly zeros has a mean under its spread, so leaving it uncentred harms no solver.
        centred = mostly_filled(X)[numeric] | (X.shape[0] * len(numeric) <= CENTRED_CELLS)
        scalers = [
            (
                "numeric",
                make_pipeline(FunctionTransformer(dense, feature_names_out="one-to-one"), StandardScaler()),
                numeric[centred],
            ),
            ("sparse", StandardScaler(with_mean=False), numeric[~centred]),
        ]
    steps = [(name, scaler, columns.tolist()) for name, scaler, columns in scalers if len(columns)]
    scaler = steps[0][1]
    if len(steps[0][2]) < X.shape[1]:
        scaler = ColumnTransformer(
            steps, remainder="passthrough", sparse_threshold=1.0, verbose_feature_names_out=False
        )
    return Pipeline([("scale", scaler), ("model", model)])


def load_model(path: Path, trusted: Sequence[str]) -> Any:
    """From a skops file. A type that skops does not know is loaded only if the user names it."""
    import skops.io

    try:
        unknown = skops.io.get_untrusted_types(file=path)
        refused = [name for name in unknown if name not in (*TRUSTED, *trusted)]
        if not refused:
            return skops.io.load(path, trusted=unknown)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Check --model-file.") from None
    except Exception as error:  # skops raises whatever a damaged or foreign file leads to
        raise InputError(
            f"{path} cannot be loaded as a skops file ({type(error).__name__}: {error}). Pickle and joblib files "
            "are refused, as loading one can run code. Save the model with skops.io.dump(model, 'model.skops')."
        ) from None
    raise InputError(
        f"{path} holds types that could run code when loaded: {listing(refused)}. If you trust them, "
        f"pass --trust {','.join(refused)}."
    )
