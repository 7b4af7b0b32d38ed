"""Share certificates against brute force and linear programs, and every way that we know to corrupt one."""

import base64
import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from oracle import robustness, tiny_problem
from scipy import sparse
from scipy.optimize import linprog

import flipbound
from flipbound import VerificationError
from flipbound._bounds.context import Context
from flipbound._bounds.lower.shares.prover import prove_shares
from flipbound._bounds.space import Space
from flipbound.evidence.bounds.pooling import constant_witnesses
from flipbound.evidence.bounds.problem import Problem, Targets
from flipbound.evidence.bounds.shares import ShareBlock, forced_errors, shares
from flipbound.evidence.bounds.stored import plain_bundle, read_bundle
from flipbound.runs.archive import unpacked
from flipbound.utils.deadline import Deadline

FIXTURE = Path(__file__).parents[2] / "fixtures/format-2/bounds"
NO_RELATIONS = np.zeros((0, 0))


def blocks_of(X, y):
    """The prover's blocks, whether or not they beat conflicts."""
    problem = Problem(X, y)
    witness = max(constant_witnesses(problem), key=lambda witness: witness.errors)
    claims = prove_shares(Context(Space.of(problem), (0,), Deadline()), 1e9, witness, known=0)
    return problem, [block for claim in claims for block in claim.proof.blocks]


def noise(m, d, seed):
    rng = np.random.default_rng(seed)
    return rng.standard_normal((m, d)), rng.choice([-1, 1], m)


def true_share(problem, block, i):
    """The most of a deficit of 1 that row i can carry, by a linear program over a hyperplane and each row's part."""
    positions = block.rows - 1
    rows = np.column_stack([problem.X[positions], np.ones(len(positions))])
    rows *= (problem.y[positions] * block.weights / block.weights.mean())[:, None]
    n, k = rows.shape
    limits = np.block([[-rows, -np.eye(n)], [np.zeros(k), np.ones(n)]])
    ranges = [(None, None)] * k + [(0, None)] * n
    return -linprog(np.append(rows[i], np.zeros(n)), limits, np.eye(n + 1)[n], bounds=ranges).fun


def spoiled(block, rng):
    """With other directions and weights, of which the checker must make what it soundly can."""
    size = 10 ** rng.uniform(-3, 1)
    directions = (block.directions + size * rng.standard_normal(block.directions.shape)).astype(np.float16)
    return replace(block, directions=directions, weights=block.weights * rng.uniform(0.998, 1.002, len(block.rows)))


def test_no_bound_exceeds_brute_force():
    rng, telling = np.random.default_rng(0), 0
    problems = [tiny_problem(seed)[:2] for seed in range(140)]
    problems += [noise(30, 1 + seed % 2, seed) for seed in range(10)]
    problems += [(np.round(X), y) for X, y in problems[-10:]]  # with copies, and rows in line
    for X, y in problems:
        problem, blocks = blocks_of(X, y)
        for block in blocks:
            truth = robustness(X, y)
            assert block.bound <= truth
            assert all(forced_errors(problem, spoiled(block, rng)) <= truth for _ in range(5))
            telling += block.bound > 1
    assert telling > 30


def test_shares_are_just_above_those_of_a_linear_program_and_never_under():
    problem, (block,) = blocks_of(*noise(120, 8, 1))
    truth = np.array([true_share(problem, block, i) for i in range(0, len(block.rows), 4)])
    assert (truth <= shares(problem, block)[::4]).all()
    assert (shares(problem, block)[::4] < 1.1 * truth).all()
    rng = np.random.default_rng(0)
    for _ in range(30):
        assert (truth <= 1.005 * shares(problem, spoiled(block, rng))[::4]).all()  # the weights have moved


@pytest.mark.allowance("bounds/shares.py", " + charge", "")
def test_multipliers_that_miss_their_row_are_charged_for_it(monkeypatch):
    problem, (block,) = blocks_of(*noise(120, 8, 1))
    monkeypatch.setattr("flipbound.evidence.bounds.shares._multipliers", lambda rows, _, own, __: 0 * own @ rows.T)
    assert block.bound > 5
    assert shares(problem, block)[0] >= true_share(problem, block, 0)


@pytest.mark.parametrize("size", [1.0, 1e-6, 1e-13, 1e-17, 1e-200, 5e-324])
def test_a_column_that_separates_the_rows_is_noticed_however_small(size):
    """The rows' sum under the old balance is as small as the column, so only whitening shows it."""
    X, y = noise(120, 4, 2)
    _, (block,) = blocks_of(X, y)
    block = replace(block, directions=np.pad(block.directions, ((0, 0), (0, 1))))
    with pytest.raises(VerificationError, match=r"sum to zero|one hyperplane"):
        forced_errors(Problem(np.column_stack([X, size * y]), y), block)


def test_a_relation_must_hold_to_the_last_bit():
    X, y = noise(120, 4, 2)
    problem, (block,) = blocks_of(np.column_stack([X, X[:, 0]]), y)
    assert block.relations.tolist() == [[1, 0, 0, 0, -1, 0]]
    assert forced_errors(problem, block) == block.bound > 5
    separable = Problem(np.column_stack([X, np.nextafter(X[:, 0], y * np.inf)]), y)
    with pytest.raises(VerificationError, match="relation 0 does not hold"):
        forced_errors(separable, block)
    with pytest.raises(VerificationError, match="one hyperplane"):
        forced_errors(separable, replace(block, relations=NO_RELATIONS))


def test_copies_cost_an_error_each_but_are_not_listed():
    X, y = noise(120, 4, 2)
    _, (block,) = blocks_of(X, y)
    tripled = Problem(np.tile(X, (3, 1)), np.tile(y, 3))
    assert 3 * block.bound - 2 <= forced_errors(tripled, block) <= 3 * block.bound
    with pytest.raises(VerificationError, match="is a copy"):
        forced_errors(tripled, replace(block, rows=block.rows + 120))


def test_sparse_rows_give_the_same_bound():
    X, y = noise(120, 4, 2)
    _, (block,) = blocks_of(X, y)
    assert forced_errors(Problem(sparse.csr_array(X), y), block) == block.bound


def test_too_few_rows_to_span_their_columns_are_refused():
    X, y = noise(3, 4, 2)
    block = ShareBlock(np.arange(1, 4), np.ones(3), np.ones(3), NO_RELATIONS, np.zeros((3, 5)), 1)
    with pytest.raises(VerificationError, match="one hyperplane"):
        forced_errors(Problem(X, y), block)


@pytest.fixture(scope="module")
def stored():
    return flipbound.load(FIXTURE).run.problem


def filled(value):
    return lambda text: base64.b64encode(np.full(len(base64.b64decode(text)) // 2, value, "<f2").tobytes()).decode()


def first(value):
    return lambda values: [value, *values[1:]]


BLOCK = ("blocks", 0)
CORRUPTIONS = [
    (("kind",), lambda _: "rumours", r"proofs\[1\].kind"),
    (("kind",), lambda _: None, r"proofs\[1\].kind"),
    (("kind",), lambda _: "conflicts", "not in the evidence format"),
    (("bound",), lambda bound: bound + 1, "proof 1: its steps give"),
    (("blocks",), lambda blocks: 2 * blocks, "proof 1, block 1: row .* is counted in two blocks"),
    (("blocks",), lambda _: [], "its steps give 0"),
    ((*BLOCK, "bound"), lambda bound: bound + 1, "proof 1, block 0: its shares give"),
    ((*BLOCK, "bound"), lambda _: -1, "its shares give"),
    ((*BLOCK, "bound"), float, "not in the evidence format"),
    ((*BLOCK, "rows"), first(0), "does not exist"),
    ((*BLOCK, "rows"), first(-1), "does not exist"),
    ((*BLOCK, "rows"), first(10**6), "does not exist"),
    ((*BLOCK, "rows"), lambda rows: [rows[1], *rows[1:]], "listed twice"),
    ((*BLOCK, "rows"), sorted, "sum to zero"),
    ((*BLOCK, "rows"), lambda _: [], "not in the evidence format"),
    ((*BLOCK, "weights"), first(0), "weight above 0"),
    ((*BLOCK, "weights"), first(-1), "weight above 0"),
    ((*BLOCK, "weights"), first(float("nan")), "weight above 0"),
    ((*BLOCK, "weights"), first(float("inf")), "weight above 0"),
    ((*BLOCK, "weights"), first(1e308), "one hyperplane"),
    ((*BLOCK, "weights"), lambda weights: weights[:1], "weight above 0"),
    ((*BLOCK, "weights"), lambda weights: [5e-324] * len(weights), "one hyperplane"),
    ((*BLOCK, "balance"), first(-0.1), "balance from 0 to 1"),
    ((*BLOCK, "balance"), first(1.1), "balance from 0 to 1"),
    ((*BLOCK, "balance"), first(float("nan")), "balance from 0 to 1"),
    ((*BLOCK, "balance"), lambda balance: balance[:1], "balance from 0 to 1"),
    ((*BLOCK, "balance"), lambda balance: [0] * len(balance), "one hyperplane"),
    ((*BLOCK, "balance"), lambda balance: [1] * len(balance), "sum to zero"),
    ((*BLOCK, "relations"), lambda _: [], "one hyperplane"),
    ((*BLOCK, "relations"), lambda _: [[1, 1]], "relation 0 is not a hyperplane"),
    ((*BLOCK, "relations"), lambda _: [[1], [1, 1]], "not in the evidence format"),
    ((*BLOCK, "relations", 0), lambda relation: [0] * len(relation), "is not a hyperplane"),
    ((*BLOCK, "relations", 0), first(float("nan")), "is not a hyperplane"),
    ((*BLOCK, "relations", 0), first(1e-300), "does not hold"),
    ((*BLOCK, "directions"), filled(0), "its shares give"),
    ((*BLOCK, "directions"), filled(np.nan), "its shares give 1,"),
    ((*BLOCK, "directions"), filled(np.inf), "its shares give 1,"),
    ((*BLOCK, "directions"), lambda _: "", "it needs a direction"),
    ((*BLOCK, "directions"), lambda text: text[8:], "not in the evidence format"),
    ((*BLOCK, "directions"), lambda text: "?" + text, "not in the evidence format"),
    ((*BLOCK, "directions"), lambda _: [1.0], "not in the evidence format"),
]


@pytest.mark.parametrize(("path", "change", "message"), CORRUPTIONS)
def test_a_corrupted_certificate_is_rejected(stored, path, change, message):
    data = unpacked((FIXTURE / "evidence/shared.json.gz").read_bytes())
    data["proofs"][0] = {"target": None, "bound": 0, "conflicts": [], "step": {"blocks": []}}  # only for speed
    place = data["proofs"][1]
    for key in path[:-1]:
        place = place[key]
    place[path[-1]] = change(place[path[-1]])
    with pytest.raises(VerificationError, match=message):
        read_bundle(data).check(stored, Targets(stored.X[:0], stored.y[:0]))


def test_a_format_2_folder_with_shares_always_opens():
    results = flipbound.load(FIXTURE)
    data = unpacked((FIXTURE / "evidence/shared.json.gz").read_bytes())
    assert [(proof.get("kind"), proof["bound"]) for proof in data["proofs"]] == [(None, 10), ("shares", 11)]
    assert [(item.lower, item.upper) for item in (results.fewest_errors, *results)] == [(11, 29)] * 3
    assert flipbound.verify(FIXTURE).targets == 2
    assert json.loads(json.dumps(plain_bundle(read_bundle(data)))) == data
