"""The units of work that a run is made of. Each gives a bundle of checked evidence.

One proof without a target serves all targets, so it comes first. A target then gets a proof of its own only where
that promises to do better. See docs/reference/methods.md, "`bounds`: lower bounds".
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from flipbound._bounds.context import Context
from flipbound._bounds.effort import EFFORTS, NARROW_GAP, BoundsEffort
from flipbound._bounds.lower.partition import WHOLE_ROWS
from flipbound._bounds.lower.prover import CheckedProof, ConflictProver, relevant_rows, width
from flipbound._bounds.lower.shares.prover import prove_shares
from flipbound._bounds.lower.tree import TREE_COLUMNS
from flipbound._bounds.upper.search import search_targets
from flipbound.evidence.bounds.bundle import Bundle, LowerBound, Witness
from flipbound.evidence.bounds.pooling import best_witnesses
from flipbound.evidence.bounds.problem import Target, Targets

OWN_ROWS = 8 * WHOLE_ROWS  # the most that one target's proof draws on
WORTHWHILE = 0.05  # of the gap: a costly proof that promises to close less is not tried
FAIR_RISE = 0.1  # of the shared bound
BLOCKS_YIELD = 0.9  # of what the shared proof recovers: the blocks are new, and each gets less work
MOST_SEEDS = 2000  # conflicts of the shared proof that a target's proof starts from


def prove_shared(context: Context, effort: BoundsEffort, base: Bundle) -> Bundle:
    """The lower bound that holds for every target, and any better hyperplane that it turns up."""
    witness = base.witnesses[0]
    proved = ConflictProver(context, None, effort.shared).prove(relevant_rows(context, None, witness), witness)
    shares = prove_shares(context, effort.share_cells, proved.witness, proved.bound)
    return Bundle(
        (proved.witness,),
        (LowerBound(None, proved.bound, proved.proof), *shares),
        complete=base.complete and not context.deadline.passed,
    )


def tilt_batch(context: Context, targets: Targets, batch: range, base: Bundle) -> Bundle:
    """The base hyperplane, turned just far enough to pass each target: where a search would start.

    It costs about one pass over the rows for each. The bundle names no targets, since none has had a search.
    """
    no_search = replace(EFFORTS["quick"], target_steps=0, anneal_cells=0, walk_cells=0)
    found = search_targets(context, no_search, targets.part(batch), base.witnesses, base.hints, 0)
    return Bundle(_new(found, base.witnesses))


def sketch_batch(context: Context, targets: Targets, batch: range, base: Bundle) -> Bundle:
    """Quick upper bounds alone, so that under a time limit no target goes without a search."""
    chosen = targets.part(batch)
    found = search_targets(context, EFFORTS["quick"], chosen, base.witnesses, base.hints, 0)
    return Bundle(_new(found, base.witnesses), targets=tuple(batch))


def solve_batch(
    context: Context, effort: BoundsEffort, targets: Targets, batch: range, base: Bundle, shared: Bundle
) -> Bundle:
    """Witnesses for a batch of targets, and a proof for each target that can do better than the shared one."""
    chosen, known = targets.part(batch), (*shared.witnesses, *base.witnesses)
    shared_bound, shared_conflicts = shared.proofs[0].bound, shared.proofs[0].conflicts
    found = search_targets(context, effort, chosen, known, base.hints, shared_bound)
    seeds = [members for members in shared_conflicts[:MOST_SEEDS] if members.min() > 0]  # with no flipped row
    proofs = []
    for i, position in enumerate(batch):
        if found[i].errors <= shared_bound or context.deadline.passed:
            continue
        proved = _prove_own(context.part(i, 0), effort, chosen[i], found[i], known[0], shared_bound, seeds)
        if proved.witness is not found[i]:
            found = best_witnesses(context.problem, chosen, [*found, proved.witness])
        if proved.bound > shared_bound:
            proofs.append(LowerBound(position, proved.bound, proved.proof))
    complete = shared.complete and not context.deadline.passed
    return Bundle(_new(found, known), tuple(proofs), tuple(batch), complete)


def _prove_own(
    context: Context,
    effort: BoundsEffort,
    target: Target,
    witness: Witness,
    base: Witness,
    shared_bound: int,
    seeds: Sequence[np.ndarray],
) -> CheckedProof:
    """A proof that uses the target, where that has a prospect of passing ``shared_bound`` at a fair price."""
    rows = relevant_rows(context, target, witness)
    gap = witness.errors - shared_bound
    # A proof recovers about the share of a witness's errors that the shared one did.
    prospect = witness.errors * (shared_bound / base.errors if shared_bound else 1.0)
    if len(rows) > WHOLE_ROWS:
        promising = prospect * BLOCKS_YIELD * min(1.0, OWN_ROWS / len(rows)) >= shared_bound + WORTHWHILE * gap
    else:  # far cheaper, so a narrow gap or a fair rise in a low bound is reason enough
        promising = gap <= NARROW_GAP or prospect >= shared_bound + min(WORTHWHILE * gap, FAIR_RISE * shared_bound)
    if not promising:
        return CheckedProof(witness)
    if shared_bound >= effort.own.conflicts and width(context, rows) > TREE_COLUMNS:
        return CheckedProof(witness)
    return ConflictProver(context, target, effort.own, seeds).prove(rows[:: len(rows) // OWN_ROWS + 1], witness)


def _new(found: Sequence[Witness], known: Sequence[Witness]) -> tuple[Witness, ...]:
    """Each witness once, without those stored elsewhere or constant."""
    return tuple(w for w in dict.fromkeys(found) if w not in known and w.hyperplane[:-1].any())
