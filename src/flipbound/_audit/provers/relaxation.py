"""The relaxed attacker of the energy proof, and the search for the multipliers that hold it back best.

For a tilt, a multiplier μ and a price on each change, the rows' envelopes add up to a convex function of the step Δ.
Its least value among the steps that tip the target, over the price, estimates how many changes a cut will exclude.
`climb` raises that estimate. See "Gains" in docs/reference/audit-evidence.md.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import ClassVar, NamedTuple, cast

import numpy as np

from flipbound._audit.optimum import rounded
from flipbound._audit.provers.descent import Secants
from flipbound.evidence.audit.energy.gains import Slopes
from flipbound.evidence.audit.energy.minorants import Minorants
from flipbound.evidence.audit.energy.supply import Level
from flipbound.evidence.audit.energy.terms import Terms
from flipbound.evidence.audit.softmax import SoftmaxTerms, Tangents, row_sums
from flipbound.utils.matrices import Matrix

SAME_LINE = 4e-3  # of the price: a line that is this near the checker's own across its box is not stored
NUDGE = 1e-3  # of the tilt, for the slope of an L1 term's envelope
SOFTMAX_MULTIPLIERS = (0.0, 0.15, 0.3, 0.5, 0.75, 1.0, 1.4, 2.0, 3.0)
# A climb moves the logarithms of the tilt's length and of the price, the multiplier, and the tilt's direction. These
# are about the inverse curvatures of the estimate's logarithm in them.
LENGTH_STEP, PRICE_STEP, MULTIPLIER_STEP, TURN_STEP = 3.0, 0.2, 2.5, 0.5
LONGEST = 0.5  # by which one step may change any of them, as a share of it
CLIMB_STEPS, LEAST_GAIN = 8, 0.003  # the most steps, and the share of the estimate that each must promise
ROUGH, ROUGH_STEPS = 0.003, 6  # the share of the energy that an inexact point may hide while climbing
SETTLED, SETTLING_STEPS = 0.004, 30  # the share of the estimate that one may cost in a cut


class Prices(NamedTuple):
    tilt: np.ndarray
    multiplier: float
    price: float


class Relaxed(NamedTuple):
    """The sum of the envelopes at a point, and its derivatives."""

    point: np.ndarray
    value: float
    gradient: np.ndarray  # in the point
    force: np.ndarray = np.zeros(0)  # in the tilt: the resistance, less the changed rows' push
    supply: float = 0  # of the changed rows; the derivative in the multiplier, negated
    changes: float = 0  # the derivative in the price
    slopes: np.ndarray = np.zeros(0)  # of the rows' lines
    changed: np.ndarray = np.zeros(0)  # how much of each row is changed


Envelopes = Callable[[np.ndarray], Relaxed]


@dataclass(frozen=True, eq=False)
class Relaxation(ABC):
    """The relaxed attacker within one level's boxes."""

    searches_prices: ClassVar[bool] = True  # whether a climb moves the multiplier and the price too

    level: Level
    X: Matrix  # the merged rows, in single precision
    start: Prices  # what depends only a little on the prices is taken here

    @abstractmethod
    def envelopes(self, prices: Prices) -> Envelopes: ...

    def saddle(self, prices: Prices, relaxed: Relaxed, value: float, charges: Charges) -> Saddle:
        """Sum up a descent, which has found that the envelopes' least value is about this."""
        return Saddle(prices, relaxed, value)

    def chosen(self, saddle: Saddle) -> Slopes:
        """Return the slopes that the checker cannot find from the point."""
        return Slopes(saddle.prices.multiplier, np.arange(0), np.zeros(0))

    def supplies(self, saddle: Saddle) -> np.ndarray:
        """Return about what each training row supplies."""
        level = self.level
        return saddle.relaxed.changed[level.reach.terms.group] * level.problem.threat.editable * level.supplies

    def _pulls(self, prices: Prices) -> np.ndarray:
        return self.level.all_pulls(prices.tilt, prices.multiplier) + np.zeros(len(self.level.problem.y))


class TwoClassRelaxation(Relaxation):
    def _minorants(self, tilt: np.ndarray) -> Minorants:
        reach = self.level.reach
        return Minorants(reach.terms, self._sides, tilt, reach.metric.lengths * np.sqrt(reach.energy))

    @cached_property
    def _sides(self) -> np.ndarray:
        return self.level.reach.sides(self.level.energy)

    @cached_property
    def _rows(self) -> np.ndarray:
        from flipbound._audit.provers.envelopes import row_constants  # only now, as it loads the compiler

        terms, problem = self.level.reach.terms, self.level.problem
        return row_constants(
            terms, self._sides, np.bincount(terms.group, problem.threat.changed_weights(problem.objective))
        )

    @cached_property
    def _shares(self) -> np.ndarray:
        """Each training row's share in the price of its change. A source's rows divide it by what they might gain."""
        threat = self.level.problem.threat
        if threat.sources is None:
            return np.ones(len(threat.editable))
        works = (self.level.works(self.start.tilt, self.start.multiplier) + self._pulls(self.start)).clip(1e-9)
        return works / np.bincount(threat.sources, works * threat.editable + 1e-30)[threat.sources]

    @cached_property
    def _rates(self) -> tuple[np.ndarray, np.ndarray]:
        """Each term's cheapest row; and how much of the price that pays for a weight of 1."""
        terms, problem = self.level.reach.terms, self.level.problem
        rates = np.where(problem.threat.editable, self._shares / np.maximum(problem.objective.weights, 1e-12), 1e12)
        least, rows = np.full(terms.n_rows, np.inf), np.zeros(terms.n_rows, int)
        np.minimum.at(least, terms.group, rates)
        cheapest = np.flatnonzero(rates == least[terms.group])
        rows[terms.group[cheapest]] = cheapest
        return rows, least

    def envelopes(self, prices: Prices) -> Envelopes:
        from flipbound._audit.provers.envelopes import row_envelopes

        problem, merged, (rows, rates), tilt = (
            self.level.problem,
            self.level.reach.terms.merged,
            self._rates,
            prices.tilt,
        )
        weights, shifts = np.maximum(problem.objective.weights[rows], 1e-12), self.X @ tilt.astype(np.float32)
        row_prices = (prices.price * rates - self._pulls(prices)[rows] / weights).astype(np.float32)
        lines, nudge = self._minorants(tilt), NUDGE * np.abs(tilt).max()

        def at(point: np.ndarray) -> Relaxed:
            moves, (slopes, offsets) = self.X @ point.astype(np.float32), lines.penalty_lines(point)
            value, supply, parts = row_envelopes(merged.loss, self._rows, moves, shifts, row_prices, prices.multiplier)
            gradient, force = parts[:2] @ self.X + [slopes, merged.penalty * point]
            if merged.l1_penalty.any():
                nudged = (self._minorants(tilt + step).penalty_lines(point) for step in (nudge, -nudge))
                higher, lower = (slope * point - offset for slope, offset in nudged)
                force += (higher - lower) / (2 * nudge) - merged.penalty * point
            if problem.objective.masses is not None:
                force += (
                    problem.drift_rates[:, rows] @ (parts[2] * merged.weights / weights) @ self.level.class_gradients[0]
                )
            value, changes = value + slopes @ point - offsets.sum(), float(parts[2] @ (merged.weights * rates))
            return Relaxed(point, value, gradient, force, supply, changes, parts[0], parts[2])

        return at

    def chosen(self, saddle: Saddle) -> Slopes:
        (tilt, multiplier, price), merged = saddle.prices, self.level.reach.terms.merged
        slopes, weights = saddle.relaxed.slopes, np.maximum(merged.weights, 1e-12)
        own = weights * self._minorants(tilt).row_lines(merged.X @ saddle.relaxed.point)[0]
        rows = np.flatnonzero(np.abs(slopes - own) * self._sides[:, : len(own)].sum(axis=0) > SAME_LINE * price)
        return Slopes(multiplier, rows, rounded((slopes / weights)[rows], 4))


class SoftmaxRelaxation(Relaxation):
    """Its planes need no boxes, and a row's work is taken at their ends. So only the tilt has to be searched for."""

    searches_prices = False

    @cached_property
    def _supplies(self) -> np.ndarray:
        return self.level.supplies_by_side()[0].astype(np.float32)

    def envelopes(self, prices: Prices) -> Envelopes:
        """Leave the changed rows to `saddle`."""
        terms, tilt = cast(SoftmaxTerms, self.level.reach.terms), prices.tilt
        weights, penalty = terms.merged.weights.astype(np.float32), terms.penalty

        def at(point: np.ndarray) -> Relaxed:
            ((_, moves, planes),) = Tangents(terms, tilt).planes(self.X, point[None])
            heights = ((planes.slopes * moves).sum(axis=1) - planes.offsets)[0]
            value = (point + tilt) @ (penalty * point) + heights @ weights
            sums = row_sums(self.X, weights * np.concatenate([planes.slopes, planes.rises]))
            sums = sums + penalty * [2 * point + tilt, point]
            return Relaxed(point, value, sums[0], sums[1])

        return at

    def saddle(self, prices: Prices, relaxed: Relaxed, value: float, charges: Charges) -> Saddle:
        """Choose the best multiplier for this tilt. The price is then what the last change does."""
        terms, threat = cast(SoftmaxTerms, self.level.reach.terms), self.level.problem.threat
        weights = terms.merged.weights.astype(np.float32)
        shifts = weights * terms.moves(prices.tilt[None].astype(np.float32), self.X).reshape(self._supplies.shape)

        def priced(multiplier: float) -> Saddle:
            sums = threat.worst_sums((shifts + multiplier * self._supplies).max(axis=0) + self._pulls(prices))
            left = value - charges.total(prices._replace(multiplier=multiplier))
            k = int(np.clip(np.searchsorted(sums, left), 1, len(sums) - 1))
            price = max(sums[k] - sums[k - 1], 1e-3 * sums[1], 1e-9)
            return Saddle(Prices(prices.tilt, multiplier, price), relaxed, value - sums[k] + k * price)

        best = max(map(priced, SOFTMAX_MULTIPLIERS), key=lambda saddle: saddle.changes(charges))
        works, changes = shifts + best.prices.multiplier * self._supplies, np.fmax(best.changes(charges), 1)
        # The push is averaged over more changes than count, as a step would soon put others in their place.
        more, changed, pushes = int(min(1.5 * changes + 2, threat.size)), np.zeros_like(weights), np.zeros_like(works)
        changed[threat.worst_set(works.max(axis=0), more)] = changes / more
        pushes[works.argmax(axis=0), terms.group] = changed * weights
        pushes[terms.labels, terms.group] -= changed * weights
        force = relaxed.force - row_sums(self.X, pushes[None])[0]
        return replace(best, relaxed=relaxed._replace(force=force, changes=changes, changed=changed))


@dataclass(frozen=True, eq=False)
class Plane:
    """The steps that just tip a target, in the coordinates of a preconditioner T."""

    normal: np.ndarray
    T: Matrix
    secants: Secants = field(default_factory=Secants)  # they change little from one function to the next

    @cached_property
    def _unit(self) -> np.ndarray:
        return self.normal @ self.T / np.linalg.norm(self.normal @ self.T)

    def along(self, whitened: np.ndarray) -> np.ndarray:
        return whitened - self._unit * (self._unit @ whitened)

    def residual(self, relaxed: Relaxed) -> np.ndarray:
        """Return the part of the gradient that a cut cannot use, as the checker takes it."""
        return relaxed.gradient - self.normal * (relaxed.gradient @ relaxed.point) / (self.normal @ relaxed.point)

    def descend(
        self, envelopes: Envelopes, start: np.ndarray, is_done: Callable[[Relaxed, float], bool], steps: int
    ) -> tuple[Relaxed, float]:
        """Minimise from a start on the plane. ``is_done`` and the caller are told how far the value may still fall."""
        best, length = envelopes(start), 1.0
        gradient = self.along(best.gradient @ self.T)
        while True:
            step = -self.secants.solve(gradient)
            if is_done(best, fall := -float(gradient @ step) / 2) or (steps := steps - 1) < 0:
                return best, fall
            trial = envelopes(best.point + self.T @ (step := length * step))
            new = self.along(trial.gradient @ self.T)
            self.secants.add(step, new - gradient)
            # Single precision hides small gains, but a convex function has fallen if it still falls at the step's end.
            if trial.value < best.value or new @ step < -0.5 * gradient @ step:
                best, gradient, length = trial, new, 1.0
            else:
                length /= 2


@dataclass(frozen=True, eq=False)
class Charges:
    """What a cut pays for the energy on a band of levels, and for the checker's extras."""

    below: float
    energy: float
    extra_supply: float
    extra_influence: np.ndarray  # it is taken to be the product of this with the tilt

    def total(self, prices: Prices) -> float:
        energy = (1 - prices.multiplier) * (self.energy if prices.multiplier < 1 else self.below)
        return float(energy + prices.multiplier * self.extra_supply + self.extra_influence @ prices.tilt)

    def multiplier_slope(self, multiplier: float, supply: float) -> float:
        """Return how the estimate's numerator grows with μ; 0 where μ is best left at its corner, at 0 or 1."""
        falling, rising = (energy - self.extra_supply - supply for energy in (self.energy, self.below))
        if multiplier == 1:
            return min(falling, 0) + max(rising, 0)
        return rising if multiplier > 1 else falling if multiplier else max(falling, 0)


@dataclass(frozen=True, eq=False)
class Saddle:
    """Prices, and about the least that the relaxed attacker can do at them."""

    prices: Prices
    relaxed: Relaxed
    value: float

    def changes(self, charges: Charges) -> float:
        """Estimate the changes that tipping the target takes."""
        return (self.value - charges.total(self.prices)) / self.prices.price

    def beats(self, other: Saddle, charges: Charges) -> bool:
        """Compare at the other's estimate, or at one change: a negative estimate would only rise with the price."""
        k = max(other.changes(charges), 1)
        return (self.changes(charges) - k) * self.prices.price > (other.changes(charges) - k) * other.prices.price


def tiltable(terms: Terms) -> np.ndarray:
    """Mark the coefficients that no L1 penalty holds at 0. A held one may have any slope, so a tilt there loses."""
    return (terms.hyperplane != 0) | (np.resize(terms.merged.l1_penalty, len(terms.hyperplane)) == 0)


def climb(relaxation: Relaxation, plane: Plane, point: np.ndarray, charges: Charges, enough: float) -> Saddle:
    """Raise the estimate from the relaxation's start by L-BFGS, until it is ``enough`` or stops rising."""
    T, free = plane.T, tiltable(relaxation.level.reach.terms)

    def descended(prices: Prices, start: np.ndarray) -> Saddle:
        envelopes = relaxation.envelopes(prices)
        relaxed, fall = plane.descend(envelopes, start, lambda _, fall: fall < ROUGH * charges.energy, ROUGH_STEPS)
        return relaxation.saddle(prices, relaxed, relaxed.value - fall, charges)

    best = descended(relaxation.start, point)
    for _ in range(3):  # a price at which the attacker changes far too few rows, or too many, is no guide to the rest
        excess = np.clip(best.relaxed.changes / max(best.changes(charges), 1), 0.1, 10)
        if 0.5 < excess < 2 or best.changes(charges) >= enough:
            break
        trial = descended(best.prices._replace(price=best.prices.price * excess**PRICE_STEP), best.relaxed.point)
        if not trial.beats(best, charges):
            break
        best = trial
    first, changes = best.prices, max(best.changes(charges), 1.0)
    units = np.sqrt(
        [LENGTH_STEP, PRICE_STEP, MULTIPLIER_STEP * max(first.multiplier, 0.5), TURN_STEP * first.price * changes]
    )
    # The multiplier adds to each changed row's work, so the price follows it.
    follows = min(charges.energy / (first.price * changes), 1 / max(first.multiplier, 0.3))
    tilt_length = abs(first.tilt @ plane.normal) / np.linalg.norm(plane.normal @ T)

    def ascent(saddle: Saddle) -> np.ndarray:
        relaxed, (tilt, multiplier, price) = saddle.relaxed, saddle.prices
        # The point is not quite the best, and a quadratic's best one moves half as far as the tilt, the other way.
        force = free * (relaxed.force - charges.extra_influence - plane.residual(relaxed) / 2)
        of_price = price * (relaxed.changes - max(saddle.changes(charges), 1))
        of_multiplier = charges.multiplier_slope(multiplier, relaxed.supply - follows * of_price)
        slopes = np.append(units[:3] * [force @ tilt, of_price, of_multiplier], units[3] * plane.along(force @ T))
        slopes[1:3] *= relaxation.searches_prices
        return slopes / (price * changes)

    secants, gradient, length = Secants(), ascent(best), 1.0
    for _ in range(CLIMB_STEPS):
        secants.scale = 1.0  # the units are a better guide than the last step
        step, (tilt, multiplier, price) = secants.solve(gradient), best.prices
        if best.changes(charges) >= enough or gradient @ step < 2 * LEAST_GAIN:
            break
        step[2] *= gradient[2] != 0
        sizes = units * [*np.abs(step[:3]), np.linalg.norm(step[3:])] / [1, 1, max(multiplier, 1), tilt_length]
        step *= length / max(1, sizes.max() / LONGEST)
        low, high = (0, 1) if multiplier < 1 else (1, np.inf) if multiplier > 1 else (0, np.inf)
        multiplier, last = float(np.clip(multiplier + units[2] * step[2], low, high)), multiplier
        step[2] = (multiplier - last) / units[2]
        moves, turn = units[:3] * step[:3], free * (T @ (units[3] * step[3:]))
        prices = Prices(
            np.exp(moves[0]) * tilt + turn, multiplier, float(price * np.exp(moves[1] + follows * moves[2]))
        )
        shift = prices.tilt - tilt
        shift -= best.relaxed.point * (shift @ plane.normal) / (best.relaxed.point @ plane.normal)
        trial = descended(prices, best.relaxed.point - shift / 2)
        secants.add(step, gradient - (new := ascent(trial)))
        if trial.beats(best, charges):
            best, gradient, length = trial, new, 1.0
        else:
            length /= 2
    return best


def settled(relaxation: Relaxation, plane: Plane, saddle: Saddle, charges: Charges, spare: float) -> Saddle:
    """Round the prices, and descend until the cut's residual costs little, or under ``spare`` changes."""
    level, (tilt, multiplier, price) = relaxation.level, saddle.prices
    prices, metric = Prices(rounded(tilt, 4), round(multiplier, 3), price), level.reach.metric

    def is_done(relaxed: Relaxed, _: float) -> bool:
        cost = np.linalg.norm(plane.residual(relaxed) @ metric.T) * np.sqrt(level.energy)
        return bool(cost < price * max(spare, SETTLED * saddle.relaxed.changes))

    relaxed, fall = plane.descend(relaxation.envelopes(prices), saddle.relaxed.point, is_done, SETTLING_STEPS)
    return relaxation.saddle(prices, relaxed, relaxed.value - fall, charges)
