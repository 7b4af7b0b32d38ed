"""Fit a 0-1 classifier: search for few errors, prove how few there can be, and widen the margin.

The search and the proof are those of `bounds` without a target. See docs/reference/methods.md, "Resilient classifiers".
"""

from dataclasses import dataclass, replace
from functools import partial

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

# For each effort: a factor on all work, the most steps of annealing, and the reheats.
WORK = {"quick": (0.25, 200, 1), "default": (1.0, 600, 2), "thorough": (30.0, 2000, 6)}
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
    cells, (scale, most_steps, reheats) = rows * rank, WORK[effort]
    steps = int(np.clip(scale * cells / 30, 60, most_steps))  # on a small table the walks do the work
    proof = ProofBudget(
        cells=scale * float(np.clip(2e3 * cells, 2e6, 1e8)),
        nodes=int(40 * scale),
        conflicts=int(2 * scale**0.5),
        hard_blocks=scale > 1,
    )
    return BoundsEffort(
        base_steps=steps,
        reheats=reheats,
        target_steps=steps // 3,
        anneal_cells=0,
        walk_cells=scale * float(np.clip(min(300 * rank, 3000) * cells, 8e5, 1.5e8)),
        shared=proof,
        own=proof,
    )


def fit_hyperplane(
    problem: Problem, most: tuple[int, int], effort: str, damping: bool, seed: int, deadline: Deadline
) -> FittedHyperplane:
    """``most`` caps the errors of the classes -1 and +1. If nothing is found within it, what comes nearest wins."""
    space, caps = Space.of(problem), ErrorCaps(problem.y > 0, np.array(most, float))
    context, work = Context(space, (seed,), deadline.share(0.8)), budget(effort, *space.rows.shape)
    witness, _ = best_hyperplane(context.part(0), work)
    prover = ConflictProver(replace(context.part(1), deadline=deadline.share(0.3)), None, work.shared)
    proved = prover.prove(relevant_rows(context, None, witness), witness)

    cost = partial(_cost, problem, caps)
    candidates = _candidates(context, work, caps, proved.witness, proved.bound)
    if damping and space.peeling is None and WIDEST_RANK < space.rank < proved.witness.errors / NOISY:
        damped = replace(context.part(4), space=space.damped())
        others = _candidates(damped, work, caps, best_hyperplane(damped, work)[0], proved.bound)
        if min(map(cost, others)) < min(map(cost, candidates)) + CHANCE * space.rank:
            candidates = others

    least = min(map(cost, candidates))
    ties = {_wrong(problem, candidate).tobytes(): candidate for candidate in candidates if cost(candidate) == least}
    best = _best_widened(context, caps, list(ties.values()), deadline)
    negative, positive = caps.errors(_wrong(problem, best))
    return FittedHyperplane(best, (int(negative), int(positive)), proved.bound)


def _best_widened(context: Context, caps: ErrorCaps, ties: list[np.ndarray], deadline: Deadline) -> np.ndarray:
    """Widen each one's margin. Then choose by cost, by the worse class's error rate, and by margin, in that order."""
    problem = context.problem
    gauge = MarginGauge.of(problem.X, problem.y)

    def right_rows(hyperplane: np.ndarray) -> np.ndarray:
        return np.flatnonzero(_wrong(problem, hyperplane) == 0)

    def rank(hyperplane: np.ndarray) -> tuple[float, float, float]:
        wrong = _wrong(problem, hyperplane)
        worse_rate = float((caps.errors(wrong) / np.bincount(caps.is_positive)).max())
        return caps.cost(wrong), worse_rate, -gauge.margin(hyperplane, right_rows(hyperplane))

    with np.errstate(all="ignore"):
        wide = [gauge.widest(hyperplane, right_rows(hyperplane), deadline) for hyperplane in ties]
        # A wider one may pass through a row that was given up anyway; the checker takes none with a row on it.
        wide += [np.append(hyperplane[:-1], hyperplane[-1] + np.pi / 1e4) for hyperplane in wide]
        return min([*(found.hyperplane for found in context.witnesses(wide)), *ties], key=rank)


def _cost(problem: Problem, caps: ErrorCaps, hyperplane: np.ndarray) -> float:
    return caps.cost(_wrong(problem, hyperplane))


def _wrong(problem: Problem, hyperplane: np.ndarray) -> np.ndarray:
    return np.bincount(wrong_rows(problem, hyperplane), minlength=len(problem.y))


def _candidates(
    context: Context, work: BoundsEffort, caps: ErrorCaps, witness: Witness, lower_bound: int
) -> list[np.ndarray]:
    """Checked hyperplanes: the witness, others within the caps if it is not, and on a small table some rivals."""
    space, hyperplanes = context.space, [witness.hyperplane]
    local = replace(caps, is_positive=caps.is_positive[space.positions])
    cost = partial(_cost, context.problem, caps)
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
