"""Search, prove, and widen the margin."""

from dataclasses import dataclass, replace

import numpy as np

from flipbound._bounds.context import Context
from flipbound._bounds.effort import Effort, ProofBudget
from flipbound._bounds.lower.prover import Prover, relevant_rows
from flipbound._bounds.upper.polish import WIDEST_RANK, polish
from flipbound._bounds.upper.search import best_plane
from flipbound._bounds.upper.space import Space
from flipbound._bounds.upper.walk import Caps
from flipbound.evidence.bounds.bundle import Witness
from flipbound.evidence.bounds.problem import Problem
from flipbound.evidence.bounds.witness import wrong_rows
from flipbound.resilient.capped import search_capped
from flipbound.resilient.margin import Ruler
from flipbound.utils.deadline import Deadline

TIE_CELLS, TIES = 20_000, 4  # a table up to this size has its optimum looked for this many more times
# In errors for each dimension. A plane fits about one row for each by chance, so over NOISY it is fitting noise,
# and a damped plane that makes under CHANCE more is as good.
NOISY, CHANCE = 0.25, 0.75


@dataclass(frozen=True, eq=False)
class Fitted:
    """All three are checked. ``errors`` are by class; ``lower`` bounds the fewest errors of any plane."""

    plane: np.ndarray
    errors: tuple[int, int]
    lower: int


def budget(effort: str, rows: int, rank: int) -> Effort:
    """A classifier is fitted many times over, so a small table gets work in proportion to its cells."""
    cells = rows * rank
    scale = {"quick": 0.25, "default": 1, "thorough": 30}[effort]
    most, reheats = {"quick": (200, 1), "default": (600, 2), "thorough": (2000, 6)}[effort]
    steps = int(np.clip(scale * cells / 30, 60, most))  # on a small table the walks do the work
    walk = scale * float(np.clip(min(300 * rank, 3000) * cells, 8e5, 1.5e8))
    proof = ProofBudget(
        scale * float(np.clip(2e3 * cells, 2e6, 1e8)), int(40 * scale), int(2 * scale**0.5), 1, scale > 1
    )
    return Effort(steps, reheats, steps // 3, 0, walk, proof, proof)


def fit_plane(
    problem: Problem, most: tuple[int, int], effort: str, damping: bool, seed: int, deadline: Deadline
) -> Fitted:
    """``most`` caps the errors of the classes -1 and +1. If no plane is found within it, the nearest to it wins."""
    space, caps = Space.of(problem), Caps(problem.y > 0, np.array(most, float))
    context, work = Context(space, (seed,), deadline.share(0.8)), budget(effort, *space.rows.shape)
    witness, _ = best_plane(context.part(0), work)
    prover = Prover(replace(context.part(1), deadline=deadline.share(0.3)), None, work.shared)
    outcome = prover.prove(relevant_rows(context, None, witness), witness)

    def cost(plane: np.ndarray) -> float:
        return caps.cost(_wrong(problem, plane))

    planes = _candidates(context, work, caps, outcome.witness, outcome.bound)
    if damping and space.peeling is None and WIDEST_RANK < space.rank < outcome.witness.errors / NOISY:
        damped = replace(context.part(4), space=space.damped())
        others = _candidates(damped, work, caps, best_plane(damped, work)[0], outcome.bound)
        planes = others if min(map(cost, others)) < min(map(cost, planes)) + CHANCE * space.rank else planes

    least, ruler = min(map(cost, planes)), Ruler.of(problem.X, problem.y)
    ties = {_wrong(problem, plane).tobytes(): plane for plane in planes if cost(plane) == least}

    def right(plane: np.ndarray) -> np.ndarray:
        return np.flatnonzero(_wrong(problem, plane) == 0)

    def worse_class(plane: np.ndarray) -> float:
        return float((caps.errors(_wrong(problem, plane)) / np.bincount(caps.later)).max())

    with np.errstate(all="ignore"):
        wide = [ruler.widest(plane, right(plane), deadline) for plane in ties.values()]
        # A wider plane may pass through a row that was given up anyway; the checker takes none with a row on it.
        wide += [np.append(plane[:-1], plane[-1] + np.pi / 1e4) for plane in wide]
        checked = [*(found.plane for found in context.witnesses(wide)), *ties.values()]
        best = min(checked, key=lambda plane: (cost(plane), worse_class(plane), -ruler.margin(plane, right(plane))))
    negative, positive = caps.errors(_wrong(problem, best))
    return Fitted(best, (int(negative), int(positive)), outcome.bound)


def _wrong(problem: Problem, plane: np.ndarray) -> np.ndarray:
    return np.bincount(wrong_rows(problem, plane), minlength=len(problem.y))


def _candidates(context: Context, work: Effort, caps: Caps, witness: Witness, floor: int) -> list[np.ndarray]:
    """Checked planes: the witness, others within the caps if it is not, and on a small table some rivals."""
    space, planes = context.space, [witness.plane]
    local = replace(caps, later=caps.later[space.positions])

    def cost(plane: np.ndarray) -> float:
        return caps.cost(_wrong(context.problem, plane))

    if cost(witness.plane) > witness.errors:
        capped = search_capped(context.part(2), work, local, witness.plane, witness.errors)
        planes += [found.plane for found in context.witnesses(capped)]
    if space.rows.size <= TIE_CELLS and witness.errors:
        rng = context.part(3).rng()
        starts = space.direction(min(planes, key=cost)) + rng.normal(0, 0.3 / space.rank**0.5, (TIES, space.rank))
        walks = (
            polish(space, start, None, floor, work.walk_cells / 2, rng, context.deadline, local) for start in starts
        )
        planes += [found.plane for found in context.witnesses(space.plane(direction, None) for direction in walks)]
    return planes
