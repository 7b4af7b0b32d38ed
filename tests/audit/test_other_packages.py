"""Models from statsmodels and imbalanced-learn are audited as their users have them."""

import numpy as np
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from imblearn import pipeline as imblearn
from imblearn.under_sampling import RandomUnderSampler
from sklearn.compose import make_column_transformer
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import FixedThresholdClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler, TargetEncoder

import flipbound

pytestmark = pytest.mark.filterwarnings("ignore", "error:The fitted model")

NUMBERS, BINOMIAL = ["income", "debt"], sm.families.Binomial()
COUNTS = 1 + np.arange(240) % 3


def design(X):
    return sm.add_constant(X[NUMBERS])


FITS = {
    "Logit": lambda X, y: sm.Logit(y == "good", design(X)).fit(disp=0),
    "the earlier class as 1": lambda X, y: sm.Logit(y == "bad", design(X)).fit(disp=0),
    "weights": lambda X, y: sm.GLM(y == "good", design(X), BINOMIAL, freq_weights=COUNTS).fit(method="newton"),
    "counts": lambda X, y: sm.GLM(np.c_[COUNTS * (y == "good"), COUNTS * (y == "bad")], design(X), BINOMIAL).fit(),
    "formula": lambda X, y: smf.glm("y ~ center(income) + debt + region", X.assign(y=y), family=BINOMIAL).fit(),
}


@pytest.mark.parametrize("name", FITS)
def test_statsmodels_gets_proofs_and_sets_that_work(loans, name, tmp_path):
    X, y, targets = loans[0], loans[1], loans[2][:2]
    classes = np.array(["good", "bad"] if name in ("the earlier class as 1", "formula") else ["bad", "good"])

    def decisions(labels):
        rows = targets if name == "formula" else design(targets)
        return classes[(np.asarray(FITS[name](X, labels).predict(rows)) > 0.5).astype(int)]

    results = flipbound.audit(FITS[name](X, y), X, y, targets, effort="quick", out=tmp_path)
    assert [item.prediction for item in results] == list(decisions(y))
    assert flipbound.verify(tmp_path).targets == 2
    assert results.dataset.record.rule.solver == ("IRLS" if name in ("counts", "formula") else "newton")
    for i, item in enumerate(results):
        labels = y.copy()
        labels.iloc[item.flips] = item.new_labels
        assert decisions(labels)[i] == item.desired
        assert 1 < item.lower <= item.lower_converged <= item.upper


def test_statsmodels_without_a_proof(loans):
    X, y, targets = loans
    lbfgs = sm.Logit(y == "good", design(X)).fit(method="lbfgs", disp=0)
    item = flipbound.audit(lbfgs, X, y, targets[:1], effort="quick")[0]
    assert item.lower == 1 < item.lower_converged
    assert "method='newton'" in item.reason
    assert "not the logit" in flipbound.audit(sm.Probit(y == "good", design(X)), X, y, targets[:1])[0].reason


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (lambda ones, rows: sm.MNLogit(ones, rows), "Give a Logit"),
        (lambda ones, rows: sm.Logit(ones, rows, offset=COUNTS), "an offset"),
        (lambda ones, rows: sm.Logit(ones, rows).fit_regularized(alpha=1, disp=0), "a penalty"),
        (lambda ones, rows: sm.GLM(ones, rows, BINOMIAL).fit_constrained("debt = 0"), "a constraint"),
    ],
)
def test_statsmodels_fits_that_cannot_be_repeated(loans, model, message):
    with pytest.raises(flipbound.InputError, match=message):
        flipbound.audit(model((loans[1] == "good").astype(int), design(loans[0])), *loans)


def test_imbalanced_learns_pipeline_is_scikit_learns_until_it_samples(loans):
    data = loans[0][NUMBERS], loans[1], loans[2][NUMBERS][:2]
    steps = StandardScaler(), FixedThresholdClassifier(LogisticRegression(), threshold=0.7)
    ours, theirs = (
        flipbound.audit(make(*steps), *data, effort="quick") for make in (make_pipeline, imblearn.make_pipeline)
    )
    assert ours.rows() == theirs.rows()
    assert max(item.lower for item in theirs) > 1
    sampling = imblearn.make_pipeline(RandomUnderSampler(), LogisticRegression())
    assert "(RandomUnderSampler) picks rows" in flipbound.audit(sampling, *data, time_limit=0)[0].reason


def test_freezing_an_encoder_that_reads_the_labels_gets_a_proof(loans):
    X, y, targets = loans
    encoder = make_column_transformer((TargetEncoder(), ["region"]), remainder=StandardScaler())
    live = flipbound.audit(make_pipeline(encoder, LogisticRegression()), X, y, targets[:1], time_limit=0)
    assert "'targetencoder' (TargetEncoder)" in live[0].reason
    assert "freeze=True" in live[0].reason
    frozen = make_pipeline(FrozenEstimator(encoder.fit(X, y)), LogisticRegression())
    assert flipbound.audit(frozen, X, y, targets[:1], effort="quick")[0].lower > 1


def test_removal_takes_a_glms_weights_with_the_rows(loans):
    X, y, target = loans[0], loans[1], design(loans[2])[:1]
    (item,) = flipbound.audit(FITS["weights"](X, y), design(X), y, target, threat="remove", effort="quick")
    kept = np.delete(np.arange(len(y)), item.flips)
    refitted = sm.GLM(
        (y == "good").iloc[kept], design(X).iloc[kept], sm.families.Binomial(), freq_weights=COUNTS[kept]
    ).fit()
    assert item.lower > 1
    assert (refitted.predict(target).item() > 0.5) == (item.desired == "good")
