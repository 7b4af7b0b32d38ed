"""Models that are easy to read wrongly. Each claim is compared with a refit of the object that was passed."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula
import statsmodels.formula.api as smf
from sklearn import config_context
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.compose import make_column_transformer
from sklearn.decomposition import PCA
from sklearn.ensemble import RandomForestClassifier
from sklearn.frozen import FrozenEstimator
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LinearRegression, LogisticRegression, RidgeClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, KBinsDiscretizer, OneHotEncoder, StandardScaler
from sklearn.svm import LinearSVC

import flipbound
from flipbound import InputError
from flipbound.evidence.audit.families import AuditProblem

rng = np.random.default_rng(0)
FRAME = pd.DataFrame({"dose": rng.normal(size=120), "age": rng.gamma(9, size=120), "city": list("abc") * 40})
Y = (FRAME.dose + rng.logistic(size=120) / 1.5 > 0).to_numpy(int)
X, FAR = FRAME[["dose", "age"]].to_numpy(), np.array([[2.0, 9]])


def under_removal(*steps, rows=X, target=FAR, **options):
    model = make_pipeline(*steps, RidgeClassifier())
    return flipbound.audit(model, rows, Y, target, threat="remove", effort="quick", **options)[0]


def winsorised(rows):
    return np.minimum(rows, np.quantile(rows, 1.0, axis=0))


@pytest.mark.parametrize(
    ("step", "proved"),
    [
        (FunctionTransformer(np.arcsinh), True),
        (FunctionTransformer(np.clip, kw_args={"a_min": -9, "a_max": 12}), True),
        (FunctionTransformer(np.cumsum, kw_args={"axis": 1}), False),
        (FunctionTransformer(winsorised), False),
        (FrozenEstimator(make_pipeline(PCA(), FunctionTransformer(np.arcsinh)).fit(X)), True),
        (FrozenEstimator(make_pipeline(PCA(), FunctionTransformer(winsorised)).fit(X)), False),
    ],
)
def test_under_removal_a_function_must_be_on_the_list(step, proved):
    item = under_removal(step)
    assert (item.lower_converged > 1) == proved
    assert proved or "freeze=True" in item.reason


def test_a_step_that_gives_no_columns_yet_counts():
    encoder = OneHotEncoder(min_frequency=0.5, drop="first", handle_unknown="infrequent_if_exist")
    columns = make_column_transformer((encoder, ["city"]), remainder="passthrough")
    assert under_removal(columns, rows=FRAME, target=FRAME[:1].assign(dose=2)).lower_converged == 1


def test_an_imputer_may_find_its_number_among_rescaled_features():
    assert under_removal(StandardScaler(), SimpleImputer()).lower > 1
    assert under_removal(StandardScaler(), SimpleImputer(missing_values=0)).lower_converged == 1


@pytest.mark.parametrize("routing", [False, True])
def test_a_scaler_that_is_given_weights_has_no_proof(routing):
    ones = np.ones(120)  # even these would be other weights than a proof assumes, for all that it can see
    with config_context(enable_metadata_routing=routing):
        scaler, head = StandardScaler(), RidgeClassifier()
        params = {"standardscaler__sample_weight": ones}
        if routing:
            scaler, head = (step.set_fit_request(sample_weight=True) for step in (scaler, head))
            params = {"sample_weight": ones}
        (item,) = flipbound.audit(make_pipeline(scaler, head), X, Y, FAR, threat="remove", fit_params=params)
    assert (item.lower_converged, "with weights" in item.reason) == (1, True)
    assert under_removal(StandardScaler(), sample_weight=ones).lower > 1


def test_a_single_precision_scaler_is_allowed_for():
    rows = FRAME.assign(dose=np.resize(np.float32([-1, 1]), 120))
    columns = make_column_transformer((StandardScaler(), ["dose"]), (OneHotEncoder(), ["city"]))
    results = flipbound.audit(make_pipeline(columns, LogisticRegression()), rows, Y, rows[:1], threat="remove")
    assert results.dataset.record.rule.roundoff == np.finfo(np.float32).eps / 2


def test_no_bound_passes_a_vanishing_dense_column_that_turns_the_output_sparse():
    rows = pd.DataFrame({"rare": [1] + [0] * 119, "many": np.arange(120) % 7})
    columns = make_column_transformer((OneHotEncoder(sparse_output=False), ["rare"]), (OneHotEncoder(), ["many"]))
    assert isinstance(clone(columns).fit_transform(rows), np.ndarray)
    assert not isinstance(clone(columns).fit_transform(rows[1:]), np.ndarray)
    (item,) = flipbound.audit(
        make_pipeline(columns, RidgeClassifier(99)), rows, rows.many > 0, rows[1:2], threat="remove"
    )
    assert (item.lower, "sparse" in item.reason) == (1, True)


def test_a_step_that_subsamples_needs_its_seed():
    rows = np.sign(X - [0, 9])  # on which two seeds may well give the same bins

    def lower(**settings):
        model = make_pipeline(KBinsDiscretizer(2, encode="ordinal", strategy="uniform", **settings), RidgeClassifier())
        return flipbound.audit(model, rows, Y, [[1, 1]], effort="quick")[0].lower

    assert lower(subsample=10) == 1 < min(lower(), lower(subsample=10, random_state=0))


@pytest.mark.parametrize("engine", ["patsy", "formulaic"])
@pytest.mark.parametrize(
    ("terms", "proved"),
    [
        ("dose + np.log(age) + I(dose * age / 9) + C(city)", True),
        ("dose + city + I(age > 9)", True),
        ("I(dose - dose.mean())", False),
        ("dose + I(age > np.median(age))", False),
        ("center(dose)", False),
    ],
)
def test_a_formula_under_removal(engine, terms, proved, monkeypatch):
    monkeypatch.setattr(statsmodels.formula.options, "formula_engine", engine)
    table, target = FRAME.assign(y=Y), FRAME[:1].assign(dose=0.6)
    fit = smf.logit(f"y ~ {terms}", table).fit(disp=0)
    (item,) = flipbound.audit(fit, FRAME, Y, target, threat="remove", effort="quick")
    assert (item.lower_converged > 1) == proved
    assert proved or item.exact or "term" in item.reason
    again = smf.logit(f"y ~ {terms}", table.drop(item.flips)).fit(disp=0)
    assert item.probability_after == pytest.approx(again.predict(target).item())


def test_the_reason_names_a_rare_level_but_the_report_does_not(tmp_path):
    table = FRAME.assign(y=Y, city=["Aachen"] * 8 + ["Bonn"] * 112)
    results = flipbound.audit_coefficients(
        smf.logit("y ~ dose + city", table).fit(disp=0), table, Y, "dose", threat="remove"
    )
    assert "the level 'Aachen' of column 'city'" in results[0].reason
    assert "Aachen" not in results.report(tmp_path).read_text()


@pytest.mark.parametrize("by_formula", [False, True])
def test_rows_that_statsmodels_dropped_are_left_out(by_formula, tmp_path):
    table = FRAME.assign(y=Y.astype(float)).set_axis(np.arange(120) + 500)
    table.iloc[[1, 4], 1], table.iloc[7, -1] = np.nan, np.nan
    rows = table if by_formula else sm.add_constant(table[["dose", "age"]].to_numpy())

    def fitted(y):
        model = smf.logit("y ~ dose + age", table.assign(y=y)) if by_formula else sm.Logit(y, rows, missing="drop")
        return model.fit(disp=0)

    labels = table.y.to_numpy().copy()
    flipbound.audit(fitted(labels), rows, labels, rows[:1], effort="quick", out=tmp_path)
    (item,) = flipbound.load(tmp_path)
    assert item.flip_ids == (item.flips + 500 * by_formula).tolist()
    labels[item.flips] = item.new_labels
    assert item.probability_after == pytest.approx(np.asarray(fitted(labels).predict(rows[:1]))[0])


@pytest.mark.parametrize("threat", ["flip", "remove"])
@pytest.mark.parametrize(
    "model",
    [LinearSVC(C=0.01), RidgeClassifier(50, fit_intercept=False), LogisticRegression(C=0.01, fit_intercept=False)],
    ids=repr,
)
def test_a_class_of_three_may_be_emptied(model, threat):
    rows = np.r_[np.tile([[1, 2], [-1, 2]], (15, 1)), [[0, -1], [0.1, -1], [0, -1.1]]]
    y = np.r_[np.tile([0, 1], 15), 2, 2, 2]
    (item,) = flipbound.audit(model, rows, y, [[0.2, -3]], threat=threat, flippable=y == 2, effort="quick")
    assert item.prediction == 2
    assert item.lower_converged <= item.upper <= 3


def test_the_checker_refuses_a_bound_past_the_emptying_of_its_keeper(monkeypatch, tmp_path):
    rows, y = np.array([[1.0], [1], [-1], [-1], [-1], [-1]]), np.array([1, 1, 0, 0, 0, 0])
    asked = RidgeClassifier(fit_intercept=False), rows, y, [[1.0]]
    assert flipbound.audit(*asked, flippable=y == 1)[0].lower == 2
    with monkeypatch.context() as patch:
        patch.setattr(AuditProblem, "emptying", lambda *_: None)
        assert flipbound.audit(*asked, flippable=y == 1, out=tmp_path)[0].status == "impossible"
    with pytest.raises(flipbound.VerificationError, match="no row in a class"):
        flipbound.verify(tmp_path)


class Lottery(ClassifierMixin, BaseEstimator):
    def fit(self, X, y):
        self.model_, self.classes_, self.rng_ = LogisticRegression().fit(X, y), np.unique(y), np.random.default_rng(0)
        return self

    def predict_proba(self, X):
        return self.model_.predict_proba(X)

    def predict(self, X):
        return self.rng_.binomial(1, self.predict_proba(X)[:, 1])


def test_a_model_that_draws_its_decisions_is_audited_by_its_probability():
    with pytest.raises(InputError, match=r"at random.*threshold"):
        flipbound.audit(Lottery(), X, Y, FAR)
    assert flipbound.audit(Lottery(), X, Y, FAR, threshold=0.5, effort="quick")[0].upper > 5


def test_a_random_models_sets_work_on_other_seeds():
    forest = RandomForestClassifier(5, max_depth=3)
    results = flipbound.audit(forest, X, Y, X[:2], effort="quick")
    for i, item in enumerate(results):
        labels = Y ^ np.isin(np.arange(120), item.flips)
        fits = (clone(forest).set_params(random_state=seed).fit(X, labels) for seed in range(100, 120))
        assert sum(fit.predict(X[[i]])[0] == item.desired for fit in fits) >= 13
        assert f"worked on {item.fresh_seeds_worked} of 10 fresh seeds" in results.explain(i)
    assert flipbound.audit(forest.set_params(random_state=0), X, Y, X[:1], effort="quick")[0].fresh_seeds == 0


def test_every_output_says_how_many_subjects_a_set_stands_for(tmp_path):
    table = pd.DataFrame({"dose": [0, 1, 2] * 2, "y": [1, 1, 1, 0, 0, 0], "n": [3, 8, 14, 15, 9, 4]})
    fit = smf.glm("y ~ dose", table, family=sm.families.Binomial(), freq_weights=table.n).fit()
    results = flipbound.audit_coefficients(fit, table, table.y, "dose")
    subjects = table.n[results[0].flips].sum()
    assert results.to_frame().weight[0] == subjects
    outputs = repr(results), results.explain("dose"), results.report(tmp_path).read_text()
    assert all("counts rows" in text and f"{subjects} subjects" in text for text in outputs)
    assert "counts rows" in str(results.requirement(2))


@pytest.mark.parametrize(
    ("model", "y", "cure"),
    [
        (LinearRegression(), X[:, 0], "Give a classifier"),
        (make_pipeline(StandardScaler(), LinearRegression()), Y, "RidgeClassifier"),
        (sm.OLS(Y, X).fit(), Y, "RidgeClassifier"),
        (sm.Poisson(Y + 1, X), Y, "Give a Logit"),
        (sm.GLM(np.c_[Y + 1, 2 - Y], X, sm.families.Binomial()), np.c_[Y + 1, 2 - Y], "one row for each outcome"),
    ],
)
def test_regression_is_named(model, y, cure):
    with pytest.raises(InputError, match=f"flipbound audits classifiers, not regression.*{cure}"):
        flipbound.audit_coefficients(model, X, y)


def test_negative_weights_among_the_fit_params():
    with pytest.raises(InputError, match=r"fit_params\['sample_weight'\], row 3: -1"):
        flipbound.audit(RidgeClassifier(), X, Y, FAR, fit_params={"sample_weight": [1, 1, 1, -1] * 30})
