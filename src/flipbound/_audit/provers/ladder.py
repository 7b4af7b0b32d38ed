"""Find boxes for a ladder of growing budgets, which all targets share.

Boxes imply bounds on the scores, and are proved once those lie inside them. So guess them from the last budget's,
and widen them to what they imply until that holds. See "Boxes" in docs/reference/audit-evidence.md.
"""

from collections.abc import Iterator
from contextlib import suppress

import numpy as np

from flipbound._audit.digits import rounded
from flipbound.errors import VerificationError
from flipbound.evidence.audit.boxes.reference import ReferenceFit
from flipbound.evidence.audit.boxes.region import NARROWEST, WIDEST, Boxes, Region
from flipbound.utils.deadline import Deadline

ROUNDS, HEADROOM = 10, 1.07
GROWTH = 1.25  # from one budget to the next
FINE_SIDE = 0.5  # while the median side is under this, a bound loses only a few percent
USELESS_SIDE = 12.0  # beyond this median side, a bound is many times the truth
NARROWING_COLUMNS = 300
FIRST_MULTIPLIERS, MULTIPLIER_STEPS = np.array([0.03, 0.07, 0.15, 0.3]), np.array([0.7, 1, 1.4])


def ladder(
    reference: ReferenceFit, top: int, gram_cells: float, narrowing_rows: int, deadline: Deadline
) -> Iterator[tuple[Boxes, Region]]:
    """Checked boxes for growing budgets up to ``top``, until they no longer close."""
    m, d = reference.objective.X.shape
    sides, multipliers = np.full((2, m), NARROWEST), None
    reached, ceiling, budget = 0, top + 1, 1
    while reached < budget < ceiling and not deadline.passed:
        guess = sides * (budget / reached) if reached else sides
        narrow = m <= narrowing_rows and d <= NARROWING_COLUMNS and np.median(guess) > FINE_SIDE / 2
        start = Boxes(budget, guess, max(budget, min(m, int(gram_cells // m))), multipliers)
        found = None
        with suppress(VerificationError), np.errstate(all="ignore"):
            found = close(reference, start, narrow, ROUNDS, deadline)
        if found is None:
            ceiling, budget = budget, (reached + budget) // 2
            if budget < reached * 1.04:
                return
            continue
        yield found
        sides, multipliers, reached = found[1].sides, found[0].multipliers, budget
        stride = max(GROWTH, min(FINE_SIDE / np.median(sides), 30))
        budget = min(max(reached + 1, round(reached * stride)), top if ceiling > top else (reached + ceiling) // 2)


def close(
    reference: ReferenceFit, boxes: Boxes, narrow: bool, rounds: int, deadline: Deadline
) -> tuple[Boxes, Region] | None:
    """Widen the boxes to what they imply, until they imply no more."""
    wanted, multipliers = boxes.sides, boxes.multipliers if narrow else None
    for _ in range(rounds):
        if deadline.passed or not np.median(wanted) < USELESS_SIDE:
            break
        sides = rounded(np.clip(HEADROOM * wanted, NARROWEST, WIDEST), 3)
        region, implied = Region.assuming(reference, Boxes(boxes.budget, sides, boxes.longest))
        if narrow:
            multipliers, totals = _narrowed(region, multipliers)
            implied = np.minimum(implied, totals)
        if (implied < sides).all():
            return Boxes(boxes.budget, sides, boxes.longest, multipliers), region.closed(implied)
        wanted = np.maximum(wanted, implied)
    return None


def _narrowed(region: Region, multipliers: np.ndarray | None) -> tuple[np.ndarray, np.ndarray]:
    """One step toward each row's best multiplier, and the sides that it gives."""
    steps = MULTIPLIER_STEPS
    if multipliers is None:
        leverage = (region.reference.objective.X * region.reference.row_directions).sum(axis=1)
        multipliers, steps = np.tile(np.abs(leverage), (2, 1)), FIRST_MULTIPLIERS
    choices = rounded(steps[:, None, None] * multipliers, 2)
    totals = region.row_totals(choices)
    return np.take_along_axis(choices, totals.argmin(axis=0)[None], 0)[0], totals.min(axis=0)
