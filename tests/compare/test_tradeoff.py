"""`tradeoff` reports what `audit` and `certify` prove, beside both accuracies."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import make_blobs
from sklearn.linear_model import LogisticRegression, RidgeClassifier
from sklearn.metrics import roc_auc_score
from sklearn.neighbors import KNeighborsClassifier

import flipbound
from flipbound import CertifiedClassifier, InputError
from flipbound.cli.app import run
from flipbound.compare.tradeoff.results import ScoredModel, Tradeoff

X, Y = make_blobs([200, 60], centers=[[0, 0], [2, 1]], random_state=0)
TRAIN, TEST = (X[20:], Y[20:]), (X[:20], Y[:20])


def test_the_figures_are_those_of_audit_and_certify():
    result = flipbound.tradeoff(RidgeClassifier(100), *TRAIN, *TEST)
    found, frame = {each.name: each for each in result.candidates}, result.to_frame().set_index("model")
    audited = flipbound.audit(RidgeClassifier(100), *TRAIN, TEST[0])
    expected = [item.lower - 1 if item.prediction == y else -1 for item, y in zip(audited, TEST[1], strict=True)]
    assert found["yours"].flips.tolist() == expected and -1 in expected
    model = CertifiedClassifier("ridge").fit(*TRAIN)
    flips = model.certify(TEST[0]) * (model.predict(TEST[0]) == TEST[1])
    ridge = frame.loc["ridge, robustness=1"]
    assert (ridge.accuracy, ridge.median_flips) == (model.score(*TEST), np.median(flips))
    assert ridge.certified_at_10 == pytest.approx(np.mean(flips >= 10))
    assert ridge.auc == pytest.approx(roc_auc_score(TEST[1], model.decision_function(TEST[0])))
    assert "yours, alpha=100000" not in found and "one class: yours, alpha=" in str(result)
    for name, estimator in {"yours": RidgeClassifier(100), "kernel, robustness=1": CertifiedClassifier()}.items():
        (whole,) = flipbound.audit_metric(
            estimator, *TRAIN, TEST[0], target_labels=TEST[1], budget="1%", effort="quick"
        )
        assert (result.budget, found[name].proven_accuracy) == (whole.budget, whole.proven)


def test_your_model_is_an_interval():
    yours, *_, parts = flipbound.tradeoff(LogisticRegression(), *TRAIN, *TEST).candidates
    assert parts.name == "partitions, 4 of yours" and parts.interval.endswith("or more")
    audited = flipbound.audit(LogisticRegression(), *TRAIN, TEST[0], effort="quick")
    uppers = [item.upper - 1 if item.prediction == y else 0 for item, y in zip(audited, TEST[1], strict=True)]
    assert yours.median_flips < yours.median_flips_at_most == np.median(uppers) and " to " in yours.interval


def scored(family, accuracy, flips):
    return ScoredModel(
        family, "", accuracy, accuracy, np.array([flips]), np.array([flips]), 0.02, 0.9, 0.5, {"a": flips}
    )


def test_the_most_robust_model_within_the_error_is_recommended():
    models = [
        scored("yours", 0.9, 5),
        scored("kernel", 0.95, 9),
        scored("ridge", 0.885, 20),
        scored("neighbours", 0.87, 90),
    ]
    assert Tradeoff(models, [], 1).to_frame().recommended.tolist() == [False, False, True, False]
    assert str(Tradeoff(models, [], 1)).splitlines()[-3].startswith("Recommended: ridge, the most")
    skewed = [models[0], models[2]._replace(balanced_accuracy=0.6)]
    assert str(Tradeoff(skewed, [], 1)).endswith("its balanced accuracy is 60.0% against 90.0%.")
    assert str(Tradeoff([*skewed, models[1]], [], 1)).endswith("take kernel, which withstands 9.")
    assert Tradeoff(models[1:], [], 1).recommended.name == "kernel"
    assert str(Tradeoff(models[::3], [], 1)).splitlines()[-1].startswith("No model is recommended")


def test_a_model_does_not_beat_a_weak_sample_of_itself():
    copy = scored("kernel", 0.9, 0)._replace(flips=np.array([1, 9, 9]))
    yours = scored("yours", 0.9, 1)._replace(sample=np.array([0]))
    assert Tradeoff([yours, copy], [], 1).recommended is None


def test_a_figure_that_is_proved_on_a_sample_says_so():
    result = flipbound.tradeoff(LogisticRegression(), *TRAIN, *TEST, limit=5, effort="quick")
    frame = result.to_frame().set_index("model")
    assert frame.proven_on["yours"] == 5 and np.isnan(frame.proven_on["kernel, robustness=1"])
    assert "% of 5\n" in str(result) and "holds only for so many" in str(result)


def test_labels_that_nothing_predicts_may_leave_no_model(tmp_path):
    result = flipbound.tradeoff(None, np.ones((60, 1)), np.arange(60) % 3 == 0)
    assert result.recommended is None and "all give almost every row one class" in str(result)
    result.plot(tmp_path / "empty.png")


def test_a_sample_of_audits_is_never_safer_than_the_model_is_accurate():
    result = flipbound.tradeoff(RidgeClassifier(), X, Y, limit=6)
    assert all(each.certified_accuracy([0])[0] <= each.accuracy + 1e-12 for each in result.candidates)
    assert "audited on 6 of the 65 test rows" in str(result)


def test_a_model_without_a_proof_or_too_large_for_a_part_gets_notes():
    notes = " ".join(flipbound.tradeoff(KNeighborsClassifier(90), *TRAIN, *TEST, limit=2).notes)
    assert "may withstand more than is proven" in notes and "partitions of your model are left out" in notes


def test_bad_input():
    with pytest.raises(InputError, match="both X_test and y_test"):
        flipbound.tradeoff(None, X, Y, X)
    with pytest.raises(InputError, match="fails on the clean rows"):
        flipbound.tradeoff(RidgeClassifier(-1), X, Y)


def test_the_command_on_three_classes(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    rows, labels = make_blobs(90, random_state=0)
    pd.DataFrame(rows, columns=["u", "v"]).assign(y=labels).to_csv("train.csv", index=False)
    line = ["tradeoff", "train.csv", "--label", "y", "--model", "ridge", "--limit", "2", "--out", "out"]
    assert run(line) == 0 and "balanced" in capsys.readouterr().out
    assert pd.read_csv("out/tradeoff.csv").targets.tolist() == [2] * 3 + [23] * 9
    assert Path("out/tradeoff.png").read_bytes().startswith(b"\x89PNG")
    assert run(line) == 2 and "already exists" in capsys.readouterr().err
