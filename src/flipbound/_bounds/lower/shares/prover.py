"""When a share certificate is worth its price, and how one is put together.

See docs/reference/methods.md, "`bounds`: shares", and docs/reference/evidence.md, "Lower bounds: shares".
"""

import math
from dataclasses import replace
from functools import partial

import numpy as np

from flipbound._bounds.context import Context
from flipbound._bounds.lower.shares.balance import WeightedRows, evened
from flipbound._bounds.lower.shares.equalise import carried_over, equalised
from flipbound._bounds.lower.shares.selection import commonplace, find_relations, prospect
from flipbound._bounds.solvers.precondition import Preconditioner
from flipbound.errors import VerificationError
from flipbound.evidence.bounds.bundle import LowerBound, Witness
from flipbound.evidence.bounds.pooling import constant_hyperplane
from flipbound.evidence.bounds.problem import Problem
from flipbound.evidence.bounds.shares import ShareBlock, ShareProof, forced_errors
from flipbound.evidence.bounds.stored import HALF
from flipbound.evidence.bounds.whitening import WhitenedRows
from flipbound.utils.matrices import dense

ROWS_PER_ERROR, ROWS_PER_DIMENSION = 6, 4  # together, the rows nearest to the witness that a certificate draws on
SMALL_BLOCK, LARGE_BLOCK = 10, 60  # rows a dimension. Each further block costs the bound about √rank
CHEAP_BLOCK = 2000  # rows that are never split
SPARE = 1e-3  # for another machine, whose rounding gives the checker slightly other multipliers


def prove_shares(context: Context, cells: float, witness: Witness, known: int) -> tuple[LowerBound, ...]:
    """Seek a checked bound for all targets that beats ``known``. ``cells`` limits Σ rows²·rank over the blocks."""
    space = context.space
    if not cells or not isinstance(space.preconditioner, Preconditioner):
        return ()
    if prospect(witness.errors, space.rank) < known + 1:
        return ()
    scores = space.rows @ space.direction(witness.hyperplane).astype(np.float32)
    wrong = scores <= 0
    wanted = ROWS_PER_ERROR * int(wrong.sum()) + ROWS_PER_DIMENSION * space.rank
    blocks = _blocks(np.argsort(scores, kind="stable")[:wanted], space.rank, cells)
    proved = context.gather([partial(_try_block, context, block, wrong, known / len(blocks)) for block in blocks])
    proof = ShareProof(tuple(block for block in proved if block is not None))
    return (LowerBound(None, proof.bound, proof),) if proof.bound > known else ()


def _blocks(chosen: np.ndarray, rank: int, cells: float) -> list[np.ndarray]:
    """Choose the largest blocks that the budget pays for or, if it cannot pay for all rows, as many small ones.

    The rows are in order of distance, so each block gets its share of the wrong and the near ones.
    """
    affordable = math.sqrt(cells / rank)
    if affordable < ROWS_PER_DIMENSION * rank:
        return []
    size = np.clip(cells / (len(chosen) * rank), SMALL_BLOCK * rank, max(LARGE_BLOCK * rank, CHEAP_BLOCK))
    count = math.ceil(len(chosen) / min(size, affordable))
    return [chosen[i::count] for i in range(min(count, int((affordable * count / len(chosen)) ** 2)))]


def _try_block(context: Context, chosen: np.ndarray, wrong: np.ndarray, needed: float) -> ShareBlock | None:
    """Make and check a certificate on these rows of the space, or give up once it cannot pass ``needed``."""
    positions, problem = context.space.positions[chosen], context.problem
    kept, hope = commonplace(dense(problem.X[positions]), problem.y[positions], wrong[chosen], context.space.rank)
    if hope <= max(needed, 1):
        return None
    try:
        with np.errstate(all="ignore"):  # whatever overflows is dropped on the way, or refused by the checker
            return _prove_block(context, chosen[kept], needed)
    except (VerificationError, np.linalg.LinAlgError):
        return None


def _prove_block(context: Context, chosen: np.ndarray, needed: float) -> ShareBlock | None:
    space, problem, deadline = context.space, context.problem, context.deadline
    rows = space.exact_rows(chosen)
    # Every z scores ±1 on a constant hyperplane, so these scores show how each row has been scaled.
    weights = np.abs(rows @ space.direction(constant_hyperplane(problem, 1)))
    fit = evened(WeightedRows(space.positions[chosen], weights, rows, np.zeros(len(rows))), deadline)
    if fit is None:
        return None
    _as_checked(problem, fit)  # what the checker would refuse in the end is not worth the descent
    if (found := equalised(fit, needed, deadline)) is None:
        return None
    fit, directions = found
    relations, whitened = _as_checked(problem, fit)
    directions = carried_over(directions, fit.rows, whitened.rows, fit.balance).astype(HALF)
    block = ShareBlock(fit.positions + 1, fit.weights, fit.balance, relations, directions, bound=0)
    return replace(block, bound=forced_errors(problem, block, SPARE))


def _as_checked(problem: Problem, fit: WeightedRows) -> tuple[np.ndarray, WhitenedRows]:
    """Return the relations among the columns, and the rows in the checker's coordinates."""
    relations = find_relations(dense(problem.X[fit.positions]))
    return relations, WhitenedRows.of(problem, fit.positions, fit.weights, fit.balance, relations)
