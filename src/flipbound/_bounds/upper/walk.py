"""Walk the vertices of the arrangement of rows, keeping a simplex tableau.

At a vertex k - 1 rows are tight. A move releases one, looks along the line that this opens, and picks
a crossing by heat bath. Each row must clear its own tiny random margin to count as right. That
removes every tie, and only ever errs towards counting a row wrong.

See docs/reference/methods.md, "`bounds`: upper bounds".
"""

from dataclasses import dataclass

import numpy as np
from scipy import linalg

from flipbound._bounds.solvers.tableau import pivot
from flipbound.utils.jit import compiled, subroutine

CROSSINGS = 16  # looked at in each direction
TEMPERATURE = 0.35  # in rows: one more error is taken about one time in seventeen
MARGIN = 1e-8
SMALLEST_PIVOT = 1e-7
CAP_PENALTY = 1e9  # in rows: what an error over a cap costs when cells are ranked


@dataclass(frozen=True, eq=False)
class ErrorCaps:
    """The most errors that each of two classes may have."""

    is_positive: np.ndarray  # for each row, whether its label is +1
    most: np.ndarray  # for the labels -1 and +1
    price: float = 1.5  # of an error over a cap while walking: low enough to pass through such cells

    def errors(self, wrong: np.ndarray) -> np.ndarray:
        """By class, from each row's cost if it is wrong."""
        return np.bincount(self.is_positive, wrong, minlength=2)

    def cost(self, wrong: np.ndarray) -> float:
        errors = self.errors(wrong)
        return float(errors.sum() + CAP_PENALTY * (errors - self.most).clip(0).sum())

    @classmethod
    def none(cls, n: int) -> "ErrorCaps":
        return cls(np.zeros(n, bool), np.full(2, 1e15))


def walk(
    rows: np.ndarray,
    costs: np.ndarray,
    start: np.ndarray,
    moves: int,
    lower_bound: float,
    rng: np.random.Generator,
    caps: ErrorCaps,
) -> np.ndarray:
    """The cheapest direction found. Stops at a cost of ``lower_bound``.

    ``costs[i]`` is paid when ``rows[i]`` is wrong; a target is a row that costs more than all others.
    """
    n, k = rows.shape
    # The columns after the rows' track the direction itself.
    columns = np.hstack([rows.T, np.eye(k)])
    tableau = np.ascontiguousarray(linalg.null_space(start[None]).T @ columns)
    slack = start @ columns
    slack[:n] -= MARGIN * rng.uniform(1, 2, n)
    if k == 1:
        return start
    best, costs = start.copy(), costs.astype(float)
    wrong = costs * (slack[:n] < 0)
    _walk(
        tableau,
        slack,
        costs,
        caps.is_positive,
        over=caps.errors(wrong) - caps.most,
        price=caps.price,
        excess=wrong.sum() - lower_bound,
        draws=rng.random((moves, 2)),
        best=best,
        tight=np.full(k - 1, -1),
        scratch=np.empty(n + k),
        crossed=np.empty(2 * CROSSINGS, np.int64),
        changes=np.empty(2 * CROSSINGS),
        by_class=np.empty((2 * CROSSINGS, 2)),
    )
    return best


@compiled
def _walk(
    tableau: np.ndarray,
    slack: np.ndarray,
    costs: np.ndarray,
    is_positive: np.ndarray,
    over: np.ndarray,
    price: float,
    excess: float,
    draws: np.ndarray,
    best: np.ndarray,
    tight: np.ndarray,
    scratch: np.ndarray,
    crossed: np.ndarray,
    changes: np.ndarray,
    by_class: np.ndarray,
) -> None:
    """``excess`` is the cost above the lower bound, and ``over`` each class's above its cap.

    ``tight[slot]`` is the row held there, or -1 at the start.
    """
    n, slots, breach = len(costs), len(tableau), max(over[0], 0.0) + max(over[1], 0.0)
    lowest = excess + CAP_PENALTY * breach
    for move in range(len(draws)):
        slot = move if move < slots else int(draws[move, 0] * slots)
        line, released = tableau[slot], tight[slot]
        for i in range(n):
            scratch[i] = -line[i] / slack[i] if slack[i] != 0 else 0.0
        _nearest(scratch[:n], crossed, changes)

        for side in range(2):
            change = costs[released] if side == 1 and released >= 0 else 0.0
            of_positives = change if is_positive[released] else 0.0
            for place in range(side * CROSSINGS, (side + 1) * CROSSINGS):
                i, changes[place] = crossed[place], np.inf
                if i >= 0:
                    saved = costs[i] if slack[i] < 0 else 0.0  # a wrong row is right once it is tight
                    lost = costs[i] if slack[i] > 0 else 0.0  # a right row is wrong once it is passed
                    change, of_positives = change - saved, of_positives - is_positive[i] * saved
                    if abs(line[i]) > SMALLEST_PIVOT:
                        by_class[place, 0], by_class[place, 1] = change - of_positives, of_positives
                        after = max(over[0] + change - of_positives, 0.0) + max(over[1] + of_positives, 0.0)
                        changes[place] = change + price * (after - breach)
                    change, of_positives = change + lost, of_positives + is_positive[i] * lost
        choice = _heat_bath(changes, 0.0 if released >= 0 else np.inf, draws[move, 1])
        if choice < 0:
            continue

        entering = crossed[choice]
        distance = -slack[entering] / line[entering]
        for i in range(len(slack)):
            slack[i] += distance * line[i]
        slack[entering] = 0.0
        pivot(tableau, slot, entering)
        tight[slot] = entering
        for group in range(2):
            over[group] += by_class[choice, group]
            excess += by_class[choice, group]
        breach = max(over[0], 0.0) + max(over[1], 0.0)
        if excess + CAP_PENALTY * breach < lowest:
            lowest = excess + CAP_PENALTY * breach
            _interior(tableau, slack, tight, scratch, best)
            if lowest <= 0:
                return


@subroutine
def _nearest(closeness: np.ndarray, crossed: np.ndarray, sizes: np.ndarray) -> None:
    """Fill ``crossed`` with the greatest entries, then the most negative, each by falling size; -1 pads."""
    for place in range(2 * CROSSINGS):
        crossed[place], sizes[place] = -1, 0.0
    high = low = 0.0
    for i in range(len(closeness)):
        value = closeness[i]
        if value > high or value < low:
            first = CROSSINGS if value < 0 else 0
            place = first + CROSSINGS - 1
            while place > first and sizes[place - 1] < abs(value):
                sizes[place], crossed[place] = sizes[place - 1], crossed[place - 1]
                place -= 1
            sizes[place], crossed[place] = abs(value), i
            high, low = sizes[CROSSINGS - 1], -sizes[2 * CROSSINGS - 1]


@subroutine
def _heat_bath(changes: np.ndarray, staying: float, draw: float) -> int:
    """An index drawn with weight exp(-change / temperature), or -1 to stay."""
    least = staying
    for change in changes:
        least = min(least, change)
    if least == np.inf:
        return -1
    total = np.exp((least - staying) / TEMPERATURE)
    for change in changes:
        if change < least + 10 * TEMPERATURE:
            total += np.exp((least - change) / TEMPERATURE)
    left = draw * total
    for index in range(len(changes)):
        if changes[index] < least + 10 * TEMPERATURE:
            left -= np.exp((least - changes[index]) / TEMPERATURE)
            if left < 0:
                return index
    return -1


@subroutine
def _interior(tableau: np.ndarray, slack: np.ndarray, tight: np.ndarray, line: np.ndarray, out: np.ndarray) -> None:
    """Step off all tight rows at once, half way to the next crossing."""
    n, closest = len(slack) - len(out), 1.0
    for i in range(len(slack)):
        line[i] = 0.0
        for slot in range(len(tableau)):
            line[i] += tableau[slot, i] if tight[slot] >= 0 else 0.0
        if i < n and slack[i] != 0:
            closest = max(closest, -line[i] / slack[i])
    for j in range(len(out)):
        out[j] = slack[n + j] + 0.5 / closest * line[n + j]
