"""The energy lemma and certificate for a softmax regression.

A hyperplane here is all classes' hyperplanes, end to end. A row has a term for each class c, whose u is the change in
c's lead over the row's own class: that is what flipping it to c supplies. A row's tilted energy has a convex envelope
in closed form, so its lines need no boxes. See "Softmax" in docs/reference/audit-evidence.md.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from scipy.special import log_softmax

from flipbound.errors import VerificationError
from flipbound.evidence.audit.certificate import Certificate, Established, duels, step
from flipbound.evidence.audit.energy.certificate import EnergyLemma, Tilt, require_withstood
from flipbound.evidence.audit.energy.gains import Slopes
from flipbound.evidence.audit.energy.minorants import Cuts, Lines
from flipbound.evidence.audit.energy.reach import Reach
from flipbound.evidence.audit.energy.supply import Level
from flipbound.evidence.audit.energy.terms import Terms
from flipbound.evidence.audit.families import ConvexProblem, Softmax
from flipbound.evidence.audit.losses import FORMULA_ERROR
from flipbound.evidence.audit.metric import FULL_COLUMNS, Metric
from flipbound.evidence.audit.objective import SLACK
from flipbound.evidence.audit.questions import Contest, Halfspace
from flipbound.evidence.audit.threats import Flip, Removal
from flipbound.evidence.records import Wholes
from flipbound.utils.matrices import Matrix, blocks, column_squares, dense

CELLS_AT_ONCE = 1 << 16  # points x classes x rows: stays in the cache
MOST_CELLS = 50_000_000  # rows x classes x columns
NEWTON_STEPS = 3
LEAST_LOG = -60.0  # of a share: anything less is lost in rounding, and would slow single precision down
PAIR_SIGNS = np.array([1, 1, -1, -1])[:, None, None]


class Planes(NamedTuple):
    """A plane under each row's function of its classes' moves u, for a weight of 1: f(u) >= slopes·u - offset.

    Arrays have points on the first axis, classes on the second and rows on the last.
    """

    slopes: np.ndarray
    offsets: np.ndarray
    rises: np.ndarray  # of the probabilities, where it touches
    spread: float = 0.0  # the size of the numbers that went into it, beyond the moves and the clean logarithms


def _dot(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Add up products over the classes, and keep their axis."""
    return np.einsum("...cr,...cr->...r", first, second)[..., None, :]


def _normalised(logs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the softmax over the classes, and the logarithm of its normaliser."""
    shares = logs - (top := logs.max(axis=1, keepdims=True))
    totals = np.exp(np.maximum(shares, LEAST_LOG, out=shares), out=shares).sum(axis=1, keepdims=True)
    shares *= 1 / totals
    return shares, top + np.log(totals)


def under_divergence(logs: np.ndarray, clean: np.ndarray, moves: np.ndarray) -> Planes:
    """Return the tangents of a loss's excess over its own tangent, which is convex and at most the energy."""
    rises, normaliser = _normalised(logs + moves)
    offsets = _dot(rises, moves) - normaliser
    rises -= clean
    return Planes(rises, offsets[:, 0], rises)


def under_energy(logs: np.ndarray, clean: np.ndarray, moves: np.ndarray, shifts: np.ndarray) -> Planes:
    """Return the tangents of the tilted energy's envelope. They lie under that energy however rough the level is."""
    tilted, (shares, normaliser) = moves + shifts, _normalised(logs + moves)
    moved, mean = logs + moves - normaliser, _dot(shares, tilted)
    # The level a is where Σ shares·(tilted - a)₊ equals Σ shares·exp((a - tilted)₊). Neither start is under it.
    by_one_class = (tilted - moved).min(axis=1, keepdims=True) + np.log(1 + mean - tilted.min(axis=1, keepdims=True))
    level = highest = np.minimum(mean - 1, by_one_class)
    for steps_left in range(NEWTON_STEPS, -1, -1):
        excesses, lifts = np.maximum(tilted - level, 0), np.maximum(level - tilted, 0)
        lifted = np.exp(np.maximum(moved + lifts, LEAST_LOG))
        total, above = lifted.sum(axis=1, keepdims=True), _dot(shares, excesses)
        if steps_left:
            active = _dot(shares, np.sign(excesses))
            level = np.minimum(level + np.log(above / total) / (active / above + 1 - active / total), highest)
    # The plane's slopes come from a probability vector π, and it touches at the probabilities x.
    ratios, log_ratios = excesses * (total / above), moves + lifts - (normaliser + np.log(total))  # π/x, and log(x/p)
    touching = lifted / total
    planned = touching * ratios
    offsets = (_dot(planned, log_ratios) + _dot(clean, shifts))[:, 0] - 1 - (log_ratios + shifts - ratios).min(axis=1)
    spread = np.abs(shifts).max() + np.abs(log_ratios).max() + ratios.max()
    return Planes(planned - clean, offsets, touching - clean, spread)


def class_moves(X: Matrix, steps: np.ndarray) -> np.ndarray:
    """Return each class's change in each row's score, for each step: (steps, classes, rows)."""
    return (steps.reshape(-1, X.shape[1]) @ X.T).reshape(len(steps), -1, X.shape[0])


def row_sums(X: Matrix, slopes: np.ndarray) -> np.ndarray:
    """Return Σ slope·x for each class, end to end: the reverse of `class_moves`."""
    return (slopes.reshape(-1, X.shape[0]) @ X).reshape(len(slopes), -1)


def pair_squares(X: Matrix, labels: np.ndarray, G: np.ndarray) -> np.ndarray:
    """Return zᵀGz for each term's vector z, which is a row in one class's part less that row in its own class's."""
    d = X.shape[1]
    parts, squares = G.reshape(len(G) // d, d, -1, d), np.zeros((len(G) // d, len(labels)))
    for some in blocks(X):
        for own in np.unique(labels[some]):
            members = some.start + np.flatnonzero(labels[some] == own)
            rows = dense(X[members])
            for other in range(len(parts)):
                pair = parts[own, :, own] - parts[own, :, other] - (parts[other, :, own] - parts[other, :, other])
                squares[other, members] = np.vecdot(rows @ pair, rows)
    return squares


@dataclass(frozen=True, eq=False)
class SoftmaxTerms(Terms):
    """A softmax's terms. ``merged`` has the training rows as they are, and ``scores`` the leads over each row's class.

    The terms' vectors are made only when asked for: all together they would be the rows times the classes squared.
    """

    labels: np.ndarray
    log_probabilities: np.ndarray  # (classes, rows)
    true_energy: bool = False  # whether untilted planes lie under that, and not under the divergence

    @classmethod
    def around(cls, problem: ConvexProblem, hyperplane: np.ndarray) -> SoftmaxTerms:
        rows, n_classes, y = problem.objective, problem.n_classes, problem.y
        penalty = np.tile(rows.penalty, n_classes)
        rows.with_penalty(penalty).require_hyperplane(hyperplane)
        scores, score_errors = rows.scores(hyperplane.reshape(n_classes, -1))
        logs = log_softmax(scores, axis=0)
        slopes = rows.weights * (np.exp(logs) - np.eye(n_classes)[:, y])
        gradient = row_sums(rows.X, slopes[None])[0] + penalty * hyperplane
        # The computed scores stand for the true ones. That shifts every later gradient a little.
        slope_errors = 2 * score_errors.max(axis=0) + rows.rounding + FORMULA_ERROR * np.abs(scores).max(axis=0)
        errors = np.tile((rows.weights * slope_errors) @ rows.magnitudes, n_classes)
        residual = np.abs(gradient) + errors + rows.rounding * penalty * np.abs(hyperplane)
        if not np.isfinite(residual).all():
            raise VerificationError("the hyperplane's gradient cannot be computed")
        leads = (logs - logs[y, np.arange(len(y))]).ravel()
        return cls(rows, np.arange(len(y)), hyperplane, leads, 0 * penalty, residual, y, logs)

    @property
    def n_classes(self) -> int:
        return len(self.log_probabilities)

    @cached_property
    def _clean(self) -> dict[type, np.ndarray]:
        both = np.array([self.log_probabilities, np.exp(np.maximum(self.log_probabilities, LEAST_LOG))])
        return {np.float64: both, np.float32: both.astype(np.float32)}

    def clean(self, dtype: np.dtype) -> np.ndarray:
        """Return the logarithms of the clean probabilities, and those themselves, in this precision."""
        return self._clean[dtype.type]

    @cached_property
    def largest_log(self) -> float:
        return float(-self.log_probabilities.min())

    @cached_property
    def column_lengths(self) -> np.ndarray:
        counts = (np.where(self.labels == label, self.n_classes - 1.0, 1.0) for label in range(self.n_classes))
        return np.sqrt(np.concatenate([column_squares(self.merged.X, count) for count in counts]))

    def _rows(self, terms: np.ndarray) -> np.ndarray:
        (classes, rows), X = np.divmod(terms, len(self.labels)), self.merged.X
        vectors, cells = np.zeros((len(terms), self.n_classes, X.shape[1])), dense(X[rows])
        vectors[np.arange(len(terms)), classes] = cells
        vectors[np.arange(len(terms)), self.labels[rows]] -= cells
        return vectors.reshape(len(terms), len(self.hyperplane))

    def moves(self, steps: np.ndarray, X: Matrix) -> np.ndarray:
        moves = class_moves(X, steps)
        moves -= moves[:, self.labels, np.arange(len(self.labels))][:, None]
        return moves.reshape(len(steps), -1)

    @cached_property
    def _closest(self) -> tuple[np.ndarray, np.ndarray]:
        """Each row's strongest other class, and its clean curvature between that and its own."""
        others = np.where(np.eye(self.n_classes, dtype=bool)[:, self.labels], -np.inf, self.log_probabilities)
        first, second = others.max(axis=0), self.log_probabilities[self.labels, np.arange(len(self.labels))]
        return others.argmax(axis=0), self.merged.weights * np.exp(first + second - np.logaddexp(first, second))

    def metric(self, sides: np.ndarray) -> Metric:
        """Bound a row's divergence from below by that of two classes, whose curvature falls at most as exp(-|u|)."""
        (others, curvatures), (m, d), n = self._closest, self.merged.X.shape, self.n_classes
        widths = sides[:, others * m + np.arange(m)].max(axis=0)
        secants = curvatures * (widths + np.expm1(-widths)) / widths**2 * (1 - SLACK)
        H, pairs = np.diag(self.penalty).reshape(n, d, n, d), self.labels * n + others
        for some in blocks(self.merged.X):
            for pair in np.unique(pairs[some]):
                members, (own, other) = some.start + np.flatnonzero(pairs[some] == pair), divmod(pair, n)
                scaled = dense(self.merged.X[members]) * np.sqrt(secants[members, None])
                H[[own, other, own, other], :, [own, other, other, own]] += PAIR_SIGNS * (scaled.T @ scaled)
        # Adding one number to every intercept changes nothing, so their changes may be taken to add up to 0.
        H[:, -1, :, -1] += secants.sum() * self.merged.has_intercept
        if (metric := Metric.inverting(H.reshape(n * d, -1), n * self.merged.rounding)) is None:
            raise VerificationError("the objective is not provably convex enough within the sides")
        return metric

    def norms(self, metric: Metric) -> np.ndarray:
        squares = pair_squares(self.merged.X, self.labels, dense(metric.T @ metric.T.T))
        sizes = metric.lengths.reshape(self.n_classes, -1) @ self.merged.magnitudes.T
        squares += 4 * metric.rounding * (sizes + sizes[self.labels, np.arange(len(self.labels))]) ** 2
        return np.append(np.sqrt(squares), metric.lengths)


@dataclass(frozen=True, eq=False)
class Tangents:
    """Planes under the rows' tilted energies, which hold everywhere. Without a tilt, under their divergences."""

    terms: SoftmaxTerms
    tilt: np.ndarray | None

    def planes(self, X: Matrix, points: np.ndarray) -> Iterator[tuple[slice, np.ndarray, Planes]]:
        """Yield a few points at a time, with the rows' moves there and their planes; in the precision of ``X``."""
        (logs, clean), step = self.terms.clean(X.dtype), max(1, CELLS_AT_ONCE // self.terms.n_rows)
        shifts = None if self.tilt is None else class_moves(X, self.tilt[None].astype(X.dtype))
        for some in (slice(start, start + step) for start in range(0, len(points), step)):
            moves = class_moves(X, points[some].astype(X.dtype))
            yield (
                some,
                moves,
                under_divergence(logs, clean, moves) if shifts is None else under_energy(logs, clean, moves, shifts),
            )

    def cuts(self, normals: np.ndarray, points: np.ndarray) -> Cuts:
        rows, penalty, n = self.terms.merged, self.terms.penalty, self.terms.n_classes
        tilt = np.zeros_like(penalty) if self.tilt is None else self.tilt
        totals, offsets = penalty * (2 * points + tilt), points**2 @ penalty * (1 + SLACK)
        errors, largest = rows.rounding * penalty * (2 * np.abs(points) + np.abs(tilt)), np.zeros(len(points))
        for some, moves, planes in self.planes(rows.X, points):
            totals[some] += row_sums(rows.X, rows.weights * planes.slopes)
            offsets[some] += planes.offsets @ rows.weights
            largest[some] = 1 + self.terms.largest_log + np.abs(moves).max(axis=(1, 2)) + planes.spread
        # Each offset and slope is off by a few roundings of the largest number that went into it, or into a shift.
        relative, column_sums = (
            (n * FORMULA_ERROR + rows.rounding) * largest,
            np.tile(rows.weights @ rows.magnitudes, n),
        )
        offsets += 4 * relative * largest * rows.weights.sum() + rows.rounding * column_sums @ np.abs(tilt)
        return Cuts.of(normals, points, totals, errors + relative[:, None] * column_sums, offsets)


class SoftmaxReach(Reach):
    terms: SoftmaxTerms

    @cached_property
    def inner(self) -> Self:
        """Narrower boxes hardly improve a softmax's metric, and each reach holds several numbers for each term."""
        return self

    def _lines(self, sides: np.ndarray, tilt: np.ndarray, chosen: Slopes | None = None) -> Lines:
        return Tangents(self.terms, tilt if tilt.any() or self.terms.true_energy else None)


class SoftmaxLevel(Level):
    def supplies_by_side(self) -> tuple[np.ndarray, np.ndarray]:
        rises = self._sides[0].reshape(self.problem.n_classes, -1)
        return rises * self.problem.weights, np.arange(rises.size).reshape(rises.shape)

    def works(self, tilt: np.ndarray, multiplier: float) -> np.ndarray:
        """Take each row's most harmful new class."""
        rows, terms = self.problem.objective, self.reach.terms
        shifts, errors = rows.scores(tilt.reshape(self.problem.n_classes, -1))
        shifts -= shifts[self.problem.y, terms.group]
        works = rows.weights * (shifts + 2 * errors.max(axis=0)) + multiplier * self.supplies_by_side()[0]
        return works.max(axis=0) + SLACK * np.abs(works).max(axis=0)


def duel_halfspace(problem: ConvexProblem, contest: Contest, challenger: int, keeper: int) -> Halfspace:
    """Return the fits in which the challenger is ahead of the keeper."""
    classes = np.eye(problem.n_classes)
    return Halfspace(np.kron(classes[challenger] - classes[keeper], contest.normal), 0.0)


@dataclass(frozen=True, eq=False)
class SoftmaxCertificate(Certificate[Contest]):
    kind = "softmax"
    family = Softmax

    keepers: Wholes  # one for each challenger
    tilts: tuple[tuple[Tilt, ...], ...]  # for each challenger

    @staticmethod
    def _suits(problem: Softmax) -> bool:
        columns = problem.n_classes * problem.objective.X.shape[1]
        is_small = columns <= FULL_COLUMNS and len(problem.y) * columns <= MOST_CELLS
        # Removing a row changes the gradient as a mixture of flips does, in the shares of the row's probabilities.
        return is_small and isinstance(problem.threat, Flip | Removal)

    def _check(self, problem: ConvexProblem, goal: Contest, direction: np.ndarray | None, lemmas: Established) -> None:
        if (bounds := SoftmaxLemma.bounds(lemmas)) is None or len(self.tilts) != len(goal.challengers):
            raise VerificationError("it needs a softmax lemma, and tilts for each challenger")
        for (challenger, keeper), tilts in zip(duels(problem, goal, self.keepers), self.tilts, strict=True):
            with step(f"class {challenger}"):
                require_withstood(problem, duel_halfspace(problem, goal, challenger, keeper), bounds, tilts, self)


@dataclass(frozen=True, eq=False)
class SoftmaxLemma(EnergyLemma):
    kind = "softmax"
    certificate = SoftmaxCertificate
    reach_type = SoftmaxReach
    level_type = SoftmaxLevel

    true_energy: bool = False  # see `SoftmaxTerms`. Points are then a quarter tighter, and take four times as long

    def terms(self, problem: ConvexProblem) -> SoftmaxTerms:
        return replace(SoftmaxTerms.around(problem, self.hyperplane), true_energy=self.true_energy)
