"""The prover for a smooth loss near the threshold. See "Boxes" in docs/reference/audit-evidence.md.

Boxes imply bounds on the scores, and are proved once those lie inside them. So they are guessed from the last budget's,
and widened to what they imply until that holds. A target takes the highest bound that they give, and raises it by
fitting the few sets which they leave open.
"""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace

import numpy as np
from scipy import sparse
from scipy.optimize import minimize_scalar

from flipbound._audit.newton import FINE
from flipbound._audit.optimum import Optimum, rounded
from flipbound._audit.provers.base import CUSHION, Lemmas, Proof, ProofSearch, Proved, Prover, in_turns
from flipbound.errors import VerificationError
from flipbound.evidence.audit.boxes.certificate import BoxCertificate, BoxLemma, Sieve
from flipbound.evidence.audit.boxes.reference import ReferenceFit
from flipbound.evidence.audit.boxes.region import NARROWEST, WIDEST, Boxes, Movement, Region
from flipbound.evidence.audit.certificate import Established
from flipbound.evidence.audit.families import ConvexProblem
from flipbound.evidence.audit.losses import Squared
from flipbound.evidence.audit.minimiser import STAYS, TIPS, verdicts
from flipbound.evidence.audit.questions import Halfspace
from flipbound.utils.deadline import Deadline

MULTIPLIER_TRIES = 10
FEWEST_USEFUL = 40
SPARSE_COST = 20  # of a product of two sparse rows, beside that of two dense ones
FORECASTS, PILOTS = 200, 4  # targets whose first-order counts are taken, and those of them that are proved in advance
ROUNDS, HEADROOM = 10, 1.07
OVERSHOOT, MORE_ROWS = 0.25, 1.15  # from one round of widening to the next
GROWTH = 1.25  # from one budget to the next
FINE_SIDE = 0.5  # while the median side is under this, a bound loses only a few percent
USELESS_SIDE = 12.0  # beyond this median side, a bound is many times the truth
NARROWING_COLUMNS = 300
NARROWING_COST = 150  # of narrowing one budget's boxes, in products for each pair of rows
WORTHWHILE_SIDE = 2.0  # wider boxes seldom raise a bound, so they are not narrowed where that is dear
FIRST_MULTIPLIERS, MULTIPLIER_STEPS = np.array([0.03, 0.07, 0.15, 0.3]), np.array([0.7, 1, 1.4])


def best_multiplier(movement: Movement) -> tuple[float, float]:
    """Return the best multiplier for one target, and the bound on its movement that this gives."""
    # Beyond this multiplier the energy outweighs every remainder, and more only costs.
    greatest = np.nan_to_num((movement.remainders / np.maximum(movement.energies, 1e-300)).max().clip(0))
    best = minimize_scalar(
        lambda multiplier: movement.total(np.array([multiplier]))[0],
        bounds=(0, greatest),
        options={"maxiter": MULTIPLIER_TRIES, "xatol": 1e-3 * greatest},
    )
    return float(best.x), float(best.fun)


@dataclass(frozen=True, eq=False)
class Pilot:
    """A target whose bound from the earlier provers leaves room for boxes."""

    halfspace: Halfspace
    direction: np.ndarray
    bound: int
    top: int  # the most changes that it might withstand

    def may_gain_beyond(self, region: Region) -> bool:
        """Whether a larger budget might raise its bound, if its score's movement grew only in step with the budget."""
        movement = region.movement(self.halfspace.normal[None], self.direction[None], region.budget)
        forecast = best_multiplier(movement)[1] * max(1, self.bound / region.budget)
        return region.budget < self.top and forecast < region.reference.distance(self.halfspace)


class BoxProver(Prover[Halfspace]):
    certificate = BoxCertificate

    @classmethod
    def accepts(cls, problem: ConvexProblem) -> bool:
        return super().accepts(problem) and not problem.is_linear_in_labels  # for that, `InfluenceProver` is exact

    def lemmas(
        self, goals: Sequence[Halfspace], tol_multiples: Sequence[float], proved: Proved, deadline: Deadline
    ) -> Lemmas:
        """Try the earlier provers on a few targets, and build boxes only for the budgets that might beat them there."""
        optimum, most = self.optimum, min(self._most_useful, self.optimum.problem.most_covered(0))
        sample = goals[:: -(-len(goals) // FORECASTS) or 1] if most else ()
        counted = sorted(((optimum.first_order(goal)[0], i) for i, goal in enumerate(sample) if not deadline.passed))
        counted = [pair for pair in counted if pair[0]]
        places = np.unique(np.linspace(0, len(counted) - 1, PILOTS).round().astype(int)).tolist() if counted else []
        pilots: dict[float, list[Pilot]] = {tol_multiple: [] for tol_multiple in tol_multiples}
        for changes, i in (counted[place] for place in places if not deadline.passed):
            top = min(changes, most)
            for tol_multiple, bound in proved(sample[i], top + 1).items():
                if bound <= top:
                    pilots[tol_multiple].append(Pilot(sample[i], optimum.direction(sample[i].normal), bound, top))
        # Under squared loss narrowing takes few rounds and gains the most, so it gets twice the rows.
        rows = optimum.effort.narrowing_rows * (1 + isinstance(optimum.objective.loss, Squared)) // len(tol_multiples)
        yield from in_turns(self._ladder(multiple, some, rows, deadline) for multiple, some in pilots.items() if some)

    @property
    def _most_useful(self) -> int:
        """The budget beyond which the energy certificate is the stronger one. That is weakest on wide rows."""
        (m, d), threat, cells = self.optimum.objective.X.shape, self.optimum.threat, self.optimum.effort.gram_cells
        if threat.sources is not None and m * threat.editable.sum() > cells:  # sources need every product of rows
            return 0
        return max(FEWEST_USEFUL, d // 2)

    def _ladder(self, tol_multiple: float, pilots: list[Pilot], narrowing_rows: int, deadline: Deadline) -> Lemmas:
        optimum, first = self.optimum, min(pilot.bound for pilot in pilots)
        if len(optimum.problem.y) <= narrowing_rows:  # narrowed boxes often make a small bound exact
            first = min(first, 2)
        budgets = range(first, max(pilot.top for pilot in pilots) + 1)
        reference = ReferenceFit.of(optimum.problem, optimum.exact.hyperplane, tol_multiple)
        lemma, regions = BoxLemma(tol_multiple, reference.hyperplane, ()), dict[int, Region]()
        cells = optimum.effort.gram_cells / (SPARSE_COST if sparse.issparse(optimum.objective.X) else 1)
        for boxes, region in ladder(reference, budgets, cells, narrowing_rows, deadline):
            lemma, regions = replace(lemma, boxes=(*lemma.boxes, boxes)), regions | {boxes.budget: region}
            yield lemma, regions
            if not any(pilot.may_gain_beyond(region) for pilot in pilots):
                return

    def search(self, goal: Halfspace, direction: np.ndarray | None, lemmas: Established) -> ProofSearch:
        return BoxSearches(self.optimum, lemmas, goal, self.optimum.objective.require_hyperplane(direction))


@dataclass(frozen=True, eq=False)
class BoxSearches:
    optimum: Optimum
    lemmas: Established
    halfspace: Halfspace
    direction: np.ndarray
    fits: dict[bytes, np.ndarray] = field(default_factory=dict)  # of the sets that were tried

    def prove(self, tol_multiple: float, bounds: range) -> Proof:
        regions = BoxLemma.regions(self.lemmas, tol_multiple)
        search = BoxSearch(self.optimum, tol_multiple, regions, self.halfspace, self.direction, self.fits)
        return search.exhausted(search.by_boxes(bounds), bounds)


@dataclass(frozen=True, eq=False)
class BoxSearch:
    optimum: Optimum
    tol_multiple: float
    regions: Mapping[int, Region]
    halfspace: Halfspace
    direction: np.ndarray
    fits: dict[bytes, np.ndarray]

    def by_boxes(self, bounds: range) -> BoxCertificate | None:
        bounds = range(bounds.start, min(max(self.regions, default=0) + 2, bounds.stop))
        proved = bisect_left(bounds, True, key=lambda bound: not self._attempt(bound)[1])
        return self._attempt(bounds[proved - 1])[0] if proved else None

    def exhausted(self, best: BoxCertificate | None, bounds: range) -> Proof:
        """Raise the bound while the sets that the boxes leave open are few enough to be fitted."""
        optimum, fits = self.optimum, self.fits
        most = min(optimum.sets_at_once, optimum.effort.set_numbers // len(self.direction))
        for bound in range(best.bound + 1 if best else bounds.start, bounds.stop):
            certificate = self._attempt(bound)[0]
            sets = self._sieve(certificate).survivors(most)
            if sets is None or optimum.deadline.passed:
                break
            if new := [rows for rows in sets if rows.tobytes() not in fits]:
                labelling = optimum.threat.applied(optimum.objective, new)
                fitted = rounded(optimum.exact.newton.minimise(labelling, optimum.exact.hyperplane, 100 * FINE)[0], 9)
                fits |= {rows.tobytes(): hyperplane for rows, hyperplane in zip(new, fitted, strict=True)}
            hyperplanes = np.array([fits[rows.tobytes()] for rows in sets]).reshape(len(sets), len(self.direction))
            found = verdicts(optimum.problem, self.halfspace, sets, hyperplanes, self.tol_multiple)
            if (found != STAYS).any():
                furthest = np.argsort(-hyperplanes @ self.halfspace.normal)
                return Proof(best, [sets[i] for i in furthest if found[i] == TIPS and len(sets[i])])
            best = replace(certificate, sets=tuple(sets), hyperplanes=tuple(hyperplanes))
        return Proof(best)

    def _attempt(self, bound: int) -> tuple[BoxCertificate, bool]:
        """Certify with the smallest boxes that serve and their best multiplier, and say if that rules out every set."""
        budget = min((budget for budget in self.regions if budget >= bound - 1), default=None)
        if budget is None:
            return BoxCertificate(bound, self.tol_multiple, None, 0.0), False
        region = self.regions[budget]
        movement = region.movement(self.halfspace.normal[None], self.direction[None], bound - 1)
        multiplier, total = best_multiplier(movement)
        certificate = BoxCertificate(bound, self.tol_multiple, budget, multiplier)
        return certificate, total < region.reference.distance(self.halfspace) * (1 - CUSHION)

    def _sieve(self, certificate: BoxCertificate) -> Sieve:
        if certificate.budget is None:
            return Sieve.open(self.optimum.threat, certificate.bound - 1)
        region = self.regions[certificate.budget]
        sieve = Sieve.of(region, self.halfspace, self.direction, certificate.multiplier, certificate.bound - 1)
        return replace(sieve, need=sieve.need - CUSHION * abs(region.reference.distance(self.halfspace)))


def ladder(
    reference: ReferenceFit, budgets: range, gram_cells: float, narrowing_rows: int, deadline: Deadline
) -> Iterator[tuple[Boxes, Region]]:
    """Yield checked boxes for some of these budgets, from the first up, until they no longer close."""
    m, d = reference.objective.X.shape
    sides, multipliers = np.full((2, m), NARROWEST), None
    drops = reference.drops(sides)
    fine = FINE_SIDE / (1 if np.allclose(drops.least, drops.greatest) else 2)  # a δ that varies widens with its box
    longest = m if m * m <= gram_cells else int(gram_cells / m / MORE_ROWS**2)  # `close` adds to them
    reached, top, ceiling, budget = 0, budgets[-1], budgets.stop, budgets.start
    while max(reached, budgets.start - 1) < budget < ceiling and not deadline.passed:
        guess = sides * (budget / reached) if reached else sides
        narrow = m <= narrowing_rows and d <= NARROWING_COLUMNS and (not reached or np.median(guess) > fine / 2)
        start = Boxes(budget, guess, max(budget, longest), multipliers)
        widest = WORTHWHILE_SIDE if narrow and NARROWING_COST * m * m > gram_cells else USELESS_SIDE
        found = None
        with suppress(VerificationError), np.errstate(all="ignore"):
            found = close(reference, start, narrow, ROUNDS, deadline, widest)
        if found is None:
            ceiling, budget = budget, (reached + budget) // 2
            if budget < reached * 1.04:
                return
            continue
        yield found
        sides, multipliers, reached = found[1].sides, found[0].multipliers, budget
        stride = max(GROWTH, min(fine / np.median(sides), 30))
        budget = min(max(reached + 1, round(reached * stride)), top if ceiling > top else (reached + ceiling) // 2)


def close(
    reference: ReferenceFit, boxes: Boxes, narrow: bool, rounds: int, deadline: Deadline, widest: float = USELESS_SIDE
) -> tuple[Boxes, Region] | None:
    """Widen the boxes to what they imply, until they imply no more. Give up if the median side passes ``widest``."""
    wanted, multipliers = boxes.sides, boxes.multipliers if narrow else None
    longest, m = boxes.longest, boxes.sides.shape[1]
    for _ in range(rounds):
        if deadline.passed or not np.median(wanted) < widest:
            break
        sides = rounded(np.clip(HEADROOM * wanted, NARROWEST, WIDEST), 3)
        region, implied = Region.assuming(reference, Boxes(boxes.budget, sides, longest))
        if narrow:
            multipliers, totals = _narrowed(region, multipliers)
            implied = np.minimum(implied, totals)
        if (implied < sides).all():
            return Boxes(boxes.budget, sides, longest, multipliers), region.closed(implied)
        # What a side implies grows with it, so a side that falls short is set somewhat beyond that.
        wanted = np.maximum(wanted, implied * np.clip(implied / sides, 1, 2) ** OVERSHOOT)
        # Wider boxes reorder the rows, and one that drops out of the longest would have to widen its box again.
        longest = min(m, int(longest * MORE_ROWS))
    return None


def _narrowed(region: Region, multipliers: np.ndarray | None) -> tuple[np.ndarray, np.ndarray]:
    """Take one step toward each row's best multiplier, and return it with the sides that it gives."""
    steps = MULTIPLIER_STEPS
    if multipliers is None:
        leverage = (region.reference.objective.X * region.reference.row_directions).sum(axis=1)
        multipliers, steps = np.tile(np.abs(leverage), (2, 1)), FIRST_MULTIPLIERS
    choices = rounded(steps[:, None, None] * multipliers, 2)
    totals = region.row_totals(choices)
    return np.take_along_axis(choices, totals.argmin(axis=0)[None], 0)[0], totals.min(axis=0)
