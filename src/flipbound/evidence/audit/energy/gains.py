"""Lines with chosen slopes, and what a row's change can gain over its line.

A changed row cannot have both its whole influence and its whole supply: far from its line, its own energy takes most of
them back. Its *gain* counts all three at the same u. See "Gains" in docs/reference/audit-evidence.md.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from flipbound.errors import VerificationError
from flipbound.evidence.audit.energy.minorants import Minorants, tilted_energy
from flipbound.evidence.audit.objective import Objective
from flipbound.evidence.audit.threats import Threat
from flipbound.evidence.records import Numbers, Wholes

BISECTIONS = 9
CELLS_AT_ONCE = 1 << 14  # knots x rows: stays in the cache


@dataclass(frozen=True, eq=False)
class Slopes:
    """The evidence for `ChosenLines`, and the multiplier μ that they were chosen for."""

    multiplier: float
    rows: Wholes  # among the terms
    slopes: Numbers

    def require_fitting(self, n_rows: int) -> None:
        exist = ((self.rows >= 0) & (self.rows < n_rows)).all() and (np.diff(self.rows) > 0).all()
        if not (exist and self.rows.shape == self.slopes.shape and self.multiplier >= 0):
            raise VerificationError("chosen slopes need rising rows, a slope for each, and a multiplier of 0 or more")


@dataclass(frozen=True, eq=False)
class ChosenLines(Minorants):
    """Minorants in which these rows have these slopes, whatever the point."""

    rows: np.ndarray
    slopes: np.ndarray

    def row_lines(self, u: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        slopes, offsets = super().row_lines(u)
        slopes[..., self.rows], offsets[..., self.rows] = self.slopes, self._offsets
        return slopes, offsets

    @cached_property
    def _offsets(self) -> np.ndarray:
        """Mix two tangents whose slopes enclose the chosen one, lower that to f at the box's ends, and go under it."""
        loss, constants = self.terms.merged.loss, self.constants[:, self.rows]
        ends, at_ends = (part[:, self.rows] for part in self.row_ends)
        below, above = np.arcsinh(ends.clip(*self.spans[:, self.rows]))
        for _ in range(BISECTIONS):
            middle = (below + above) / 2
            is_flatter = tilted_energy(loss, constants, np.sinh(middle))[1] < self.slopes
            below, above = np.where(is_flatter, middle, below), np.where(is_flatter, above, middle)
        places = np.sinh([below, above])
        values, (flatter, steeper) = tilted_energy(loss, constants, places)
        shares = np.divide(self.slopes - flatter, steeper - flatter, out=0 * flatter, where=steeper > flatter).clip(
            0, 1
        )
        mixed = (1 - shares) * (values[0] + flatter * (ends - places[0])) + shares * (
            values[1] + steeper * (ends - places[1])
        )
        heights = self.slopes * ends
        return (heights - np.minimum(mixed, at_ends) + self.terms.merged.rounding * np.abs(heights)).max(axis=0)

    def gains(self, objective: Objective, threat: Threat, point: np.ndarray, multiplier: float) -> np.ndarray:
        """Bound each training row's line, less its f, plus the (c + μu)·δ of its change, across its box."""
        terms, loss = self.terms, objective.loss
        lines = np.array(self.row_lines(terms.merged.X @ point))
        by_term = np.vstack([lines, self.ends[:, : terms.n_rows], self.constants])
        new_labels, new_weights = threat.changed(objective)[0], threat.changed_weights(objective)
        knots, greatest_shifts = (
            np.array([-np.inf, *loss.knots, np.inf])[:, None],
            objective.magnitudes @ abs(self.tilt),
        )
        gains, step = np.empty(len(new_labels)), CELLS_AT_ONCE // len(knots)
        for part in (slice(start, start + step) for start in range(0, len(gains), step)):
            slope, offset, low, high, labels, scores, clean_slope, shift = by_term[:, terms.group[part]]
            weight, new_weight = objective.weights[part], new_weights[part]
            u = np.clip(knots - scores, low, high)
            # A slope rises with the score, so the one at a clipped knot is the knot's own, clipped.
            old, new = (
                weights * np.where(y > 0, *loss.knot_slopes).clip(*loss.slope(y, scores + np.array([low, high])))
                for weights, y in ((weight, labels), (new_weight, new_labels[part]))
            )
            own_lever, new_lever = (multiplier - 1) * u, shift + multiplier * u
            values = weight * ((slope + clean_slope) * u + clean_slope * shift - offset)
            values += own_lever * old - new_lever * new
            # Between knots each slope is its chord, within an error, and the whole is then a parabola.
            bulges = np.diff(u, axis=0) * np.diff(multiplier * new - (multiplier - 1) * old, axis=0)
            levers = weight * np.abs(own_lever) + new_weight * np.abs(new_lever)
            tops = _greatest(values, bulges) + loss.chord_errors * np.maximum(levers[:-1], levers[1:])
            far = 1 + np.maximum(-low, high) + np.abs(scores) + greatest_shifts[part]
            sizes = (weight + new_weight) * (np.abs(offset) + far * (np.abs(slope) + (1 + multiplier) * far))
            gains[part] = tops.max(axis=0) + objective.rounding * sizes
        return gains


def _greatest(values: np.ndarray, bulges: np.ndarray) -> np.ndarray:
    """Return the greatest of a + θ·(b - a) + θ·(1 - θ)·bulge for θ from 0 to 1, between each two values a and b."""
    rises, bulges = np.diff(values, axis=0), np.maximum(bulges, 1e-100)
    shares = (0.5 + 0.5 * rises / bulges).clip(0, 1)
    return values[:-1] + shares * (rises + (1 - shares) * bulges)
