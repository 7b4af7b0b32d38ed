"""The prover for any convex loss: cap the energy, then tilt it toward the target.

The energies under the cap are cut into bands, and each band gets a cut of its own. The bound is that of the worst band,
so the search splits that one, or adds a band on top, for as long as that pays. See "Energy" in
docs/reference/audit-evidence.md.
"""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import ClassVar

import numpy as np
from scipy import sparse

from flipbound._audit.optimum import Optimum, rounded
from flipbound._audit.provers.base import CUSHION, Lemmas, NoSearch, Proof, ProofSearch, Proved, Prover
from flipbound._audit.provers.descent import Function, energy_under, preconditioner, single_precision
from flipbound._audit.provers.relaxation import (
    Charges,
    Plane,
    Prices,
    Relaxation,
    Relaxed,
    Saddle,
    TwoClassRelaxation,
    climb,
    settled,
    tiltable,
)
from flipbound._audit.provers.shells import Needs, growing_lemmas
from flipbound.evidence.audit.certificate import Established
from flipbound.evidence.audit.energy.certificate import (
    EnergyBounds,
    EnergyCertificate,
    EnergyLemma,
    Tilt,
    Withstood,
    distance,
)
from flipbound.evidence.audit.energy.supply import Level
from flipbound.evidence.audit.families import ConvexProblem
from flipbound.evidence.audit.questions import Halfspace
from flipbound.utils.deadline import Deadline
from flipbound.utils.matrices import Matrix

FEWEST_CELLS, FULLEST = 400_000, 0.25  # for which products with one vector are quicker in sparse storage
NEAREST_STEPS = 60
BAND_RATIO = 1.45  # between the ends of a new band
SPLIT_GAIN = 0.25  # splitting a band raises its estimate by about this power of the ratio between its ends
LEAST_SHIFT = 1.5  # a tilt that shifts no score by more costs next to no convexity
FIRST_PRICE = 0.4  # of the most work that a change might do
PRICE_GROWTH = 0.55  # the best price grows about as this power of the energy
SPARE = 0.4  # the share of a band's estimate beyond the bound that an inexact point may cost
DRIFT = 0.92  # an estimate that falls to this share of itself calls for new prices
LONG_SHOT = 0.7  # see `_aim`
FINE_CHANGES, FEWEST_CLIMBS = 20, 3  # from so many changes up, a target gets all of the effort's climbs
SECOND_CHANCES = 3  # climbs beyond the effort's, for bands that looked better than they were


@dataclass(frozen=True, eq=False)
class Ladder:
    """What all targets' searches share of an energy lemma."""

    bounds: EnergyBounds
    _caps: dict[float, np.ndarray] = field(default_factory=dict)

    @cached_property
    def single_X(self) -> Matrix:
        X = single_precision(self.bounds.reaches[0].terms)
        return sparse.csr_array(X) if X.size > FEWEST_CELLS and (X != 0).sum() < FULLEST * X.size else X

    @cached_property
    def preconditioner(self) -> Matrix:
        terms = self.bounds.reaches[0].terms
        return preconditioner(terms, np.array([terms.units] * 2))

    @cached_property
    def untilted(self) -> Function:
        return energy_under(self.bounds.reaches[-1].lasting_minorants(), self.single_X)

    @cached_property
    def energies(self) -> np.ndarray:
        return np.array([level.energy for level in self.bounds.levels])

    def caps(self, tol_multiple: float) -> np.ndarray:
        """Return the most changes that each level or a lower one caps."""

        def cap(level: Level) -> int:
            counts = range(len(level.supply_sums))
            return bisect_left(counts, True, key=lambda k: level.most_capped(k, tol_multiple) < k) - 1

        if tol_multiple not in self._caps:
            self._caps[tol_multiple] = np.maximum.accumulate([cap(level) for level in self.bounds.levels])
        return self._caps[tol_multiple]

    def boxed(self, index: int) -> Level:
        """Return a level with the narrowest boxes that hold it, which are those that the checker gives its cut."""
        level = self.bounds.levels[index]
        return replace(level, reach=self.bounds.holding(level.energy) or level.reach, top=None)


@dataclass(frozen=True, eq=False)
class EnergyProver(Prover[Halfspace]):
    certificate = EnergyCertificate

    _ladders: dict[EnergyBounds, Ladder] = field(default_factory=dict)

    @classmethod
    def accepts(cls, problem: ConvexProblem) -> bool:
        return super().accepts(problem) and not problem.is_linear_in_labels  # for that, `InfluenceProver` is exact

    def lemmas(
        self, goals: Sequence[Halfspace], tol_multiples: Sequence[float], proved: Proved, deadline: Deadline
    ) -> Lemmas:
        needs = Needs.of(self.optimum, [self.optimum.first_order(goal) for goal in goals if not deadline.passed])
        yield from growing_lemmas(
            self.optimum, EnergyLemma(0, self.optimum.exact.hyperplane, ()), needs, max(tol_multiples), deadline
        )

    def search(self, goal: Halfspace, direction: np.ndarray | None, lemmas: Established) -> ProofSearch:
        if (bounds := EnergyLemma.bounds(lemmas)) is None:
            return NoSearch()
        return EnergySearch(self.optimum, self._ladders.setdefault(bounds, Ladder(bounds)), goal)


@dataclass(frozen=True, eq=False)
class Band:
    """The levels from ``first`` to ``last``, and the best prices so far on the last one's boxes."""

    first: int
    last: int
    relaxation: Relaxation
    saddle: Saddle
    charges: Charges
    is_climbed: bool = True  # whether the prices were chosen for about these charges
    tilt: Tilt | None = None  # its evidence, once its point has settled

    @property
    def estimate(self) -> float:
        """About how many changes tipping the target takes on this band."""
        return float(np.nan_to_num(self.saddle.changes(self.charges)))


def _aim(estimate: float, useful: range) -> int:
    """Return the changes to try to exclude. An estimate may be low, and a first change is worth asking the checker."""
    return int(min(max(np.ceil(estimate) - 1, estimate > LONG_SHOT), useful[-1]))


@dataclass(eq=False)
class EnergySearch:
    relaxation_type: ClassVar[type[Relaxation]] = TwoClassRelaxation
    first_band: ClassVar[float] = 2.5  # the top of the first band, beside the least energy that tips the target
    near: ClassVar[float] = 1.0  # the share of that energy which the residual at its point may cost

    optimum: Optimum
    ladder: Ladder
    halfspace: Halfspace
    bands: list[Band] = field(default_factory=list)  # from the lowest level up, without gaps
    tol_multiple: float = 0.0  # that they are charged for

    def prove(self, tol_multiple: float, bounds: range) -> Proof:
        changes, tilts = self.withstood(tol_multiple, bounds)
        certificate = EnergyCertificate(changes + 1, tol_multiple, tilts) if changes + 1 in bounds else None
        return Proof(certificate, supplies=self.supplies(changes + 1) if changes + 1 < bounds[-1] else None)

    def withstood(self, tol_multiple: float, bounds: range) -> tuple[int, tuple[Tilt, ...]]:
        """Return the most changes that the target is shown to withstand, under the last bound; and the tilts."""
        lemma, normal, self.tol_multiple = self.ladder.bounds, self.halfspace.normal, tol_multiple
        room = distance(self.optimum.problem, lemma.hyperplane, self.halfspace, tol_multiple) * (1 - CUSHION)
        if room <= 0 or not (useful := range(bounds.start - 1, min(bounds[-1], self._caps[-1] + 1))):
            return 0, ()

        def shown(tilts: Sequence[Tilt], k: int) -> Withstood:
            cuts = [tilt.cut(lemma, normal) for tilt in tilts]
            return Withstood.of(lemma.levels, cuts, normal, room, k, tol_multiple)

        for tilts in self._shortcuts():
            if shown(tilts, useful[-1]).changes == useful[-1]:
                return useful[-1], tilts
        if (likely := self._refined(useful)) not in useful:
            return 0, ()
        # Some allowances grow with the changes that are asked about, so it pays to ask about few more than can be had.
        tilts, asked = tuple(band.tilt for band in self.bands if band.tilt), min(useful[-1], int(1.02 * likely) + 1)
        best = shown(tilts, asked)
        while (least := max(best.changes, 0)) + 1 < asked:  # the checker gives -1 if even no change is not excluded
            middle = (least + asked + 1) // 2
            if (nearer := shown(tilts, middle)).changes < middle:
                asked = middle
            best = max(best, nearer, key=lambda result: result.changes)
        return least, tuple(tilts[i] for i in sorted(best.used))

    def supplies(self, changes: int) -> np.ndarray:
        """Return what each training row supplies to the relaxed attacker that a proof of these changes fails on."""
        worst = min(self.bands, key=lambda band: band.estimate, default=None)
        if worst is not None and worst.estimate <= changes + 1:
            return worst.relaxation.supplies(worst.saddle)
        level = self.ladder.bounds.levels[int(np.searchsorted(self._caps[:-1], changes))]
        supplies = level.supplies
        return supplies * np.isin(np.arange(len(supplies)), self.optimum.threat.worst_set(supplies, changes))

    @property
    def _caps(self) -> np.ndarray:
        return self.ladder.caps(self.tol_multiple)

    def _shortcuts(self) -> Iterator[tuple[Tilt, ...]]:
        """Yield evidence that is cheap, and may be enough."""
        yield ()

    def _refined(self, useful: range) -> int:
        """Improve the bands, give those that are needed their evidence, and estimate the changes that they exclude."""
        caps, second_chances, is_again = self._caps, SECOND_CHANCES, bool(self.bands)
        self.bands = list(map(self._recharged, self.bands)) or [self._first_band(useful[-1])]
        # Finer bands seldom raise a small bound by a whole change, and those for one tolerance mostly suit the next.
        share = min(min(self.bands[0].estimate, useful[-1]) / FINE_CHANGES, 1) / (1 + is_again)
        climbs = max(round(self.optimum.effort.climbs * share), FEWEST_CLIMBS)
        while True:
            # Where a band's estimate is under the cap below it, the cap alone serves.
            capped = [caps[band.first - 1] if band.first else -1 for band in self.bands]
            estimates = np.maximum([band.estimate for band in self.bands], np.add(capped, 0.5))
            likely = min(_aim(estimates.min(), useful), int(caps[self.bands[-1].last]))
            if min(likely, estimates.min()) < useful[-1] and climbs and not self.optimum.deadline.passed:
                top = self.bands[-1].last
                if self._improve(int(estimates.argmin()), estimates.min(), useful):
                    # A new band that raises no cap is only a step toward one that does, so it is not counted.
                    climbs -= self.bands[-1].last == top or int(caps[self.bands[-1].last] > caps[top])
                    continue
            rough = [i for i, band in enumerate(self.bands) if band.tilt is None and capped[i] < likely]
            if likely not in useful or not rough:
                return likely
            for i in rough:
                self.bands[i] = self._settled(self.bands[i], likely)
            if second_chances and not all(self.bands[i].is_climbed for i in rough):
                climbs, second_chances = max(climbs, 1), second_chances - 1

    def _improve(self, worst: int, estimate: float, useful: range) -> bool:
        """Add a band on top, climb the worst band again, or split it. Say whether any of them promised a gain."""
        caps, energies, bands = self._caps, self.ladder.energies, self.bands
        band, top, aim = bands[worst], bands[-1].last, _aim(estimate, useful)
        if caps[top] < aim and aim in useful:
            last = min(np.searchsorted(energies, BAND_RATIO * energies[top], "right"), np.searchsorted(caps, aim))
            bands.append(self._following(bands[-1], top + 1, max(int(last), top + 1), aim))
        elif not band.is_climbed:
            bands[worst] = self._following(band, band.first, band.last, useful[-1])
        else:
            start = band.first or int(np.searchsorted(energies, energies[band.last] / BAND_RATIO**2))
            promise = estimate * (energies[band.last] / energies[max(start - 1, 0)]) ** SPLIT_GAIN
            if start == band.last or promise < max(np.ceil(estimate), useful.start):
                return False
            middle = (start + band.last - 1) // 2
            upper = replace(band, first=middle + 1, charges=replace(band.charges, below=energies[middle]))
            bands[worst : worst + 1] = (
                self._following(band, band.first, middle, useful[-1]),
                replace(upper, is_climbed=False),
            )
        return True

    def _first_band(self, enough: int) -> Band:
        """Start from the nearest tipping point, with a tilt along it as long as the band's energy allows a step."""
        (point, least), caps = self._nearest, self._caps
        # It reaches the cap of one change, and goes no further than one that is enough.
        wanted = np.searchsorted(self.ladder.energies, self.first_band * least)
        last = int(np.clip(wanted, np.searchsorted(caps, 1), np.searchsorted(caps, enough)))
        level, changes = self.ladder.bounds.levels[last], int(np.clip(1.5 * caps[last], 1, enough))
        moves = level.reach.terms.moves(point[None].astype(np.float32), self.ladder.single_X)
        tilt = (
            tiltable(level.reach.terms) * point * max(np.sqrt(level.energy / least), LEAST_SHIFT / np.abs(moves).max())
        )
        work = float(self.optimum.threat.worst_sum(level.works(tilt, 1.0), changes)) / changes
        return self._climbed(0, last, Prices(tilt, 1.0, max(FIRST_PRICE * work, 1e-9)), point, changes, enough)

    def _following(self, near: Band, first: int, last: int, enough: int) -> Band:
        """Start from the prices of a band nearby."""
        prices, growth = near.saddle.prices, (self.ladder.energies[last] / near.charges.energy) ** PRICE_GROWTH
        start = prices._replace(price=prices.price * growth)
        return self._climbed(first, last, start, near.saddle.relaxed.point, min(near.estimate, enough), enough)

    def _climbed(self, first: int, last: int, start: Prices, point: np.ndarray, changes: float, enough: int) -> Band:
        relaxation = self.relaxation_type(self.ladder.boxed(last), self.ladder.single_X, start)
        charges = self._charges(first, last, start, point, changes)
        saddle = climb(relaxation, self._plane, point, charges, 1.05 * enough + 1)
        changes = min(saddle.changes(charges), enough)
        return Band(
            first, last, relaxation, saddle, self._charges(first, last, saddle.prices, saddle.relaxed.point, changes)
        )

    def _recharged(self, band: Band) -> Band:
        """Charge a band for the present tolerance."""
        charges = self._charges(band.first, band.last, band.saddle.prices, band.saddle.relaxed.point, band.estimate)
        return replace(band, charges=charges, is_climbed=band.saddle.changes(charges) > DRIFT * band.estimate - 1)

    def _charges(self, first: int, last: int, prices: Prices, point: np.ndarray, changes: float) -> Charges:
        """Return the charges for about this many changes, near these prices and this point."""
        levels, normal, (tilt, multiplier, _) = self.ladder.bounds.levels, self.halfspace.normal, prices
        level, k = levels[last], int(np.clip(np.nan_to_num(changes), 1, self._caps[-1]))
        influence = level.extra_influence(tilt, k, self.tol_multiple) + level.scaler_gain(k, tilt, point, multiplier)
        supply = level.extra_supply(k, self.tol_multiple)
        return Charges(levels[first].below, level.energy, supply, influence / (abs(normal @ tilt) + 1e-300) * normal)

    def _settled(self, band: Band, needed: int) -> Band:
        """Give a band its evidence. A rough point may have flattered its prices, which a settled one shows."""
        saddle = settled(band.relaxation, self._plane, band.saddle, band.charges, SPARE * (band.estimate - needed))
        point, chosen = rounded(saddle.relaxed.point, 5), band.relaxation.chosen(saddle)
        is_climbed = band.is_climbed and saddle.changes(band.charges) > DRIFT * band.estimate
        tilt = Tilt(band.charges.energy, saddle.prices.tilt, point, chosen)
        return replace(band, saddle=saddle, is_climbed=is_climbed, tilt=tilt)

    @cached_property
    def _plane(self) -> Plane:
        return Plane(self.halfspace.normal, self.ladder.preconditioner)

    @cached_property
    def _nearest(self) -> tuple[np.ndarray, float]:
        """Roughly the step of least energy that tips the target, and that energy."""
        normal, T, plane = self.halfspace.normal, self.ladder.preconditioner, self._plane
        gap, whitened = self.halfspace.threshold - normal @ self.ladder.bounds.hyperplane, normal @ T
        metric = self.ladder.bounds.reaches[-1].metric

        def at(point: np.ndarray) -> Relaxed:
            (value,), (gradient,) = self.ladder.untilted(point[None])
            return Relaxed(point, value, gradient)

        def is_done(relaxed: Relaxed, _: float) -> bool:
            return bool(np.sum((plane.residual(relaxed) @ metric.T) ** 2) < self.near**2 * relaxed.value)

        nearest = plane.descend(at, T @ whitened * gap / (whitened @ whitened), is_done, NEAREST_STEPS)[0]
        return nearest.point, max(float(nearest.value), 1e-12)
