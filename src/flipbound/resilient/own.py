"""The user's own model, as `stress` and `tradeoff` train it."""

from typing import Any

from scipy import sparse

from flipbound._audit.estimator.examples import Examples, in_memory
from flipbound._audit.estimator.refit import Refitter, words_of_cause
from flipbound._audit.estimator.unwrap import unwrap
from flipbound.data.rows import as_rows
from flipbound.errors import InputError, quoted


def examples_of(X: Any, y: Any, X_test: Any) -> Examples:
    """In a container that rows can be picked out of. Until test rows are held out, a training row stands in."""
    rows = X.tocsr() if sparse.issparse(X) else as_rows(X, "X")
    return in_memory(rows, y, rows[:1] if X_test is None else X_test, None)


def refitter_of(estimator: Any, examples: Examples, seed: int) -> Refitter:
    model = unwrap(estimator, seed, None, None, examples)
    return Refitter(model.template, examples, model.cut_off, model.positive(examples.labels, None))


def failure_on_clean_rows(name: str, error: Exception) -> InputError:
    return InputError(f"{quoted(name)} fails on the clean rows, so correct it or the data: {words_of_cause(error)}")
