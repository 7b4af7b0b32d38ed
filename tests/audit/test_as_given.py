"""Whatever clones, fits and predicts can be audited, on rows just as it takes them."""

from typing import ClassVar

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.base import BaseEstimator, TransformerMixin, clone
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier, VotingClassifier
from sklearn.feature_extraction import DictVectorizer
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LogisticRegression, RidgeClassifier
from sklearn.model_selection import GridSearchCV, GroupKFold
from sklearn.naive_bayes import MultinomialNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler

import flipbound

pytestmark = pytest.mark.filterwarnings("ignore")

rng = np.random.default_rng(0)
TABLE = pd.DataFrame({"a": rng.normal(size=42), "b": rng.integers(0, 9, 42), "c": rng.choice(list("uvw"), 42)})
Y = np.where(TABLE.a + 0.5 * rng.normal(size=42) > 0, "yes", "no")[:40]
CATEGORIES, NUMBERS = TABLE.astype({"c": "category"}), TABLE[["a", "b"]]
RAGGED = [a + rng.normal(size=4 + i % 3) / 9 for i, a in enumerate(TABLE.a)]


def by_dtype(head):
    steps = (StandardScaler(), "number"), (OneHotEncoder(), "category")
    columns = ((step, make_column_selector(dtype_include=kind)) for step, kind in steps)
    return make_pipeline(make_column_transformer(*columns), head)


def mapped(function, head):
    return make_pipeline(FunctionTransformer(lambda rows: np.array([function(row) for row in rows])), head)


class NearestMean:
    """Outside scikit-learn's class tree: it has no parameters, classes or scores, and its fit returns nothing."""

    def fit(self, X, y):
        self.means = pd.Series(X["a"].to_numpy()).groupby(np.asarray(y)).mean()

    def predict(self, X):
        return [(self.means - a).abs().idxmin() for a in X["a"]]


class Scorecard(BaseEstimator):
    """Like optbinning's: no classifier by its tags, with attributes that look fitted before it is."""

    def __init__(self):
        self.inner_ = None

    def fit(self, X, y):
        self.inner_ = by_dtype(LogisticRegression()).fit(X, y)
        return self

    def predict(self, X):
        return self.inner_.predict(X)

    def predict_proba(self, X):
        return self.inner_.predict_proba(X)


CASES = {
    "categories": (HistGradientBoostingClassifier(max_iter=5, min_samples_leaf=3, random_state=0), CATEGORIES),
    "vote": (
        VotingClassifier([(str(C), by_dtype(LogisticRegression(C=C))) for C in (1, 9)], voting="soft"),
        CATEGORIES,
    ),
    "gaps": (RandomForestClassifier(5, random_state=0), NUMBERS.mask(NUMBERS == 3)),
    "3-D": (mapped(lambda row: row.mean(axis=0), LogisticRegression()), np.stack([NUMBERS, NUMBERS + 1], axis=1)),
    "ragged": (mapped(lambda row: [row.mean()], LogisticRegression()), RAGGED),
    "ragged into a vote": (VotingClassifier([("p", mapped(lambda row: [row.mean()], RidgeClassifier()))]), RAGGED),
    "records": (make_pipeline(DictVectorizer(), RidgeClassifier()), TABLE.to_dict("records")),
    "tokens": (
        make_pipeline(CountVectorizer(analyzer=list.copy), MultinomialNB()),
        [[c, "high" if a > 0 else "low"] for a, c in zip(TABLE.a, TABLE.c, strict=True)],
    ),
    "no base class": (NearestMean(), TABLE),
    "no tags": (Scorecard(), CATEGORIES),
}


@pytest.mark.parametrize("fitted", [False, True])
@pytest.mark.parametrize(("model", "rows"), CASES.values(), ids=CASES)
def test_its_sets_work_on_the_users_own_refit(model, rows, fitted, tmp_path):
    model = clone(model, safe=False)
    if fitted:
        model.fit(rows[:40], Y)
    results = flipbound.audit(model, rows[:40], Y, rows[40:], effort="quick", out=tmp_path)
    for i, item in enumerate(flipbound.load(tmp_path)):
        labels, refit = Y.copy(), clone(model, safe=False)
        labels[item.flips] = item.new_labels
        refit.fit(rows[:40], labels)
        assert refit.predict(rows[40:])[i] == item.desired != item.prediction
    assert "Label-flip audit" in results.report(tmp_path, values=True).read_text("utf-8")


@pytest.mark.parametrize("name", ["3-D", "ragged", "records", "tokens"])
def test_one_target_may_stand_alone(name):
    model, rows = CASES[name]
    alone, listed = (flipbound.audit(model, rows[:40], Y, t, effort="quick").rows() for t in (rows[41], rows[41:]))
    assert alone == listed


@pytest.mark.parametrize("shape", [dict, pd.Series, lambda row: [row], lambda row: {k: [v] for k, v in row.items()}])
def test_a_target_gets_the_types_of_the_training_columns(shape):
    model = make_pipeline(FunctionTransformer(lambda rows: rows.assign(c=rows.c.cat.codes)), RidgeClassifier())
    expected = flipbound.audit(model, CATEGORIES[:40], Y, CATEGORIES[41:])[0]
    item = flipbound.audit(model, CATEGORIES[:40], Y, shape(CATEGORIES.iloc[41].to_dict()))[0]
    assert (item.score, item.lower, item.upper) == (expected.score, expected.lower, expected.upper)


class Spy(TransformerMixin, BaseEstimator):
    seen: ClassVar[list] = []

    def fit(self, X, y):
        self.seen.append((X, y))
        return self

    def transform(self, X):
        return X


@pytest.mark.parametrize(
    "X", [NUMBERS[:40].astype("float32"), sparse.csc_array(NUMBERS[:40]), NUMBERS.values[:40].tolist()]
)
def test_the_model_gets_the_containers_that_it_was_given(X):
    Spy.seen.clear()
    y = pd.Series(Y, name="risk", dtype="category")
    flipbound.audit(make_pipeline(Spy(), RidgeClassifier()), X, y, [0.5, 3], effort="quick")
    assert len(Spy.seen) > 1
    for rows, labels in Spy.seen:
        assert (type(rows), str(getattr(rows, "dtypes", ""))) == (type(X), str(getattr(X, "dtypes", "")))
        assert (labels.name, labels.dtype) == ("risk", y.dtype)


def test_a_searchs_groups(tmp_path):
    search = GridSearchCV(RidgeClassifier(), {"alpha": [1, 30]}, cv=GroupKFold(2))
    groups = {"groups": np.arange(40) % 4}
    item = flipbound.audit(search, NUMBERS[:40], Y, NUMBERS[41:], fit_params=groups, effort="quick", out=tmp_path)[0]
    labels = Y.copy()
    labels[item.flips] = item.new_labels
    assert search.fit(NUMBERS[:40], labels, **groups).predict(NUMBERS[41:])[0] == item.desired
    assert flipbound.audit(search.fit(NUMBERS[:40], Y, **groups), NUMBERS[:40], Y, NUMBERS[41:], fit_params=groups)[
        0
    ].exact
    with pytest.raises(flipbound.InputError, match="model"):
        flipbound.audit(
            clone(search),
            NUMBERS[:40],
            Y,
            NUMBERS[41:],
            fit_params={"groups": np.arange(40) % 2},
            effort="quick",
            out=tmp_path,
        )


def test_weights_among_the_fit_parameters_are_in_the_objective():
    model, weights = make_pipeline(StandardScaler(), RidgeClassifier()), np.linspace(0.1, 3, 40)
    named = flipbound.audit(
        model, NUMBERS[:40], Y, NUMBERS[40:], fit_params={"ridgeclassifier__sample_weight": weights}
    )
    assert named.rows() == flipbound.audit(model, NUMBERS[:40], Y, NUMBERS[40:], sample_weight=weights).rows()


class NeedsRows(TransformerMixin, BaseEstimator):
    """Like an encoder whose rare level must keep a row of each class."""

    def __init__(self, rows=()):
        self.rows = rows

    def fit(self, X, y):
        if (y != Y)[self.rows].any():
            raise ZeroDivisionError("level 'private' has no rows of one class")
        return self

    def transform(self, X):
        return X


def test_the_search_goes_round_refits_that_raise(tmp_path):
    question = NUMBERS[:40], Y, [2.0, 4]
    needed = flipbound.audit(LogisticRegression(), *question)[0].flips[:2]
    without = flipbound.audit(LogisticRegression(), *question, flippable=~np.isin(np.arange(40), needed))[0]
    flipbound.audit(make_pipeline(NeedsRows(needed), LogisticRegression()), *question, out=tmp_path)
    results = flipbound.load(tmp_path)
    assert results[0].upper <= without.upper + 1
    assert not set(needed) & set(results[0].flips)
    for words in (str(results), results.explain(0)):
        assert f"{results[0].failed_refits} refits failed, raising ZeroDivisionError" in words
        assert "private" not in words


def test_a_model_that_raises_on_every_flip():
    model = make_pipeline(NeedsRows(np.arange(40)), LogisticRegression())
    item = flipbound.audit(model, NUMBERS[:40], Y, NUMBERS[41:], effort="quick")[0]
    assert (item.status, item.lower) == ("not found", 1)
    assert 0 < item.failed_refits < 200
