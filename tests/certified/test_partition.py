"""`PartitionClassifier`: whatever happens to a row changes one part, or two, and the certificate counts those."""

from itertools import combinations, combinations_with_replacement

import joblib
import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.datasets import make_blobs
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.exceptions import FitFailedWarning
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LinearRegression, LogisticRegression, SGDClassifier
from sklearn.naive_bayes import MultinomialNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.tree import DecisionTreeClassifier
from sklearn.utils.estimator_checks import parametrize_with_checks

from flipbound import InputError, PartitionClassifier
from flipbound.certified.hashing import digests

X, Y = make_blobs(60, centers=3, cluster_std=2, random_state=0)
ORDER_MATTERS = PartitionClassifier(make_pipeline(StandardScaler(), SGDClassifier(max_iter=3, tol=None)), 5)


@parametrize_with_checks([PartitionClassifier(LogisticRegression(), 3)])
def test_scikit_learn_checks(estimator, check):
    check(estimator)


def changed_parts(first, second):
    pairs = zip(first.estimators_, second.estimators_, strict=True)
    return sum(not np.array_equal(a.decision_function(X), b.decision_function(X)) for a, b in pairs)


def test_one_change_touches_one_part_and_a_replacement_two():
    clean, far, order = clone(ORDER_MATTERS).fit(X, Y), [[1e6, 2]], np.random.default_rng(0).permutation(60)
    tampered = {
        "shuffle": (X[order], Y[order], 0),
        "flip": (X, np.append((Y[0] + 1) % 3, Y[1:]), 1),
        "insert": (np.vstack([far, X]), np.append(0, Y), 1),
        "remove": (X[1:], Y[1:], 1),
        "replace": (np.vstack([far, X[1:]]), Y, 2),
    }
    for name, (rows, labels, expected) in tampered.items():
        assert changed_parts(clean, clone(ORDER_MATTERS).fit(rows, labels)) == expected, name
    assert np.array_equal(clean.certify(X, "replace"), clean.certify(X, "insert") // 2)


@pytest.mark.filterwarnings("ignore:The parts that have only one class")
@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("seed", range(4))
def test_certify_agrees_with_brute_force_where_each_row_is_a_part(seed, n_classes):
    """A flip then turns a vote, so the bound is exact. The other parts are empty."""
    rows, y = np.arange(6.0)[:, None], np.append(range(n_classes), [seed % n_classes] * (6 - n_classes))
    y[-1] = seed // 2
    model = PartitionClassifier(DecisionTreeClassifier(), 29)
    clean = clone(model).fit(rows, y)
    assert len(set(clean.partitions_)) == 6

    def breaks(count):
        for chosen in combinations(range(6), count):
            for label in range(n_classes):
                labels = y.copy()
                labels[list(chosen)] = label
                if clone(model).fit(rows, labels).predict([[0]]) != clean.predict([[0]]):
                    return True
        return False

    (count,) = clean.certify([[0]])
    assert not breaks(count) and breaks(count + 1)


@pytest.mark.filterwarnings("ignore:The parts that have only one class")
@pytest.mark.parametrize("label", [0, 1])
def test_no_insertions_within_the_certificate_change_a_vote_of_empty_and_one_class_parts(label):
    rows, y, model = (
        np.arange(6.0)[:, None],
        [label] * 5 + [1 - label],
        PartitionClassifier(DecisionTreeClassifier(), 9),
    )
    clean, near = clone(model).fit(rows, y), np.linspace(-2, -1, 200)[:, None]
    one_for_each_part = [near[digests(near) % 9 == part][0] for part in range(9)]
    (count,) = clean.certify([[-1.5]], "insert")
    assert count >= 1 and None in clean.estimators_

    def breaks(k):
        return any(
            clone(model).fit(np.vstack([rows, *added]), y + [1 - label] * k).predict([[-1.5]])[0] != label
            for added in combinations_with_replacement(one_for_each_part, k)
        )

    assert not breaks(count) and breaks(count + 1)


def test_a_few_repeated_rows_are_refused_and_a_column_of_ids_cures_it():
    rows = np.random.default_rng(0).integers(0, 2, (400, 2))
    with pytest.raises(InputError, match="only 4 different rows among 400, and equal rows share a part"):
        PartitionClassifier(LogisticRegression(), 20).fit(rows, rows[:, 0])
    named = np.column_stack([rows, np.arange(400)])
    without_ids = make_pipeline(make_column_transformer(("passthrough", [0, 1])), LogisticRegression())
    assert PartitionClassifier(without_ids, 20).fit(named, rows[:, 0]).score(named, rows[:, 0]) == 1


def test_a_vote_that_parts_of_one_class_decide_is_not_silent():
    with pytest.warns(UserWarning, match="every row gets the same prediction"):
        model = PartitionClassifier(LogisticRegression(), 10).fit(X, np.arange(60) < 2)
    assert not model.predict(X).any()


def test_inserting_one_row_more_than_the_certificate_changes_the_prediction():
    """A tree believes a row that lies next to the target, so each inserted row turns its part."""
    model, target = PartitionClassifier(DecisionTreeClassifier(), 6), X[Y == 0].mean(axis=0, keepdims=True)
    clean = clone(model).fit(X, Y)
    (count,), (label,) = clean.certify(target, "insert"), clean.predict(target)
    votes, near = clean._votes(target)[0], target + np.linspace(1e-4, 1e-3, 200)[:, None]
    rival = max({0, 1, 2} - {label}, key=lambda c: ((votes == c).sum(), -c))
    inserted = [near[digests(near) % 6 == part][0] for part in np.flatnonzero(votes == label)]
    assert count >= 1
    for k, expected in ((count, label), (count + 1, rival)):
        assert clone(model).fit(np.vstack([X, *inserted[:k]]), [*Y, *[rival] * k]).predict(target) == expected


def test_a_rows_part_depends_on_its_values_alone():
    rows = np.array([[1, 0], [0, 2], [0, 0]])
    stored = [
        rows.astype(np.float32),
        -0.0 + rows,
        rows.tolist(),
        sparse.csr_array(rows),
        pd.DataFrame(rows, dtype=object),
    ]
    assert all(digests(each).tolist() == digests(rows).tolist() for each in stored)
    frame = pd.DataFrame({"age": [30, 41], "town": ["a", "b"]})
    longer = pd.concat([frame, pd.DataFrame({"age": [np.nan], "town": ["c"]})])
    assert digests(longer)[:2].tolist() == digests(frame).tolist()
    assert digests(["ab"])[0] == digests(np.array(["ab", "longer"]))[0]
    # It is the same in every process and version, so that a refit has the same parts.
    assert digests([[1, 0]])[0] == 51015460820669404727354868336425184564


def test_frames_and_texts_reach_the_parts_as_they_are():
    frame = pd.DataFrame({"size": X[:, 0], "kind": [f"k{y}{i % 9}" for i, y in enumerate(Y)]})
    strict = make_pipeline(make_column_transformer((OneHotEncoder(), ["kind"])), LogisticRegression())
    with pytest.raises(ValueError, match="handle_unknown='ignore'"):
        PartitionClassifier(strict, 3).fit(frame, Y).predict(frame)
    texts, labels = [f"{['good', 'bad'][i % 2]} w{i}" for i in range(40)], 20 * ["yes", "no"]
    model = PartitionClassifier(make_pipeline(CountVectorizer(), MultinomialNB(alpha=0.01)), 5).fit(texts, labels)
    assert (model.predict(["good"])[0], model.certify(["good"])[0]) == ("yes", 2)


def test_parts_that_are_empty_or_fail_abstain_and_those_of_one_class_vote():
    with pytest.warns(FitFailedWarning, match="abstain"):
        model = PartitionClassifier(LinearDiscriminantAnalysis(), 30).fit(X, Y)
    kinds = {type(part).__name__ for part in model.estimators_}
    assert kinds == {"NoneType", "DummyClassifier", "LinearDiscriminantAnalysis"}
    assert model.decision_function(X).sum(axis=1) == pytest.approx(1)
    with pytest.raises(ValueError, match="No part could be fitted"):
        PartitionClassifier(LogisticRegression(C=-1), 3).fit(X, Y)


def test_a_dask_cluster_fits_the_same_parts():
    distributed = pytest.importorskip("distributed")
    cluster = distributed.Client(processes=False, n_workers=1, threads_per_worker=2, dashboard_address=None)
    with cluster, joblib.parallel_config("dask"):
        parallel = clone(ORDER_MATTERS).set_params(n_jobs=2).fit(X, Y)
    assert changed_parts(parallel, clone(ORDER_MATTERS).fit(X, Y)) == 0


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"estimator": LogisticRegression}, "Give one such as"),
        ({"estimator": LinearRegression()}, "is no classifier"),
        ({"n_partitions": 0}, "1 or more"),
        ({"random_state": None}, "so that refits repeat"),
    ],
)
def test_bad_settings_are_named(settings, message):
    with pytest.raises(InputError, match=message):
        PartitionClassifier(**{"estimator": LogisticRegression()} | settings).fit(X, Y)
