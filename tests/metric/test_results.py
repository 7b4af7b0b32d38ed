"""`audit_metric` and `flipbound metric`, as a user meets them."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.base import clone
from sklearn.ensemble import RandomForestClassifier
from sklearn.feature_selection import SelectKBest
from sklearn.linear_model import LogisticRegression, RidgeClassifier
from sklearn.metrics import roc_auc_score
from sklearn.pipeline import make_pipeline

import flipbound
from flipbound._metric import effort, prices, standins
from flipbound.cli.app import run as command

rng = np.random.default_rng(0)
TABLE = pd.DataFrame(rng.normal(size=(500, 3)).round(3), columns=["income", "debt", "age"])
TABLE["label"] = np.where(TABLE.income - TABLE.debt + rng.logistic(size=500) / 2 > 0, "good", "bad")
X, Y, TARGETS, TRUTH = TABLE.iloc[:300, :3], TABLE.label[:300], TABLE.iloc[300:, :3], TABLE.label[300:]
GROUPS = pd.Series(np.where(TARGETS.age > 0, "<b>old", "young"), TARGETS.index)
NEWTON = LogisticRegression(solver="newton-cholesky", tol=1e-10)


def audited(model=RidgeClassifier(), y=Y, **options):  # noqa: B008
    return flipbound.audit_metric(model, X, y, TARGETS, **{"target_labels": TRUTH, "effort": "quick"} | options)


def refitted(model, item, y=Y):
    edited = y.copy()
    edited.loc[item.flip_ids] = item.new_labels
    return clone(model).fit(X, edited)


def test_the_default_budgets_are_shares_of_the_rows_or_of_the_sources():
    assert [item.budget for item in audited()] == [1, 3]
    assert [item.budget for item in audited(budget=["2%", 9, np.int64(0), 9], up_to=8)] == [0, 6, 8]
    assert [item.budget for item in audited(budget="10%", sources=np.arange(300) // 10)] == [3]


@pytest.mark.parametrize(
    ("model", "k"), [(RidgeClassifier(), 6), (flipbound.CertifiedClassifier("neighbours"), 6), (NEWTON, 4)]
)
def test_the_joint_limit_beats_counting_one_by_one_and_the_attack_beats_chance(model, k):
    (item,) = audited(model, budget=k)
    alone = flipbound.audit(model, X, Y, TARGETS, target_labels=TRUTH, effort="quick", up_to=k).certified_accuracy(k)
    assert alone <= item.one_by_one <= item.proven <= item.attacked < min(item.random, item.clean)
    assert item.one_by_one < item.proven or model is NEWTON  # whose gain the tests against brute force show
    assert refitted(model, item).score(TARGETS, TRUTH) == item.attacked


@pytest.mark.parametrize("n_classes", [2, 3])
def test_the_auc_gets_an_attack_only(n_classes):
    y, truth = (labels.where((rows.age < 1) | (n_classes == 2), "other") for labels, rows in ((Y, X), (TRUTH, TARGETS)))
    results = audited(NEWTON, y, metric="auc", budget=15, target_labels=truth)
    chances = refitted(NEWTON, item := results[0], y).predict_proba(TARGETS)
    assert item.attacked == pytest.approx(
        roc_auc_score(truth, chances if n_classes > 2 else chances[:, 1], multi_class="ovr")
    )
    assert (item.proven, results.requirement(0).met, item.attacked < item.random) == (None, False, True)


def test_where_nothing_is_proved_it_says_why_and_freezing_gets_a_proof():
    model = make_pipeline(SelectKBest(k=2), RidgeClassifier())
    results = audited(model, budget=2)
    assert (results[0].proven, results[0].status) == (0, "not proved")
    assert all(words in str(results) for words in ("nothing is proved", "freeze=True", "tradeoff"))
    assert audited(model, budget=2, freeze=True)[0].proven > 0.7


def test_targets_that_the_effort_leaves_untried_are_counted(monkeypatch):
    monkeypatch.setitem(effort.EFFORTS, "quick", replace(effort.EFFORTS["quick"], proof_cells=0))
    (item,) = audited(NEWTON, budget=3)
    assert item.proven > 0.5
    assert "effort='thorough'" in item.reason


def test_a_random_models_set_is_tried_on_other_seeds_and_an_unknown_learner_gets_an_attack():
    results = audited(RandomForestClassifier(2), budget=9)
    assert results[0].fresh_seeds is not None
    assert "on fresh seeds" in str(results)
    (item,) = audited("unknown", budget=30, metric="changed")
    assert (item.proven, item.attacked > 0) == (1, True)


def test_samples_of_the_targets_and_of_the_changes_still_give_checked_figures(monkeypatch, tmp_path):
    model = flipbound.CertifiedClassifier(clip=0.7)
    (whole,) = audited(model, budget=12)
    monkeypatch.setattr(standins, "MOST_WEIGHTS", 5000)
    monkeypatch.setattr(prices, "MOST_BYTES", 20_000)
    audited(model, budget=12, out=tmp_path)
    (item,) = flipbound.load(tmp_path)
    assert item.one_by_one == whole.one_by_one < item.proven <= whole.attacked
    assert item.random == pytest.approx(whole.random, abs=0.02)


def test_wide_sparse_rows_get_a_joint_limit():
    rows = sparse.random_array((260, 3000), density=0.02, rng=0).tocsr()
    y = (rows @ rng.normal(size=3000) > 0).astype(int)
    (item,) = flipbound.audit_metric(
        RidgeClassifier(tol=1e-10), rows[:200], y[:200], rows[200:], metric="changed", budget=1, effort="quick"
    )
    assert item.attacked <= item.proven < item.one_by_one


def test_a_run_resumes_to_the_same_figures_and_refuses_another_question(tmp_path):
    whole = audited(NEWTON, n_jobs=2).rows()
    cut = audited(NEWTON, out=tmp_path, time_limit=1e-3)
    assert {item.status for item in flipbound.load(tmp_path)} == {"cut short"} and cut[0].attacked == cut[0].clean
    assert audited(NEWTON, out=tmp_path, n_jobs=1).rows() == whole
    for lost in ("proofs", "limit-0000003", "attack-0000001"):
        (tmp_path / f"evidence/{lost}.json.gz").unlink()
    assert audited(NEWTON, out=tmp_path).rows() == whole
    with pytest.raises(flipbound.InputError, match="the metric is 'accuracy' there and 'changed' here"):
        audited(NEWTON, out=tmp_path, metric="changed")


def test_a_cluster_gives_the_local_figures():
    distributed = pytest.importorskip("distributed")
    with distributed.Client(processes=False, n_workers=1, dashboard_address=None) as client:
        assert audited(NEWTON, client=client).rows() == audited(NEWTON).rows()


def test_a_gate_is_on_the_proven_figure_and_names_a_model_that_is_nearly_constant():
    results = audited(budget=[2, 9])
    small, large = results
    assert results.requirement(large.proven).met
    assert results.requirement(large.attacked).unproven == [9]
    assert results.requirement(small.proven).broken == [9] * (large.attacked < small.proven)
    assert "one class" not in str(results.requirement(0.5))
    assert "almost everyone one class, 'good'" in str(audited(threshold=-5).requirement(0.1))


def test_a_share_of_the_targets_can_be_required():
    results = flipbound.audit(RidgeClassifier(), X, Y, TARGETS[:20], effort="quick")
    share = results.shares(4)[0]
    assert 0 < share < 1
    assert [results.requirement(5, share=each).met for each in (share, share + 0.01, 1)] == [True, False, False]
    assert f"{round(20 * share)} of 20 targets" in str(results.requirement(5, share=share))
    constant = flipbound.audit(RidgeClassifier(), X, Y, TARGETS[:2], threshold=-5, effort="quick")
    assert "almost everyone one class" in str(constant.requirement(2))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"metric": "f1"}, "'f1' is unknown"),
        ({"metric": "positive_rate"}, "Give direction"),
        ({"metric": "changed", "direction": "down"}, "cannot go down"),
        ({"direction": "worse"}, "'down' or 'up'"),
        ({"budget": 0.01}, "percentage such as"),
        ({"budget": [3, -1]}, "budget is -1"),
        ({"budget": []}, "empty"),
        ({"target_labels": None}, "needs the targets' true labels"),
        ({"metric": "auc", "target_labels": ["bad"] * 200}, "of one class"),
        ({"metric": "rate_gap"}, "Give each target's group"),
        ({"groups": GROUPS}, "Only 'rate_gap'"),
        ({"metric": "rate_gap", "groups": "age"}, "age bands"),
        ({"metric": "rate_gap", "groups": "sex"}, "no column 'sex'"),
        ({"metric": "rate_gap", "groups": GROUPS[:5]}, "one group for each row"),
        ({"metric": "rate_gap", "groups": GROUPS, "y": Y.where(X.age < 1, "other")}, "Name it with pos_label"),
    ],
)
def test_a_question_that_cannot_be_answered_gets_its_cure(options, message):
    with pytest.raises(flipbound.InputError, match=message):
        audited(**options)


@pytest.fixture
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    TABLE[:300].to_csv("train.csv", index=False)
    TABLE[300:].assign(band=GROUPS).to_csv("targets.csv", index=False)
    return "train.csv targets.csv --label label --model ridge --effort quick --out run"


def test_the_command_gates_verifies_reports_and_poisons(files, capsys, tmp_path):
    asked = f"metric {files} --metric rate_gap --by band --budget 2,9".split()
    assert (command([*asked, "--require", "0.9"]), command([*asked, "--require", "0.05"])) == (0, 1)
    assert "Requirement not met" in capsys.readouterr().err
    for step in ("verify run", "report run", "explain run --budget 9", "poison run --budget 9 --out poisoned.csv"):
        assert command(step.split()) == 0
    page, poisoned = (tmp_path / "run/report.html").read_text(), pd.read_csv("poisoned.csv")
    assert "Requirement not met" in page and "<b>old" not in page and "&lt;b&gt;old" in page
    assert str(TABLE.income[flipbound.load("run")[1].flips[0]]) not in page
    assert np.flatnonzero(poisoned.label != Y).tolist() == flipbound.load("run")[1].flips.tolist()
    assert command(["explain", "run", "--budget", "5"]) == command(["transfer", "run"]) == 2

    results = (path := tmp_path / "run/results.csv").read_text()
    path.write_text(results.replace(str(flipbound.load("run")[1].proven), "0.01"))
    assert command(["verify", "run"]) == 1


def test_the_command_can_require_a_share(files, capsys, tmp_path):
    asked = f"audit {files} --limit 20".split()
    assert command([*asked, "--require-share", "0.5"]) == 2
    assert (command([*asked, "--require", "5"]), command([*asked, "--require", "5", "--require-share", "0.5"])) == (
        1,
        0,
    )
    assert "counts each decision alone" in capsys.readouterr().out
    assert command(["report", "run"]) == 0
    assert "and 50% must be" in (tmp_path / "run/report.html").read_text()


def test_the_picture_has_three_curves(tmp_path):
    results = audited()
    (axis,) = results.plot(tmp_path / "metric.png").axes
    drawn = {line.get_label(): line.get_ydata()[-1] for line in axis.lines}
    assert drawn == {
        "random flips": results[-1].random,
        "the worst set found": results[-1].attacked,
        "proven limit": results[-1].proven,
    }
