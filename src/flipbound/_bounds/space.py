"""The rows as the searches see them, and the way from a direction back to a hyperplane.

A search works on unit rows z_i = y_i (x_i, 1) in preconditioned coordinates, where a hyperplane is a direction and
a row is right if its score is positive. See docs/reference/methods.md, "`bounds`: upper bounds".
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from flipbound._bounds.solvers.peel import Peeling, peel
from flipbound._bounds.solvers.precondition import Preconditioner, SparsePreconditioner, precondition
from flipbound.evidence.bounds.problem import Problem, Target
from flipbound.utils.matrices import Matrix, dense, signed_rows, used_columns
from flipbound.utils.storage import by_content, may_be_dense

DAMPING = 3.0  # times the mean variance, added to every direction's: about the gentlest that stops overfitting


@dataclass(frozen=True, eq=False)
class Space:
    """The distinct training rows or, of a wide sparse table, the core that is left after peeling."""

    problem: Problem
    positions: np.ndarray  # of the rows in the problem
    columns: np.ndarray  # of the problem that the preconditioner covers
    preconditioner: Preconditioner | SparsePreconditioner
    rows: Matrix  # float32, unit length
    copies: np.ndarray  # float32
    peeling: Peeling | None

    @classmethod
    def of(cls, problem: Problem) -> Space:
        if (stored := by_content(problem.X)) is not problem.X:
            problem = Problem(stored, problem.y)
        positions, columns = np.flatnonzero(problem.capacity), np.arange(problem.X.shape[1])
        X, peeling = problem.X, None
        preconditioner: Preconditioner | SparsePreconditioner
        if isinstance(X, np.ndarray) or may_be_dense(*X.shape):
            X = X if len(positions) == X.shape[0] else X[positions]
            preconditioner = precondition(X, problem.y[positions])
        else:
            peeling = peel(signed_rows(X, problem.y), problem.capacity > 0)
            positions = peeling.core if len(peeling.core) else positions[:1]
            columns = used_columns(X[positions])
            X = X[positions][:, columns]
            preconditioner = (
                precondition(dense(X), problem.y[positions]) if may_be_dense(*X.shape) else SparsePreconditioner.of(X)
            )
        rows = preconditioner.embed(X, problem.y[positions], np.float32)
        return cls(
            problem, positions, columns, preconditioner, rows, problem.capacity[positions].astype(np.float32), peeling
        )

    @property
    def rank(self) -> int:
        return self.rows.shape[1]

    def damped(self) -> Space:
        """With the directions of low variance left small, so that a search leans on them less."""
        assert isinstance(self.preconditioner, Preconditioner)
        X, y = self.problem.X[self.positions][:, self.columns], self.problem.y[self.positions]
        variances = np.square(
            replace(self.preconditioner, whitener=self.preconditioner.span).embed(X, y, np.float32)
        ).sum(axis=0)
        preconditioner = replace(
            self.preconditioner, whitener=self.preconditioner.span / np.sqrt(variances + DAMPING * variances.mean())
        )
        return replace(self, preconditioner=preconditioner, rows=preconditioner.embed(X, y, np.float32))

    def embed(self, target: Target) -> np.ndarray:
        return dense(self.preconditioner.embed(target.x[None, self.columns], np.array([target.sign])))[0]

    def exact_rows(self, chosen: np.ndarray) -> np.ndarray:
        """Some rows again, in float64."""
        positions = self.positions[chosen]
        return dense(self.preconditioner.embed(self.problem.X[positions][:, self.columns], self.problem.y[positions]))

    def direction(self, hyperplane: np.ndarray) -> np.ndarray:
        return self.preconditioner.direction(hyperplane[np.append(self.columns, -1)])

    def hyperplane(self, direction: np.ndarray, target: Target | None) -> np.ndarray:
        hyperplane = np.zeros(self.problem.X.shape[1] + 1)
        hyperplane[np.append(self.columns, -1)] = self.preconditioner.hyperplane(direction.astype(float))
        return self.lift(hyperplane, target, self.positions)

    def lift(self, hyperplane: np.ndarray, target: Target | None, settled: np.ndarray) -> np.ndarray:
        """Extend a hyperplane found for the ``settled`` rows to as many peeled rows as the target allows."""
        if self.peeling is None:
            return hyperplane
        present = self.problem.capacity > 0
        present[settled] = self.peeling.rows[settled] @ hyperplane > 0
        return self.peel_with(target, present).lift(hyperplane)

    def peel_with(self, target: Target | None, present: np.ndarray) -> Peeling:
        """Peel the marked rows together with the target, which becomes the last row."""
        assert self.peeling is not None
        if target is None:
            return peel(self.peeling.rows, present)
        rows = sparse.vstack([self.peeling.rows, signed_rows(target.x[None], np.array([target.sign]))], "csr")
        return peel(rows, np.append(present, True))

    def shortcut(self, hyperplane: np.ndarray, target: Target) -> np.ndarray | None:
        """A hyperplane that wins the target through something rare about it, and leaves the other rows be.

        That is a direction that no training row has or, in a wide table, the target's column that the
        fewest rows oppose. Those rows, often none, are given up.
        """
        if self.peeling is None:
            assert isinstance(self.preconditioner, Preconditioner)
            return self.preconditioner.escape(hyperplane, target.x, target.sign)
        present = (self.problem.capacity > 0) & (self.peeling.rows @ hyperplane > 0)
        peeling = self.peel_with(target, present)
        if len(present) in peeling.core:
            row, others = peeling.rows[-1:], peeling.core[:-1]
            opposed = dense(peeling.rows[others][:, row.indices]) * row.data < 0
            present[others[opposed[:, np.argmin(self.problem.capacity[others] @ opposed)]]] = False
            peeling = self.peel_with(target, present)
        return peeling.lift(hyperplane)

    def nearest_first(self, hyperplane: np.ndarray) -> np.ndarray:
        """Training positions: the hyperplane's wrong rows, then the right ones by their distance from it."""
        return self.positions[np.argsort(self.rows @ self.direction(hyperplane).astype(np.float32))]
