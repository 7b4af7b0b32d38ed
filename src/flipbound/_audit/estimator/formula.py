"""The columns of a statsmodels model, as a step that is fitted again whenever the user's own refit would do so.

A formula is described by patsy or by formulaic, whichever statsmodels used.
"""

from __future__ import annotations

import ast
from collections import ChainMap
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import reduce
from numbers import Real
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, TransformerMixin

# Beside NumPy's and SciPy's ufuncs, these take each cell alone.
ELEMENTWISE: tuple[Callable[..., Any], ...] = (np.clip, np.nan_to_num, np.round, abs)
FORMULAIC_NAMES = {"np": np, "log": np.log, "log2": np.log2, "log10": np.log10, "exp": np.exp}


def is_elementwise(function: Any) -> bool:
    if isinstance(function, np.ufunc):
        return function.signature is None  # one with a signature, such as matmul, works on whole axes
    return any(function is known for known in ELEMENTWISE)


@dataclass(frozen=True, eq=False)
class Formula:
    """How rows become the model's columns."""

    matrix: Callable[[Any], Any]
    names: list[str]
    factors: dict[str, bool] = field(default_factory=dict)  # each expression, and whether it has levels to find
    namespace: Mapping[str, Any] = field(default_factory=dict)
    columns: frozenset[str] = frozenset()  # of the frame that it reads

    @property
    def unknown_term(self) -> str | None:
        """The first expression that is not known to take each row alone."""
        for code, has_levels in self.factors.items():
            if self._column(code) is None and (has_levels or not self._is_row_by_row(_parsed(code))):
                return code
        return None

    @property
    def categorical_columns(self) -> list[str]:
        found = (self._column(code) for code, has_levels in self.factors.items() if has_levels)
        return [name for name in found if name is not None]

    def _column(self, code: str) -> str | None:
        """Return the column that an expression takes as it is, as ``city`` and ``C(city, Sum)`` do."""
        node = _parsed(code)
        if isinstance(node, ast.Call) and self._is_own(node.func, "C") and node.args:
            settings = (part for setting in (*node.args[1:], *node.keywords) for part in ast.walk(setting))
            node = None if any(map(self._named_column, settings)) else node.args[0]
        return code if code in self.columns else self._named_column(node)

    def _named_column(self, node: ast.AST | None) -> str | None:
        match node:
            case ast.Name(id=name) if name in self.columns:
                return name
            case ast.Call(func=func, args=[ast.Constant(value=str(name))]) if self._is_own(func, "Q"):
                return name if name in self.columns else None
        return None

    def _is_row_by_row(self, node: ast.AST | None) -> bool:
        match node:
            case _ if self._named_column(node) or isinstance(node, ast.Constant):
                return True
            case ast.Name() | ast.Attribute():
                return isinstance(self._value(node), Real)
            case ast.UnaryOp(operand=operand):
                return self._is_row_by_row(operand)
            case ast.BinOp(left=left, op=op, right=right) if not isinstance(op, ast.MatMult):
                return self._is_row_by_row(left) and self._is_row_by_row(right)
            case ast.Compare(left=left, ops=[op], comparators=[right]) if not isinstance(op, ast.In | ast.NotIn):
                return self._is_row_by_row(left) and self._is_row_by_row(right)
            case ast.Call(func=func, args=args, keywords=[]):
                function = self._value(func)
                known = is_elementwise(function) or (function is np.where and len(args) == 3)
                return (known or self._is_own(func, "I") or self._is_own(func, "C")) and all(
                    map(self._is_row_by_row, args)
                )
        return False

    def _value(self, node: ast.AST) -> Any:
        """Look up a dotted name, unless it starts with a column."""
        first, *rest = ast.unparse(node).split(".")
        start = None if first in self.columns else ChainMap(self.namespace, {"abs": abs}).get(first)  # type: ignore[arg-type]
        return reduce(lambda value, name: getattr(value, name, None), rest, start)

    def _is_own(self, node: ast.AST, name: str) -> bool:
        """Say whether it is the formula language's function of this name, and not one of the user's."""
        value = self._value(node)
        return ast.unparse(node) == name and (value is None or getattr(value, "__module__", "").startswith("patsy"))


def _parsed(code: str) -> ast.AST | None:
    try:
        return ast.parse(code.strip(), mode="eval").body
    except SyntaxError:  # formulaic quotes names in backticks
        return None


class Design(TransformerMixin, BaseEstimator):
    """A formula as a step. ``learn`` gives the formula for these training rows or, for None, the user's own."""

    def __init__(self, learn: Callable[[Any], Formula]) -> None:
        self.learn = learn

    def __repr__(self, N_CHAR_MAX: int = 0) -> str:
        return "Design()"

    def fit(self, X: Any, y: Any = None) -> Design:
        self.formula_ = self.learn(X)
        return self

    def transform(self, X: Any) -> np.ndarray:
        return np.asarray(self.formula_.matrix(X), float)

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        return np.array(self.formula_.names, object)


def design_of(model: Any) -> Design:
    """Return a statsmodels model's fitted step. Its parameter is a function, as patsy's objects cannot be copied."""
    spec = getattr(model.data, "model_spec", None) or getattr(model.data, "design_info", None)

    def learn(rows: Any) -> Formula:
        if spec is None:
            return _with_constant(model)
        fewer = None if rows is None or len(rows) == len(model.endog) else rows
        columns = frozenset(map(str, model.data.frame if rows is None else rows))
        return (_formulaic if hasattr(spec, "get_model_matrix") else _patsy)(spec, fewer, columns)

    return Design(learn).fit(None)


def _with_constant(model: Any) -> Formula:
    names, constant = list(model.exog_names), model.data.const_idx

    def matrix(rows: Any) -> np.ndarray:
        named = [name for name in names if name in getattr(rows, "columns", ())]
        rows = np.asarray(rows[named] if len(named) >= len(names) - (constant is not None) and named else rows, float)
        if constant is None or rows.shape[1] >= len(names):
            return rows
        return np.insert(rows, constant, model.exog[0, constant], axis=1)

    return Formula(matrix, names)


def _patsy(info: Any, rows: Any, columns: frozenset[str]) -> Formula:
    import patsy

    namespaces = [factor.state["eval_env"].namespace for factor in info.factor_infos.values()]
    environment = patsy.EvalEnvironment(namespaces)
    if rows is not None:
        (info,) = patsy.design_matrix_builders([info.terms], lambda: iter([rows]), environment, NA_action="raise")
    factors = {
        factor.name(): known.type == "categorical" and tuple(known.categories) != (False, True)
        for factor, known in info.factor_infos.items()
    }

    def matrix(rows: Any) -> Any:
        return patsy.build_design_matrices([info], rows, NA_action="raise")[0]

    return Formula(matrix, info.column_names, factors, environment.namespace, columns)


def _formulaic(spec: Any, rows: Any, columns: frozenset[str]) -> Formula:
    if rows is not None:
        spec = spec.formula.get_model_matrix(rows, na_action="raise").model_spec
    codes = [factor.expr for term in spec.formula for factor in term.factors]
    factors = {
        code: code in spec.encoder_state and spec.encoder_state[code][0].value == "categorical" for code in codes
    }

    def matrix(rows: Any) -> Any:
        return spec.get_model_matrix(rows, na_action="raise")

    return Formula(matrix, list(spec.column_names), factors, FORMULAIC_NAMES, columns)
