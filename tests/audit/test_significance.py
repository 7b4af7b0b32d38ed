"""The fragility index: its sets hold in the user's own fit, and its bounds against every set."""

import gzip
import json
from dataclasses import replace
from itertools import combinations, product

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from scipy.special import expit, ndtr
from sklearn.linear_model import LogisticRegression, RidgeClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from truth import clean_fit, problem_of

import flipbound
from flipbound.cli.app import run
from flipbound.evidence.audit.boxes.reference import ReferenceFit
from flipbound.evidence.audit.boxes.region import Region
from flipbound.evidence.audit.families import WaldTest
from flipbound.evidence.audit.questions import Significance
from flipbound.evidence.audit.wald import Kinds, error_in_boxes

pytestmark = pytest.mark.filterwarnings("ignore")
FREE = LogisticRegression(C=np.inf, solver="newton-cholesky", tol=1e-10)


def two_by_two(counts):
    return pd.DataFrame({"treated": np.repeat([1, 1, 0, 0], counts), "event": np.repeat([1, 0, 1, 0], counts)})


def trial(seed, m=120):
    rng = np.random.default_rng(seed)
    rows = pd.DataFrame({"dose": rng.normal(size=m), "age": rng.normal(size=m), "site": np.arange(m) % 12})
    return rows.assign(event=(rng.random(m) < expit(0.9 * rows.dose - 0.5 * rows.age)).astype(int))


def changed(rows, positions, threat):
    if threat == "remove":
        return rows.drop(rows.index[positions])
    return rows.assign(event=np.where(np.isin(np.arange(len(rows)), positions), 1 - rows.event, rows.event))


def audited(model, rows, features=None, **options):
    X = rows if hasattr(model, "params") else rows.drop(columns=["event", "site"], errors="ignore")
    return flipbound.audit_coefficients(model, X, rows.event, features, significance=0.05, **options)


def by_woolf(counts):
    """The Wald test of a 2 x 2 table in closed form. An empty cell leaves it no power."""
    a, b, c, d = counts = np.array(counts, float)
    return 2 * ndtr(-abs(np.log(a * d / (b * c))) / np.sqrt((1 / counts).sum())) if counts.all() else 1.0


@pytest.mark.parametrize("threat", ["flip", "remove"])
@pytest.mark.parametrize("counts", [(3, 47, 12, 38), (30, 70, 48, 52), (25, 5, 10, 20)])
def test_a_two_by_two_table_is_exact(counts, threat, tmp_path):
    rows = two_by_two(counts)
    moves = -np.eye(4) + (threat == "flip") * np.eye(4)[[1, 0, 3, 2]]
    sets = (np.array(own) for own in product(*(range(min(count, 9) + 1) for count in counts)) if sum(own) <= 9)
    truth = min(own.sum() for own in sets if by_woolf(counts + own @ moves) >= 0.05)
    for model in (smf.logit("event ~ treated", rows).fit(disp=0), FREE):
        (item,) = audited(model, rows, ["treated"], threat=threat, out=tmp_path / type(model).__name__)
        assert (item.lower, item.upper, item.status) == (truth, truth, "exact")
        assert item.probability == pytest.approx(by_woolf(counts))
    assert flipbound.verify(tmp_path / "LogisticRegression").proofs == 1


@pytest.mark.parametrize(("threat", "by_source"), list(product(["flip", "remove"], [False, True])))
@pytest.mark.parametrize("seed", range(2))
def test_no_set_under_the_bound_ends_the_significance(threat, by_source, seed):
    rows = trial(seed)
    fit = smf.logit("event ~ dose + age", rows).fit(disp=0)
    # The rows that bear on the weaker effect most, and a level that about three of them reach.
    support = (rows.event - fit.predict()) * rows.age * -1
    editable = np.argsort(-(support if threat == "remove" else (2 * rows.event - 1) * -rows.age))[:6].to_numpy()
    sources = np.zeros(len(rows), int)
    sources[editable] = [1, 1, 2, 3, 4, 4]
    outcomes = {
        chosen: smf.logit("event ~ dose + age", changed(rows, list(chosen), threat)).fit(disp=0).pvalues.age
        for size in range(1, 5)
        for chosen in combinations(editable, size)
    }
    level = outcomes[tuple(editable[:3])] * 0.999
    options = {"flippable": sources > 0, "sources": sources if by_source else None, "threat": threat}
    (item,) = flipbound.audit_coefficients(fit, rows, rows.event, ["age"], significance=level, **options)
    truth = min(
        len(set(sources[list(chosen)] if by_source else chosen)) for chosen, p in outcomes.items() if p >= level
    )
    assert item.lower == truth == item.upper


@pytest.mark.parametrize("threat", ["flip", "remove"])
@pytest.mark.parametrize("covariance", ["nonrobust", "HC1", "cluster"])
def test_a_set_holds_with_the_users_covariance_and_beats_the_first_order_ranking(threat, covariance):
    def fitted(rows):
        keywords = {"groups": rows.site} if covariance == "cluster" else None
        return smf.glm("event ~ dose + age", rows, family=sm.families.Binomial()).fit(
            cov_type=covariance, cov_kwds=keywords
        )

    fit = fitted(rows := trial(1))
    (item,) = audited(fit, rows, ["dose"], threat=threat, effort="quick")
    assert item.probability == fit.pvalues.dose < 0.05 <= item.probability_after
    assert item.probability_after == pytest.approx(fitted(changed(rows, item.flips, threat)).pvalues.dose)
    drops = fit.predict() - rows.event if threat == "remove" else 1 - 2 * rows.event
    ranking = np.argsort(drops * (fit.model.exog @ fit.normalized_cov_params.dose)).to_numpy()
    assert all(fitted(changed(rows, ranking[:size], threat)).pvalues.dose < 0.05 for size in range(1, item.upper))
    assert (item.lower > 1, covariance in item.reason) == (covariance == "nonrobust", covariance != "nonrobust")


def test_a_source_that_would_reverse_the_finding_is_used_only_in_part():
    rows = trial(0, 300)
    (item,) = audited(FREE, rows, ["dose"], sources=rows.site < 10, effort="quick")
    assert item.upper == 1
    assert smf.logit("event ~ dose + age", changed(rows, item.flips, "flip")).fit(disp=0).pvalues.dose >= 0.05


def test_scikit_learns_p_values_are_statsmodels_also_with_weights_and_a_scaler():
    rows, weights = trial(2), np.arange(120) % 3 + 1
    (item,) = audited(
        make_pipeline(StandardScaler(), FREE), rows, ["age"], sample_weight=weights, threat="remove", effort="quick"
    )
    for kept, p in ((rows.index, item.probability), (rows.index.drop(item.flips), item.probability_after)):
        model = smf.glm("event ~ dose + age", rows.loc[kept], family=sm.families.Binomial(), freq_weights=weights[kept])
        assert p == pytest.approx(model.fit().pvalues.age, rel=1e-4)


def test_the_intercept_and_a_factors_levels_do_not_crowd_the_summary():
    rng, rows = np.random.default_rng(0), trial(0, 1500)
    rows["event"] = (rng.random(1500) < expit(1.5 * rows.dose + 1.4 * (rows.site > 0) - 1.4)).astype(int)
    summary = str(
        audited(smf.logit("event ~ dose + age + C(site)", rows).fit(disp=0, cov_type="HC0"), rows, effort="quick")
    )
    assert ("'dose'" in summary, "'Intercept'" in summary, "'age'" in summary) == (True, False, False)
    assert "1 of them had no significance to lose" in summary


@pytest.mark.parametrize(
    ("model", "options", "message"),
    [
        (LogisticRegression(), {}, "without a penalty"),
        (RidgeClassifier(0), {}, "without a penalty"),
        (make_pipeline(OneHotEncoder(), LogisticRegression(C=np.inf)), {}, "drop='first'"),
        (FREE, {"significance": 5}, "between 0 and 1"),
    ],
)
def test_a_model_without_a_wald_test_is_refused(model, options, message):
    rows = two_by_two((10, 20, 20, 10))
    with pytest.raises(flipbound.InputError, match=message):
        flipbound.audit_coefficients(model, rows[["treated"]], rows.event, **{"significance": 0.05} | options)


def test_the_command(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    two_by_two((3, 47, 12, 38)).to_csv("trial.csv", index=False)
    asked = "audit trial.csv --label event --model logistic --param C=inf --significance 0.05 --out run"
    for step in (asked, "report run", "poison run --target treated --out poisoned.csv"):
        assert run(step.split()) == 0
    assert (
        "2 labels flipped. Trained on it, the model gives feature 'treated' the p-value 0.0" in capsys.readouterr().out
    )
    assert "its p-value from 0.0" in (tmp_path / "run/report.html").read_text()


@pytest.fixture(scope="module", params=["every set", "wald"])
def proved(request):
    rows = two_by_two((30, 70, 48, 52)) if request.param == "every set" else trial(0, 600)
    results = audited(FREE, rows, [0], effort="quick")
    data = json.loads(gzip.decompress(results.run.ledger["batch-0000000"].content))
    assert data["findings"][0]["certificates"][-1]["kind"] == request.param
    return results, data


def refuses(results, data, **changes):
    finding = data["findings"][0] | changes
    with pytest.raises(flipbound.VerificationError):
        results.run.checked(gzip.compress(json.dumps(data | {"findings": [finding]}).encode()))


def test_a_bound_cannot_be_raised(proved):
    results, data = proved
    raised = data["findings"][0]["certificates"][-1] | {"bound": results[0].upper + 1}
    refuses(results, data, certificates=[raised])
    if "of_coefficient" in raised:
        refuses(
            results,
            data,
            certificates=[raised | {"of_coefficient": raised["of_coefficient"] | {"bound": raised["bound"]}}],
        )


@pytest.mark.parametrize("proved", ["wald"], indirect=True)
def test_a_certificate_or_a_proof_for_the_sign_is_none_for_the_significance(proved):
    results, data = proved
    finding = data["findings"][0]
    refuses(results, data, certificates=[finding["certificates"][-1]["of_coefficient"]])
    refuses(results, data, attack=finding["attack"] | {"proved": True})
    refuses(results, data, certificates=[finding["certificates"][-1] | {"budget": 1}])


def one_proportion(events, m, level, **options):
    """An intercept alone, whose test has a closed form. The goal is to lose a positive finding."""
    convex = problem_of(np.ones(m), np.arange(m) < events, "logistic", penalty=0.0, **options)
    question = Significance(np.ones((1, 1)), np.array([0]), np.array([1]))
    problem = WaldTest(question, convex.threat, convex.X, convex.y, convex.weights, convex.form, level=level)
    return problem, convex.tolerance(1)


def p_value(events, m, shift=0.0, drift=0.0):
    chance = expit((score := np.log(events / (m - events)) - shift) + drift)
    return 2 * ndtr(-score * np.sqrt(m * chance * (1 - chance)))


def is_shown(problem, tolerance, k):
    with np.errstate(all="ignore"):
        return not len(Kinds.of(problem).undecided(problem.goal(0), k, tolerance, 1e9))


@pytest.mark.allowance("audit/wald.py", "errors += tolerance.box + ", "errors += ")
@pytest.mark.allowance("audit/wald.py", " + tolerance.radii[k] * tolerance.axes", "")
@pytest.mark.allowance("audit/wald.py", " - tolerance.prediction_error(goal)", "")
@pytest.mark.parametrize("cause", ["box", "ball", "misreading"])
def test_every_set_covers_the_solver(cause):
    """A gradient of 1 is as good as one more flip."""
    level = p_value(69, 100, shift=0.05) if cause == "misreading" else p_value(68, 100)
    problem, exact = one_proportion(70, 100, level * 0.999)
    errors = {
        "box": {"box": np.ones(1)},
        "ball": {"axes": np.ones(1), "radii": np.ones(101)},
        "misreading": {"threshold_error": 0.05},
    }
    assert is_shown(problem, exact, 1)
    assert not is_shown(problem, replace(exact, **errors[cause]), 1)


@pytest.mark.allowance("audit/wald.py", "self.problem.critical * swelling", "self.problem.critical")
def test_a_range_allows_for_a_standard_error_that_grows():
    """Flips that strengthen a rare outcome's coefficient raise its error faster."""
    problem, exact = one_proportion(9990, 10_000, p_value(9992, 10_000) * 0.999, editable=range(9990, 10_000))
    assert not is_shown(problem, exact, 2)


@pytest.mark.allowance("audit/wald.py", "self._weights(ranges.least + free)[0]", "self._weights(ranges.least)[0]")
def test_a_range_measures_its_pushes_without_the_rows_that_it_may_remove():
    problem, exact = one_proportion(70, 100, 0.05, threat="remove", editable=range(20))
    kinds = Kinds.of(problem)
    ranges = kinds._fitted(kinds._all_sets(20, 1e9))
    pushes = kinds._stays(ranges, problem.goal(0), exact, 20)[1]
    assert pushes[0, kinds.of_rows[0]] >= 0.3 / np.sqrt(80 * 0.7 * 0.3)


@pytest.mark.allowance("audit/wald.py", "metric.norms(normal) / np.sqrt(left)", "metric.norms(normal)")
@pytest.mark.allowance("audit/wald.py", " + objective.magnitudes @ reference.tolerance.drift", "")
@pytest.mark.parametrize(("gone", "drift"), [(20, 0.0), (0, 0.5)])
def test_boxes_bound_the_error_without_removed_rows_and_at_a_drifted_fit(gone, drift):
    problem, exact = one_proportion(70, 100, 0.05, threat="remove")
    reference = ReferenceFit.of(problem.of_lemmas, clean_fit(problem), 0)
    reference = replace(reference, tolerance=replace(exact, drift=np.array([drift])))
    region = Region(reference, gone, np.full((2, 100), 1e-3), None, None)
    chance = expit(reference.hyperplane[0] + drift)
    assert error_in_boxes(problem, region, np.ones(1), gone) >= ((100 - gone) * chance * (1 - chance)) ** -0.5
