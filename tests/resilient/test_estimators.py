import numpy as np
import pytest
from oracle import cells, signed, tiny_problem
from scipy import sparse
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.svm import SVC
from sklearn.utils.estimator_checks import parametrize_with_checks

import flipbound
from flipbound import FeatureClipper, MajorityClassifier, ZeroOneClassifier
from flipbound.compare.stress.attacks import ATTACKS, Attacker
from flipbound.published import resilient as paper
from flipbound.utils.scaling import centres_and_spreads

pytestmark = pytest.mark.filterwarnings("ignore:No plane was found")


@parametrize_with_checks([ZeroOneClassifier(), MajorityClassifier(), FeatureClipper()])
def test_scikit_learn_checks(estimator, check):
    check(estimator)


def optima(X, y):
    """The fewest errors, and the fewest with more than half of each class right."""
    found = [list(wrong) for wrong in cells([signed(x, sign) for x, sign in zip(X, y, strict=True)])]
    capped = [len(w) for w in found if all(2 * (y[w] == sign).sum() < (y == sign).sum() for sign in (-1, 1))]
    return min(map(len, found)), min(capped, default=None)


def unbalanced(seed):
    rng = np.random.default_rng(seed)
    return rng.integers(-6, 7, (18, 1 + seed % 2)).astype(float), np.where(np.arange(18) < 3 + seed % 4, 1, -1)


@pytest.mark.parametrize("seed", range(120))
def test_both_reach_the_brute_force_optimum(seed):
    X, y = unbalanced(seed // 2) if seed % 2 else tiny_problem(seed // 2)[:2]
    for model, truth in zip((ZeroOneClassifier(), MajorityClassifier()), optima(X, y), strict=True):
        wrong = model.fit(X, y).predict(X) != y
        assert model.errors_.tolist() == [wrong[y == sign].sum() for sign in (-1, 1)]
        assert model.optimum_[1] == truth
        assert truth is None or model.optimum_[0] <= truth == wrong.sum()


def separable(rng, n_pos=9, n_neg=16, d=2):
    y = np.repeat([1, -1], [n_pos, n_neg])
    X = rng.standard_normal((len(y), d))
    X[:, 0] = y * (0.2 + np.abs(X[:, 0]))
    return X, y


@pytest.mark.parametrize("attack", ATTACKS)
@pytest.mark.parametrize("seed", range(12))
def test_no_attack_exceeds_either_bound(attack, seed):
    rng = np.random.default_rng(seed)
    X, y = separable(rng, d=2 + seed % 3)
    attacker = Attacker(X, y, np.arange(X.shape[1]), rng)
    tampering = ATTACKS[attack](attacker, rng.integers(5), rng.integers(8))
    neg, pos = np.bincount(y[tampering.rows] > 0, minlength=2)
    for model in (ZeroOneClassifier(), MajorityClassifier()):
        wrong = model.fit(*attacker.applied(tampering)).predict(X) != y
        promised = model.guarantee(pos, neg, relabelled=attack == "flips")
        assert wrong[y > 0].mean() <= promised.error_pos
        assert wrong[y < 0].mean() <= promised.error_neg
    if attack != "flips":
        assert model.feasible_
        assert (
            flipbound.worst_class_error(y, model.predict(X))
            <= promised.V
            <= flipbound.resilience_bound(9, 16, pos, neg)
            < 1
        )


def test_the_bound_and_the_breaking_points():
    assert flipbound.resilience_bound(50, 50, 10, 10) == 0.6
    assert flipbound.resilience_bound(20, 80, 0, 24) == 0.6
    assert [flipbound.resilience_bound(20, 80, alpha, 0) for alpha in (0, 9, 10)] == [0, 0.9, 1]
    assert vars(flipbound.breaking_points(21, 80)) == {
        "convex": 1,
        "zero_one": 21,
        "any_linear_pos": 11,
        "any_linear_neg": 40,
    }
    for counts in ((0, 5, 0, 0), (5, 5, 6, 0), (5, 5, 0.2, 0), (5, 5, -1, 0)):
        with pytest.raises(flipbound.InputError):
            flipbound.resilience_bound(*counts)


def test_no_guarantee_is_claimed_where_the_constraint_cannot_be_met():
    with pytest.warns(UserWarning, match="does not apply"):
        model = MajorityClassifier().fit([[0], [3], [1], [2]], [1, 1, 0, 0])
    assert (model.feasible_, model.optimum_, model.guarantee(0, 0).V) == (False, (1, None), 0.5)


@pytest.mark.parametrize("make", [np.array, sparse.csr_array])
def test_the_margin_is_the_widest_and_a_far_row_does_not_move_it(make):
    X, y = separable(np.random.default_rng(0), 60, 60, 3)
    X *= [1, 1000, 0.01]
    spread, far = centres_and_spreads(X)[1], np.vstack([X, [-1e9, 0, 0]])
    widest = SVC(kernel="linear", C=1e6, tol=1e-6).fit(X / spread, y).decision_function(X / spread)
    assert ZeroOneClassifier().fit(make(X), y).decision_function(X) == pytest.approx(widest, abs=0.02)
    model = MajorityClassifier().fit(make(far), np.append(y, 1))
    assert model.errors_.tolist() == [0, 1]
    assert model.decision_function(X) == pytest.approx(widest, rel=0.05, abs=0.05)


def test_wide_sparse_rows():
    rng = np.random.default_rng(0)
    y = rng.random(600) < 0.5
    X = sparse.hstack(
        [sparse.random_array((600, 4000), density=0.004, rng=rng), sparse.csr_array(np.c_[y, ~y] * 1.0)], "csr"
    )
    assert MajorityClassifier().fit(X[:400], y[:400]).score(X[400:], y[400:]) > 0.97


def test_damping_trades_training_errors_for_accuracy():
    rng = np.random.default_rng(0)
    X = rng.standard_normal((6000, 140)) * np.geomspace(1, 0.001, 140)
    y = X[:, :5].sum(axis=1) + 1.2 * rng.standard_normal(6000) > 0
    X = X @ np.linalg.qr(rng.standard_normal((140, 140)))[0]
    damped, free = (ZeroOneClassifier("quick", damping).fit(X[:1200], y[:1200]) for damping in (True, False))
    assert damped.errors_.sum() > free.errors_.sum()
    assert damped.score(X[1200:], y[1200:]) > free.score(X[1200:], y[1200:])


def test_in_a_search():
    X, y = separable(np.random.default_rng(0), 30, 30)
    search = GridSearchCV(
        make_pipeline(FeatureClipper(), MajorityClassifier()), {"majorityclassifier__effort": ["quick"]}
    )
    assert search.fit(X, np.where(y > 0, "a", "b")).best_score_ > 0.9


def test_clipping_takes_a_far_row_in_and_keeps_a_rare_category():
    X = np.column_stack([np.r_[np.arange(99.0), 1e9], np.arange(100) == 0])
    assert FeatureClipper().fit_transform(X).max(axis=0).tolist() == [98, 1]
    assert FeatureClipper(0, [50, 1]).fit_transform(X).max(axis=0).tolist() == [50, 1]


@pytest.mark.parametrize("seed", range(4))
def test_the_papers_programs_agree_on_small_tables(seed):
    X, y = unbalanced(seed)
    for program, truth in zip((paper.zero_one, paper.majority), optima(X, y), strict=True):
        plane = program(X, y).plane
        assert (None if plane is None else (y * (X @ plane[:-1] + plane[-1]) <= 0).sum()) == truth


def test_one_row_breaks_the_papers_svm():
    X, y = separable(np.random.default_rng(0))
    attacker = Attacker(X, y, np.arange(2), np.random.default_rng(0))
    planes = [paper.svm(rows, y).plane for rows in (X, attacker.applied(attacker.mean(1, 0))[0])]
    assert [flipbound.worst_class_error(y, np.sign(X @ p[:-1] + p[-1])) for p in planes] == [0, 1]
