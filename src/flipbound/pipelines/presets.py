"""The models that the command line can name or load."""

import ast
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.compose import ColumnTransformer
from sklearn.linear_model import LogisticRegression, RidgeClassifier, SGDClassifier
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import LinearSVC

from ..data.dataset import numeric_columns, width
from ..data.errors import InputError, listing, quoted
from ..data.examples import Examples, as_written, encoded
from ..data.parts import Parts

MODELS = {
    "logistic": lambda: LogisticRegression(max_iter=1000),
    "ridge": lambda: RidgeClassifier(tol=1e-10),  # for sparse rows, whose solver is iterative
    "svm": LinearSVC,
    "sgd": SGDClassifier,
}
WORDS = {"true": True, "false": False, "none": None, "inf": float("inf")}
# Plain data, or part of scikit-learn, though skops does not list them.
TRUSTED = ("numpy.dtype", "numpy.number", "builtins.object", "sklearn.compose._column_transformer.make_column_selector")


def named_model(name: str, settings: Sequence[str]) -> Any:
    """Each setting is NAME=VALUE, where the value is a Python literal or else text."""
    if name not in MODELS:
        raise InputError(f"--model {quoted(name)} is unknown. Choose one of {', '.join(MODELS)}.")
    model = MODELS[name]()
    for setting in settings:
        key, equals, value = (part.strip() for part in setting.partition("="))
        if not equals or key not in model.get_params():
            raise InputError(
                f"--param {quoted(setting)} is not NAME=VALUE with a parameter of {type(model).__name__}. "
                f"It has {', '.join(model.get_params())}."
            )
        try:
            parsed = WORDS[value.lower()] if value.lower() in WORDS else ast.literal_eval(value)
        except (ValueError, SyntaxError):
            parsed = value
        model.set_params(**{key: parsed})
    return model


def for_table(model: Any, parts: Parts, own: bool, scale: bool) -> tuple[Any, Examples]:
    """The model to train, and its rows. A user's ``own`` model does its own encoding and scaling."""
    if not own:
        examples = encoded(parts)
        return _standardised(model, examples.encoding, sparse.issparse(examples.X)) if scale else model, examples
    examples = as_written(parts, getattr(model, "classes_", None))
    X, targets, columns = examples.X, examples.targets, getattr(model, "feature_names_in_", None)
    if columns is not None:
        if absent := [name for name in columns if name not in X]:
            raise InputError(
                f"{parts.rows.name} lacks the model's columns {listing(absent)}. Add or rename them, "
                "and give them to no option such as --ignore."
            )
        X, targets = X[columns], targets[columns]
    elif parts.prose == list(X.columns) and len(parts.prose) == 1:  # a vectoriser takes texts, not a table
        X, targets = X.iloc[:, 0].fillna(""), targets.iloc[:, 0].fillna("")
    elif hasattr(model, "n_features_in_"):  # it was fitted on an array
        X, targets = np.ascontiguousarray(X), np.ascontiguousarray(targets)
    return model, replace(examples, X=X, targets=targets)


def _standardised(model: Any, encoding: dict[str, Any], is_sparse: bool) -> Any:
    numeric = numeric_columns(encoding).tolist()
    if not numeric:
        return model
    scaler = StandardScaler(with_mean=not is_sparse)
    if len(numeric) < sum(map(width, encoding.values())):
        scaler = ColumnTransformer(
            [("numeric", scaler, numeric)],
            remainder="passthrough",
            sparse_threshold=1.0,
            verbose_feature_names_out=False,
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
