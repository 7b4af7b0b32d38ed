import pickle
from pathlib import Path

import pandas as pd
import pytest
import skops.io
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.datasets import load_iris
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, GroupKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler

import flipbound
from flipbound.cli.app import run

AUDIT = "audit train.csv targets.csv --label risk --id key --out run --effort quick"


@pytest.fixture
def command(tmp_path, monkeypatch, capsys, loans):
    monkeypatch.chdir(tmp_path)
    X, y, targets = loans
    X.assign(risk=(y == "bad").astype(int)).to_csv("train.csv", index_label="key")
    targets.to_csv("targets.csv", index_label="key")
    return lambda line: (run(line.split()), *capsys.readouterr())


@pytest.mark.parametrize("model", ["logistic --param C=0.5", "ridge", "svm --no-scale", "sgd --param loss=log_loss"])
def test_the_poisoned_file_changes_the_decision(command, model):
    status, out, _ = command(f"{AUDIT} --model {model} --limit 2")
    assert status == 0
    assert "THIS model" in out
    assert "proven safe" in out
    assert ("Confirmed by refit only: 0 sets" in command("verify run")[1]) != model.startswith("sgd")
    assert "not evidence that any row is mislabelled" in command("explain run --target 001")[1]
    assert command("poison run --target 001 --out poisoned.csv")[0] == 0
    command(f"{AUDIT} --model {model} --limit 2".replace("train", "poisoned").replace("out run", "out again"))
    before, after = flipbound.load("run")[1], flipbound.load("again")[1]
    assert (after.prediction, after.score) == (before.desired, pytest.approx(before.score_after))


def test_a_users_own_pipeline(command, loans):
    X, y, targets = loans
    columns = (StandardScaler(), ["income", "debt"]), (OneHotEncoder(), ["region"])
    model = make_pipeline(make_column_transformer(*columns), LogisticRegression()).fit(X, (y == "bad").astype(int))
    skops.io.dump(model, "model.skops")
    assert command(f"{AUDIT} --model-file model.skops --threshold 0.3 --pos-label 1")[0] == 0
    expected = flipbound.audit(model, X, (y == "bad").astype(int), targets, threshold=0.3, effort="quick")
    assert [(i.lower, i.flip_ids) for i in flipbound.load("run")] == [(i.lower, i.flip_ids) for i in expected]
    skops.io.dump(clone(model), "unfitted.skops")
    assert command(f"{AUDIT} --model-file unfitted.skops --threshold 0.3")[0] == 0


def test_files_that_could_run_code_are_not_loaded_unasked(command):
    Path("model.pkl").write_bytes(pickle.dumps(LogisticRegression()))
    assert "skops.io.dump" in command(f"{AUDIT} --model-file model.pkl")[2]
    skops.io.dump(make_pipeline(FunctionTransformer(pd.get_dummies), LogisticRegression()), "model.skops")
    status, _, err = command(f"{AUDIT} --model-file model.skops")
    assert status == 2
    assert "--trust pandas." in err


def test_require_and_editable_rows(command):
    table = pd.read_csv("train.csv", dtype=str)
    table.assign(manual=["yes", "no"] * 120, w=["1", "2.5"] * 120).to_csv("train.csv", index=False)
    line = f"{AUDIT} --model ridge --flippable manual --weight w"
    assert command(f"{line} --require 1")[0] == 0
    results = flipbound.load("run")
    assert all(position % 2 == 0 for item in results for position in item.flips)
    assert results.dataset.weights[:2].tolist() == [1, 2.5]
    least = min(item.lower for item in results)
    assert command(f"{line} --require {least}")[0] == 0
    status, _, err = command(f"{line} --require {least + 1}")
    assert status == 1
    assert "Requirement not met" in err


def test_three_classes(command):
    iris = load_iris(as_frame=True)
    table = iris.data.assign(risk=iris.target_names[iris.target])
    table.to_csv("train.csv", index_label="key")
    table[:1].to_csv("targets.csv", index_label="key")
    assert command(f"{AUDIT} --model logistic --desired virginica")[0] == 0
    command("poison run --target 0 --out poisoned.csv")
    item = flipbound.load("run")[0]
    assert pd.read_csv("poisoned.csv").risk[item.flips].tolist() == item.new_labels
    table.loc[3, "risk"] = "setoza"
    table.to_csv("train.csv", index_label="key")
    assert "'setoza'" in command(f"{AUDIT} --model logistic")[2]


@pytest.mark.parametrize(
    ("extra", "message"),
    [
        ("", "either --model"),
        ("--model forest", "Choose one of"),
        ("--model ridge --param C=1", "It has alpha"),
        ("--model logistic --param C=-1", "'C' parameter"),
        ("--model logistic --threshold 0.2 --pos-label 7", "not a class"),
        ("--model ridge --weight region", "column 'region'"),
        ("--model-file absent.skops", "Cannot read"),
    ],
)
def test_bad_input(command, extra, message):
    status, _, err = command(f"{AUDIT} {extra}")
    assert (status, len(err.splitlines())) == (2, 1)
    assert message in err
    assert not Path("run").exists()


def test_labels_that_sort_differently_as_text(command):
    table = pd.read_csv("train.csv", dtype=str)
    table.assign(risk=table.risk.map({"0": "2.5", "1": "10.5"})).to_csv("train.csv", index=False)
    line = f"{AUDIT} --model ridge --threshold 0.4"
    command(line)
    command(f"{line} --pos-label 2.5".replace("out run", "out named"))
    assert flipbound.load("run").rows() == flipbound.load("named").rows()
    assert all(item.exact for item in flipbound.load("run"))


@pytest.mark.parametrize("model", ["logistic", "ridge", "svm"])
def test_a_far_column_is_centred_in_a_sparse_table_too(command, model):
    def bounds(offset, out):
        for name in ("train", "targets"):
            table = pd.read_csv(f"{name}.csv", dtype={"key": str})
            table["seen"], table["note"] = offset + table.index % 7 * 1000, table.region + "ward bound"
            table.to_csv(f"{name}-{out}.csv", index=False)
        command(
            f"audit train-{out}.csv targets-{out}.csv --label risk --id key --text note --model {model} --out {out}"
        )
        return [(item.prediction, item.lower, item.upper) for item in flipbound.load(out)]

    assert bounds(1_700_000_000, "far") == bounds(0, "near")


@pytest.mark.parametrize("model", ["logistic", "ridge"])
def test_the_presets_lose_nothing_to_their_solvers(command, model):
    command(f"{AUDIT} --model {model}")
    results = flipbound.load("run")
    assert all(item.lower == item.lower_converged for item in results)
    assert max(item.lower for item in results) > 3


def test_a_searchs_groups_come_from_a_column(command):
    table = pd.read_csv("train.csv", dtype={"key": str})
    table.rename(columns={"region": "branch"}).to_csv("train.csv", index=False)
    skops.io.dump(GridSearchCV(LogisticRegression(), {"C": [0.1, 1]}, cv=GroupKFold(2)), "model.skops")
    trust = ",".join(skops.io.get_untrusted_types(file="model.skops")) or "none"
    assert command(f"{AUDIT} --model-file model.skops --trust {trust} --groups branch --limit 1")[0] == 0
    assert flipbound.load("run")[0].upper
