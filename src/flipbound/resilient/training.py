"""Search, prove, and widen the margin."""

from dataclasses import dataclass, replace

import numpy as np

from flipbound._bounds.context import Context
from flipbound._bounds.effort import BoundsEffort, ProofBudget
from flipbound._bounds.lower.prover import ConflictProver, relevant_rows
from flipbound._bounds.space import Space
from flipbound._bounds.upper.polish import WIDEST_RANK, polish
from flipbound._bounds.upper.search import best_hyperplane
from flipbound._bounds.upper.walk import ErrorCaps
from flipbound.evidence.bounds.bundle import Witness
from flipbound.evidence.bounds.problem import Problem
from flipbound.evidence.bounds.witness import wrong_rows
from flipbound.resilient.capped import search_capped
from flipbound.resilient.margin import MarginGauge
from flipbound.utils.deadline import Deadline

TIE_CELLS, TIES = 20_000, 4  # a table up to this size has its optimum looked for this many more times
# In errors for each dimension. A hyperplane fits about one row for each by chance, so over NOISY it is fitting noise,
# and a damped hyperplane that makes under CHANCE more is as good.
NOISY, CHANCE = 0.25, 0.75


@dataclass(frozen=True, eq=False)
class FittedHyperplane:
    """All three are checked. ``errors`` are by class; ``lower`` bounds the fewest errors of any hyperplane."""

    hyperplane: np.ndarray
    errors: tuple[int, int]
    lower: int


def budget(effort: str, rows: int, rank: int) -> BoundsEffort:
    """A classifier is fitted many times over, so a small table gets work in proportion to its cells."""
    cells = rows * rank
    scale = {"quick": 0.25, "default": 1, "thorough": 30}[effort]
    most, reheats = {"quick": (200, 1), "default": (600, 2), "thorough": (2000, 6)}[effort]
    steps = int(np.clip(scale * cells / 30, 60, most))  # on a small table the walks do the work
    walk = scale * float(np.clip(min(300 * rank, 3000) * cells, 8e5, 1.5e8))
    proof = ProofBudget(
        scale * float(np.clip(2e3 * cells, 2e6, 1e8)), int(40 * scale), int(2 * scale**0.5), 1, scale > 1
    )
    return BoundsEffort(steps, reheats, steps // 3, 0, walk, proof, proof)


def fit_hyperplane(
    problem: Problem, most: tuple[int, int], effort: str, damping: bool, seed: int, deadline: Deadline
) -> FittedHyperplane:
    """``most`` caps the errors of the classes -1 and +1. If no hyperplane is found within it, the nearest to it wins."""
    space, caps = Space.of(problem), ErrorCaps(problem.y > 0, np.array(most, float))
    context, work = Context(space, (seed,), deadline.share(0.8)), budget(effort, *space.rows.shape)
    witness, _ = best_hyperplane(context.part(0), work)
    prover = ConflictProver(replace(context.part(1), deadline=deadline.share(0.3)), None, work.shared)
    proved = prover.prove(relevant_rows(context, None, witness), witness)

    def cost(hyperplane: np.ndarray) -> float:
        return caps.cost(_wrong(problem, hyperplane))

    hyperplanes = _candidates(context, work, caps, proved.witness, proved.bound)
    if damping and space.peeling is None and WIDEST_RANK < space.rank < proved.witness.errors / NOISY:
        damped = replace(context.part(4), space=space.damped())
        others = _candidates(damped, work, caps, best_hyperplane(damped, work)[0], proved.bound)
        hyperplanes = (
            others if min(map(cost, others)) < min(map(cost, hyperplanes)) + CHANCE * space.rank else hyperplanes
        )

    least, gauge = min(map(cost, hyperplanes)), MarginGauge.of(problem.X, problem.y)
    ties = {
        _wrong(problem, hyperplane).tobytes(): hyperplane for hyperplane in hyperplanes if cost(hyperplane) == least
    }

    def right(hyperplane: np.ndarray) -> np.ndarray:
        return np.flatnonzero(_wrong(problem, hyperplane) == 0)

    def worse_class(hyperplane: np.ndarray) -> float:
        return float((caps.errors(_wrong(problem, hyperplane)) / np.bincount(caps.is_positive)).max())

    with np.errstate(all="ignore"):
        wide = [gauge.widest(hyperplane, right(hyperplane), deadline) for hyperplane in ties.values()]
        # A wider hyperplane may pass through a row that was given up anyway; the checker takes none with a row on it.
        wide += [np.append(hyperplane[:-1], hyperplane[-1] + np.pi / 1e4) for hyperplane in wide]
        checked = [*(found.hyperplane for found in context.witnesses(wide)), *ties.values()]
        best = min(
            checked,
            key=lambda hyperplane: (
                cost(hyperplane),
                worse_class(hyperplane),
                -gauge.margin(hyperplane, right(hyperplane)),
            ),
        )
    negative, positive = caps.errors(_wrong(problem, best))
    return FittedHyperplane(best, (int(negative), int(positive)), proved.bound)


def _wrong(problem: Problem, hyperplane: np.ndarray) -> np.ndarray:
    return np.bincount(wrong_rows(problem, hyperplane), minlength=len(problem.y))


def _candidates(
    context: Context, work: BoundsEffort, caps: ErrorCaps, witness: Witness, lower_bound: int
) -> list[np.ndarray]:
    """Checked hyperplanes: the witness, others within the caps if it is not, and on a small table some rivals."""
    space, hyperplanes = context.space, [witness.hyperplane]
    local = replace(caps, is_positive=caps.is_positive[space.positions])

    def cost(hyperplane: np.ndarray) -> float:
        return caps.cost(_wrong(context.problem, hyperplane))

    if cost(witness.hyperplane) > witness.errors:
        capped = search_capped(context.part(2), work, local, witness.hyperplane, witness.errors)
        hyperplanes += [found.hyperplane for found in context.witnesses(capped)]
    if space.rows.size <= TIE_CELLS and witness.errors:
        rng = context.part(3).rng()
        starts = space.direction(min(hyperplanes, key=cost)) + rng.normal(0, 0.3 / space.rank**0.5, (TIES, space.rank))
        walks = (
            polish(space, start, None, lower_bound, work.walk_cells / 2, rng, context.deadline, local)
            for start in starts
        )
        hyperplanes += [
            found.hyperplane for found in context.witnesses(space.hyperplane(direction, None) for direction in walks)
        ]
    return hyperplanes
