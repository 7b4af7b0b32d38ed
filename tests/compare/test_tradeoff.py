"""`tradeoff` reports what `audit` and `certify` prove, beside both accuracies."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import make_blobs
from sklearn.linear_model import RidgeClassifier
from sklearn.neighbors import KNeighborsClassifier

import flipbound
from flipbound import CertifiedClassifier, InputError
from flipbound.cli.app import run

X, Y = make_blobs([200, 60], centers=[[0, 0], [2, 1]], random_state=0)
TRAIN, TEST = (X[20:], Y[20:]), (X[:20], Y[:20])


def test_the_figures_are_those_of_audit_and_certify():
    result = flipbound.tradeoff(RidgeClassifier(100), *TRAIN, *TEST)
    found, frame = {each.name: each for each in result.candidates}, result.to_frame().set_index("model")
    audited = flipbound.audit(RidgeClassifier(100), *TRAIN, TEST[0])
    expected = [item.lower - 1 if item.prediction == y else -1 for item, y in zip(audited, TEST[1], strict=True)]
    assert found["yours"].flips.tolist() == expected and -1 in expected
    model = CertifiedClassifier().fit(*TRAIN)
    flips = model.certify(TEST[0]) * (model.predict(TEST[0]) == TEST[1])
    ridge = frame.loc["ridge, robustness=1"]
    assert (ridge.accuracy, ridge.median_flips) == (model.score(*TEST), np.median(flips))
    assert ridge.certified_at_10 == pytest.approx(np.mean(flips >= 10))
    constant = frame.loc["yours, alpha=100000"]  # the most robust of all, which only this column gives away
    assert constant.median_flips == frame.median_flips.max() and constant.balanced_accuracy == 0.5
    assert "partitions, 4 of yours" in found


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
    assert pd.read_csv("out/tradeoff.csv").targets.tolist() == [2] * 3 + [23] * 6
    assert Path("out/tradeoff.png").read_bytes().startswith(b"\x89PNG")
    assert run(line) == 2 and "already exists" in capsys.readouterr().err
