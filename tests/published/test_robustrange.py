import gzip
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from oracle import assert_witness, robustness, tiny_problem
from scipy import sparse
from sklearn.datasets import load_breast_cancer
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import scale

import flipbound
from flipbound import InputError, RobustRange, VerificationError
from flipbound.cli.app import run

LINE = np.arange(6.0)[:, None], np.array([1, 1, 1, -1, -1, -1]), [[0.5]], -1


def algorithm_1(*question, **settings):
    return flipbound.bounds(*question, method=RobustRange(**settings), effort="quick")


@pytest.mark.parametrize("seed", range(28))
def test_both_bounds_hold_for_any_partition_and_loss(seed):
    X, y, targets, desired = tiny_problem(seed)
    loss = ("hinge", "log_loss", "modified_huber")[seed % 3]
    rows = sparse.csr_array(X) if seed % 5 == 0 else X
    results = algorithm_1(rows, y, targets, desired, blocks=1 + seed % 2, loss=loss, fits=3)
    for item, target, sign in zip(results, targets, desired, strict=True):
        truth = robustness(X, y, target, sign)
        assert item.lower <= truth
        if seed % 2 == 0 and seed % 5:
            assert item.lower == item.solver_lower == truth
        if item.upper is not None:
            assert_witness(item, X, y, target, sign)


def test_the_printed_epsilon_is_vacuous_and_a_large_one_overshoots():
    assert [algorithm_1(*LINE, epsilon=e)[0].solver_lower for e in (1e-10, RobustRange.epsilon)] == [0, 2]
    thin = np.array([[0], [1], [1.001], [2]]), [1, 1, -1, -1], [[3]], -1
    item = algorithm_1(*thin, epsilon=10)[0]
    assert (item.solver_lower, item.lower) == (1, 0)


def test_fits_that_miss_the_target_are_discarded(tmp_path):
    X = np.r_[0:40, 100:140.0][:, None]
    results = algorithm_1(X, np.repeat([1, -1], 40), [[20]], -1, copies=1)
    assert (results[0].upper, results[0].status, results[0].coef, len(results[0].flips)) == (None, "not found", None, 0)
    results.save(tmp_path)
    assert "No plane was found for 1 target" in str(flipbound.load(tmp_path))
    assert "is at least" in results.report(tmp_path).read_text()


def test_the_command_keeps_the_solvers_value_apart(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    pd.DataFrame({"x": LINE[0][:, 0], "y": LINE[1]}).to_csv("train.csv", index=False)
    Path("targets.csv").write_text("x,y\n0.5,1\n4.5,-1\n")
    line = "bounds train.csv targets.csv --label y --out run"
    assert run(f"{line} --method robustrange --loss log_loss".split()) == 0
    assert "NOT proven" in capsys.readouterr().out
    assert pd.read_csv("run/results.csv")[["lower", "solver_lower_unproven"]].to_numpy().tolist() == [[2, 2], [2, 2]]
    assert [run(f"{line}{more}".split()) for more in ("", "2 --fits 3", "2 --method other")] == [2, 2, 2]
    assert run(["transfer", "run"]) == 0
    assert len(pd.read_csv("run/transfer.csv")) == 2 * 3 * 6

    path = Path("run/evidence/batch-0000000.json.gz")
    data = json.loads(gzip.decompress(path.read_bytes()))
    data["own"][0]["target"] = 1
    path.write_bytes(gzip.compress(json.dumps(data).encode()))
    with pytest.raises(VerificationError, match="misses target 1"):
        flipbound.verify("run")


def test_ip_relabel_follows_the_first_order_effects():
    X, y = load_breast_cancer(return_X_y=True)
    X, model = scale(X[:, :5]), LogisticRegression(C=0.01, tol=1e-10)
    before = model.fit(X, y).decision_function(X[:30])
    i = int(np.argmin(np.abs(np.abs(before) - 0.2)))
    ranking, settled = flipbound.ip_relabel(X, y, X[[i, i]], [int(before[i] < 0), int(before[i] > 0)], C=0.01)
    after = model.fit(X, y ^ np.isin(np.arange(len(y)), ranking.flips)).decision_function(X[[i]])[0]
    assert abs(after) < 0.2 * abs(before[i])
    assert settled.size == 0


def test_transfer_trains_on_the_flipped_labels():
    X, y = np.r_[0:40, 60:100.0][:, None], np.repeat([1, -1], 40)
    results = flipbound.bounds(X, y, [[5]], -1)
    table = flipbound.transfer(results).to_frame().groupby("multiple")[["rho", "accuracy"]].mean()
    assert table.loc[0].tolist() == [0, 1]
    assert table.accuracy[1] == pytest.approx(1 - results[0].upper / 80, abs=0.1)
    assert table.rho.max() > 0
    with pytest.raises(InputError, match="run of bounds"):
        flipbound.transfer(flipbound.audit(LogisticRegression(), X, y, [[5]], time_limit=0))
