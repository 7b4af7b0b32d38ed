"""Certified classifiers through `fit` and `predict`, and their saved files."""

import io
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.datasets import make_blobs

import flipbound
from flipbound import CertifiedClassifier, InputError
from flipbound.certified.linear_parts import LinearParts, partitioned_logistic
from flipbound.cli.app import run
from flipbound.saved.file import arrays_as_text, arrays_from_text

FIXTURES = Path(__file__).parents[1] / "fixtures/format-2/models"
LATER = FIXTURES.parents[1] / "format-3/models"
LEARNERS = ["certified", "neighbours", "partitions"]
X, Y = make_blobs(210, centers=3, random_state=0)


@pytest.mark.parametrize("learner", LEARNERS)
def test_fit_then_predict(learner, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    table = pd.DataFrame({"u": X[:, 0], "v": X[:, 1], "ward": np.resize(["A", "B"], 210)})
    labels = np.array(["low", "mid", "top"])[Y]
    table.assign(y=labels).to_csv("train.csv", index=False)
    assert run(f"fit train.csv --label y --learner {learner} --out model.json".split()) == 0
    assert ("holds the training rows" in capsys.readouterr().out) == (learner != "partitions")
    assert run(["predict", "model.json", "train.csv"]) == 0
    out, err = capsys.readouterr()
    assert "by predicted class" in err and "for 'mid'" in err
    printed, fitted = pd.read_csv(io.StringIO(out)), flipbound.fit(table, labels, learner)
    assert printed.columns.tolist() == ["id", "prediction", "score", "certified"]
    assert (
        printed.prediction.tolist() == fitted.predict(table).tolist() and (printed.prediction == labels).mean() > 0.85
    )
    assert printed.certified.tolist() == fitted.certify(table).tolist() and printed.certified.any()


@pytest.mark.parametrize("learner", ["certified", "kernel", "ridge", "neighbours"])
@pytest.mark.parametrize("n_classes", [3, 30])
def test_a_saved_vote_is_the_estimators(learner, n_classes, tmp_path):
    X, y = make_blobs(210, centers=n_classes, random_state=0)
    flipbound.fit(X, y, learner, robustness=2).save(tmp_path / "model.json")
    opened = flipbound.load_model(tmp_path / "model.json")
    model = CertifiedClassifier(learner.replace("certified", "auto"), robustness=2).fit(X, y)
    assert np.array_equal(opened.decision_function(X), model.decision_function(X))
    assert np.array_equal(opened.certify(X), model.certify(X))


def test_a_kernel_on_sparse_rows_is_saved(tmp_path):
    rows, y = sparse.random_array((40, 3000), density=0.01, format="csr", rng=0), np.arange(40) % 2
    (model := flipbound.fit(rows, y, "kernel")).save(tmp_path / "model.json")
    opened = flipbound.load_model(tmp_path / "model.json")
    assert np.array_equal(opened.decision_function(rows[:3]), model.decision_function(rows[:3]))


@pytest.mark.parametrize("name", ["kernel", "many-neighbours"])
def test_format_3_votes_always_open_with_their_rules(name):
    model, expected = flipbound.load_model(LATER / f"{name}.json"), pd.read_csv(LATER / "votes.csv")
    assert model.predict(expected).tolist() == expected[f"{name} prediction"].tolist()
    assert model.certify(expected).tolist() == expected[f"{name} certified"].tolist()


def test_a_file_without_a_rule_keeps_its_number_of_neighbours(tmp_path):
    data = json.loads((LATER / "many-neighbours.json").read_text())
    assert data.pop("rule")["nearest"] < 11
    (tmp_path / "model.json").write_text(json.dumps(data | {"format": 2}))
    assert flipbound.load_model(tmp_path / "model.json")._voter.ballot_.rule.nearest == 11  # the root of 120


@pytest.mark.parametrize("rows", [X, sparse.csr_array(X)], ids=["dense", "sparse"])
def test_saved_parts_vote_as_the_fitted_ones_also_where_they_lack_classes(rows):
    model = partitioned_logistic(rows, 90).fit(rows, Y)
    assert {0 if part is None else len(part.classes_) for part in model.estimators_} == {0, 1, 2, 3}
    assert np.array_equal(LinearParts.of(model).decision_function(rows), model.decision_function(rows))


@pytest.mark.parametrize("learner", LEARNERS)
def test_format_2_models_always_open(learner):
    model, expected = flipbound.load_model(FIXTURES / f"{learner}.json"), pd.read_csv(FIXTURES / "expected.csv")
    assert model.predict(expected).tolist() == expected[f"{learner} prediction"].tolist()
    assert model.certify(expected).tolist() == expected[f"{learner} certified"].tolist()


def test_a_format_3_model_always_opens_with_its_currency_and_spellings():
    folder = FIXTURES.parents[1] / "format-3/models"
    model, targets = flipbound.load_model(folder / "certified.json"), pd.read_csv(folder / "targets.csv")
    expected = pd.read_csv(folder / "expected.csv")
    np.testing.assert_allclose(model.decision_function(targets), expected.score)
    assert model.certify(targets).tolist() == expected.certified.tolist()


@pytest.mark.parametrize(
    ("learner", "name", "damage"),
    [
        ("certified", "rows", lambda values: values + 0.5),
        ("certified", "rows", lambda values: values.astype(object)),  # which only a pickle could hold
        ("certified", "votes", lambda values: values + 1),
        ("certified", "matrix", lambda values: values[1:]),
        ("kernel", "placement_knots", lambda values: values[1:]),
        ("kernel", "landmarks", lambda values: values[1:]),
        ("kernel", "width", lambda values: -values),
        ("neighbours", "points", lambda values: values[1:]),
        ("partitions", "coefficients", lambda values: values * np.nan),
        ("partitions", "intercepts", lambda values: values * np.nan),
        ("partitions", "intercepts", lambda values: values.astype(str)),
    ],
)
def test_damaged_arrays_are_refused(learner, name, damage, tmp_path):
    data = json.loads(((LATER if learner == "kernel" else FIXTURES) / f"{learner}.json").read_text())
    arrays = arrays_from_text(data["arrays"])
    data["arrays"] = arrays_as_text(arrays | {name: damage(arrays[name])})
    (tmp_path / "model.json").write_text(json.dumps(data))
    with pytest.raises(InputError, match="is not a flipbound model"):
        flipbound.load_model(tmp_path / "model.json")


def test_a_setting_of_another_learner_is_refused():
    with pytest.raises(InputError, match="is for the learner partitions"):
        flipbound.fit(X, Y, "certified", n_partitions=3)
    with pytest.raises(InputError, match="is for the learner certified or kernel"):
        flipbound.fit(X, Y > 0, robustness=2)


def test_each_learner_makes_only_its_own_promise():
    with pytest.raises(InputError, match="Call certify"):
        flipbound.fit(X, Y > 0, "certified").guarantee(1, 1)
    with pytest.raises(InputError, match="Call guarantee"):
        flipbound.load_model(FIXTURES.parents[1] / "format-1/model.json").certify(X)
