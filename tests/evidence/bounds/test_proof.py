"""The example in docs/reference/evidence.md, and every way that we know to corrupt it."""

import json
import re
from pathlib import Path

import numpy as np
import pytest
from oracle import robustness, tiny_problem

from flipbound import VerificationError
from flipbound.evidence.bounds.conflict import are_conflicts
from flipbound.evidence.bounds.problem import Problem, Target, Targets
from flipbound.evidence.bounds.proof import Blocks, Branch, ConflictProof, Packing, check_proof, check_steps, salvage
from flipbound.evidence.bounds.stored import plain_bundle, read_bundle

PAGE = (Path(__file__).parents[3] / "docs/reference/evidence.md").read_text(encoding="utf-8")
PROBLEM = Problem(np.arange(6.0)[:, None], np.array([1, 1, 1, -1, -1, -1], np.int8))
TARGETS = Targets(np.array([[0.5], [4.5]]), np.array([-1, -1], np.int8))


def example():
    return json.loads(re.search(r"```json(.*?)```", PAGE, re.S)[1])


def packing(conflicts, weights, scale=1):
    return Packing(np.array(conflicts, int), np.array(weights, int), scale)


def test_the_documented_example_proves_two():
    bundle = read_bundle(example())
    bundle.check(PROBLEM, TARGETS)
    assert check_proof(PROBLEM, TARGETS[0], bundle.proofs[0].proof) == bundle.witnesses[0].errors == 2
    assert json.loads(json.dumps(plain_bundle(bundle))) == example() | {"hints": [], "own": []}


STEP = ("proofs", 0, "step")
CORRUPTIONS = [
    (("witnesses", 0, "errors"), 1, "witness 0: it gets 2 rows wrong, not 1"),
    (("witnesses", 0, "plane"), [-1, 0], "row lies on it"),
    (("witnesses", 0, "plane"), [0, 0], "row lies on it"),
    (("witnesses", 0, "plane"), [float("nan"), 1], "not finite"),
    (("witnesses", 0, "plane"), [-1, float("inf")], "not finite"),
    (("witnesses", 0, "plane"), [-1], "one number a column"),
    (("witnesses", 0, "plane"), ["-1", 0.25], r"not in the evidence format.*witnesses\[0\].plane"),
    (("proofs", 0, "bound"), 3, "proof 0: its steps give 2, not 3"),
    (("proofs", 0, "target"), None, "conflict 0"),
    (("proofs", 0, "target"), 1, "conflict 0"),
    (("proofs", 0, "target"), -2, "no target -2"),
    (("proofs", 0, "conflicts", 1), [0, 2, 3], "proof 0, conflict 1"),
    (("proofs", 0, "conflicts", 1), [0, 1], "conflict 1"),
    (("proofs", 0, "conflicts", 1), [], "conflict 1"),
    (("proofs", 0, "conflicts", 1), [0, 1, 1], "conflict 1"),
    (("proofs", 0, "conflicts", 1), [0, 1, 7], "conflict 1"),
    (("proofs", 0, "conflicts", 1), [-7, 1, 3], "conflict 1"),
    (("proofs", 0, "conflicts", 1), [0, 1, 2.5], "not in the evidence format"),
    (("proofs", 0, "conflicts", 1), [3, -3], "row 3 is used flipped"),
    (("proofs", 0, "conflicts", 2), [1, -1], "row 1 was already counted"),
    ((*STEP, "right", "weights"), [2, 1], r"step.right \(packing\): the weights on row 2"),
    ((*STEP, "right", "weights"), [1, -1], "negative"),
    ((*STEP, "right", "weights"), [2**62, 2**62], "out of range"),
    ((*STEP, "right", "weights"), [2**70, 1], "not in the evidence format"),
    ((*STEP, "right", "weights"), [1.0000001, 1], "not in the evidence format"),
    ((*STEP, "right", "weights"), [1], "one weight for each"),
    ((*STEP, "right", "scale"), 0, "out of range"),
    ((*STEP, "right", "scale"), -1, "out of range"),
    ((*STEP, "right", "packing"), [0, 0], "weights on row 2"),
    ((*STEP, "right", "packing"), [0, 4], "does not list"),
    ((*STEP, "right", "packing"), [0, -3], "does not list"),
    ((*STEP, "right", "packing"), [0, 3], "row 1 is used flipped"),
    ((*STEP, "branch"), 6, "weights on row 1"),
    ((*STEP, "branch"), 0, "does not exist"),
    ((*STEP, "branch"), 7, "does not exist"),
    ((*STEP, "wrong"), {"blocks": []}, "its steps give 1, not 2"),
    ((*STEP, "wrong"), None, "not in the evidence format"),
    ((*STEP, "wrong"), {"branch": 1, "right": {"blocks": []}, "wrong": {"blocks": []}}, "decided above"),
    ((*STEP, "wrong", "blocks", 1, "packing"), [2], r"step.wrong \(blocks\): row 2 is counted in two"),
    (
        (*STEP, "wrong", "blocks", 1),
        {"branch": 4, "right": {"blocks": []}, "wrong": {"blocks": []}},
        "row 4 is counted in two blocks",
    ),
]


@pytest.mark.parametrize(("path", "value", "message"), CORRUPTIONS)
def test_corrupted_evidence_is_rejected_at_its_step(path, value, message):
    data = place = example()
    for key in path[:-1]:
        place = place[key]
    place[path[-1]] = value
    with pytest.raises(VerificationError, match=message):
        read_bundle(data).check(PROBLEM, TARGETS)


def test_a_total_of_exactly_three_is_not_four():
    """In floating point, thirty tenths come to 3.0000000000000013."""
    problem = Problem(np.repeat(np.arange(3.0), 2)[:, None], np.tile([1, -1], 3))
    proof = ConflictProof(tuple(np.arange(1, 7).reshape(3, 2)), packing([0, 1, 2] * 10, [1] * 30, 10))
    assert check_proof(problem, None, proof) == 3


def test_identical_rows_are_counted_once_each():
    problem = Problem(np.zeros((5, 1)), np.array([1, 1, -1, -1, -1]))
    conflicts = np.array([1, 3]), np.array([2, 4])
    assert check_proof(problem, None, ConflictProof(conflicts, packing([0], [2]))) == 2
    for step in (packing([0], [3]), packing([0, 1], [2, 1])):
        with pytest.raises(VerificationError, match="more than it can bear"):
            check_proof(problem, None, ConflictProof(conflicts, step))


def test_a_conflict_of_free_members_closes_its_leaf():
    proof = ConflictProof((np.array([0, 1]),), Branch(1, packing([0], [99]), Blocks(())))
    assert check_proof(PROBLEM, Target(np.zeros(1), -1), proof) == 1


def test_salvage_drops_what_fails_and_keeps_the_rest():
    proof = ConflictProof((np.array([3, 4, 5]), np.array([0, 1, 2])), packing([0, 1], [1, 1]))
    kept, bound = salvage(PROBLEM, TARGETS[0], proof)
    assert bound == check_proof(PROBLEM, TARGETS[0], kept) == 1


def test_no_random_proof_that_passes_exceeds_brute_force():
    positive = 0
    for seed in range(60):
        X, y, targets, desired = tiny_problem(seed)
        problem, target, rng = Problem(X, y), Target(targets[1], desired[1]), np.random.default_rng(seed)
        drawn = [rng.choice(len(y) + 1, min(len(y), rng.integers(2, X.shape[1] + 3)), False) for _ in range(150)]
        drawn = [members * np.where(rng.random(len(members)) < 0.1, -1, 1) for members in drawn]
        conflicts = tuple(c for c, ok in zip(drawn, are_conflicts(problem, target, drawn), strict=True) if ok)

        def step(depth, rng=rng, y=y, conflicts=conflicts):
            kind = rng.integers(3) if depth else 0
            if kind == 0:
                n = rng.integers(3) if conflicts else 0
                return packing(rng.integers(max(len(conflicts), 1), size=n), rng.integers(1, 4, n), 2)
            parts = step(depth - 1), step(depth - 1)
            return Blocks(parts) if kind == 1 else Branch(int(rng.integers(1, len(y) + 1)), *parts)

        truth = robustness(X, y, target.x, target.sign)
        for _ in range(100):
            try:
                bound = check_steps(problem, ConflictProof(conflicts, step(2)))
            except VerificationError:
                continue
            assert bound <= truth
            positive += bound > 0
    assert positive > 200
