"""What helps to read an audit: certified accuracy, the yardstick, groups and a requirement."""

import gzip
import json
from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.datasets import load_iris
from sklearn.linear_model import LogisticRegression, RidgeClassifier
from sklearn.tree import DecisionTreeClassifier

import flipbound
from flipbound import InputError, VerificationError
from flipbound._audit.trials import RandomFits
from flipbound.cli.app import run

RNG = np.random.default_rng(0)
X = pd.DataFrame(RNG.normal(size=(130, 2)), columns=["a", "b"])
Y = pd.Series(np.where(X.a + 0.6 * RNG.normal(size=130) > 0, "yes", "no"))
QUESTION, LABELS = (RidgeClassifier(), X[:100], Y[:100], X[100:]), Y[100:]


@pytest.fixture(scope="module")
def results():
    return flipbound.audit(*QUESTION, target_labels=LABELS, effort="quick")


def test_certified_accuracy_against_brute_force():
    x, y, targets, labels = X.to_numpy()[:11], Y.to_numpy()[:11] == "yes", X.to_numpy()[100:112], LABELS[:12] == "yes"
    results = flipbound.audit(RidgeClassifier(), x, y, targets, target_labels=labels.to_numpy(), effort="quick")
    stays_right = np.ones(12, bool)
    for k in range(3):
        for rows in combinations(range(11), k):
            stays_right &= RidgeClassifier().fit(x, y ^ np.isin(range(11), rows)).predict(targets) == labels
        assert results.certified_accuracy(k) == stays_right.mean()
    assert results.certified_accuracy(0) > results.certified_accuracy(2)


def test_the_curve_and_the_folder_agree_with_it(results, tmp_path):
    results.save(tmp_path)
    loaded = flipbound.load(tmp_path)
    curve = loaded.certified_curve()
    assert curve.certified_accuracy.tolist() == [results.certified_accuracy(k) for k in curve.index]
    assert (curve.at_most >= curve.certified_accuracy).all()
    assert curve.at_most.iloc[-1] == 0
    assert str(loaded) == str(results)
    assert f"Accuracy: {clone(QUESTION[0]).fit(X[:100], Y[:100]).score(X[100:], LABELS):.1%} on 30" in str(loaded)
    assert len(loaded.plot().axes) == 3


def test_a_bound_on_one_desired_class_certifies_no_accuracy():
    x, y = load_iris(return_X_y=True)
    one = flipbound.audit(RidgeClassifier(), x[1:], y[1:], x[:1], 2, target_labels=y[:1], effort="quick")
    with pytest.warns(UserWarning, match="Leave out desired"):
        assert (one[0].lower > 1, one.certified_accuracy(1)) == (True, 0)
    assert "certified accuracy" not in str(one)
    assert flipbound.audit(RidgeClassifier(), x[1:], y[1:], x[:1], target_labels=y[:1]).certified_accuracy(1) == 1


def test_unknown_and_bad_labels(results):
    few = RidgeClassifier(), X[:100], Y[:100], X[100:102]
    assert flipbound.audit(*few, target_labels=[results[0].prediction, None]).certified_accuracy(0) == 1
    for labels, message in [(["yes", "Yes"], "row 101: 'Yes' is not a class"), (["yes"], "shape"), ([None] * 2, "no")]:
        with pytest.raises(InputError, match=message):
            flipbound.audit(*few, target_labels=labels)
    with pytest.raises(InputError, match="target_labels"):
        flipbound.audit(*few, time_limit=0).certified_accuracy(1)
    with pytest.raises(InputError, match="whole number"):
        results.certified_accuracy(-1)


class Recording(RidgeClassifier):
    fits = []  # noqa: RUF012

    def fit(self, X, y):
        super().fit(X, y)
        self.fits.append((np.flatnonzero(y != Y[:100]), self.predict(QUESTION[3])))
        return self


def test_the_yardstick_is_what_real_refits_did(tmp_path):
    options = {"flippable": np.arange(100) % 2 == 0, "effort": "quick", "n_jobs": 1, "out": tmp_path}
    question = Recording(), X[:100], Y[:100], X[100:].iloc[:24]
    first = flipbound.audit(*question, **options)
    table, clean = first.yardstick().dropna(), np.array([item.prediction for item in first])
    ((k, line),) = table.iterrows()
    assert line.random_fits == 3  # of a model whose cost is not known, one for eight targets
    for rows, _ in Recording.fits[-3:]:
        assert (len(rows), (rows % 2).any(), line.share_of_training) == (k, False, k / 100)
    assert line.moved_at_random == np.mean([predictions[:24] != clean for _, predictions in Recording.fits[-3:]])
    Recording.fits.clear()
    assert flipbound.audit(*question, **options).yardstick().equals(first.yardstick())
    assert len(Recording.fits) == 2  # the clean fit, and one to see whether its seed matters


def test_a_yardstick_that_was_cut_short_resumes_to_the_same(results, tmp_path, monkeypatch):
    options = {"target_labels": LABELS, "effort": "quick", "out": tmp_path}
    assert "at random" not in str(flipbound.audit(*QUESTION, **options, time_limit=0))
    with monkeypatch.context() as patch:
        moved = RandomFits.moved
        patch.setattr(RandomFits, "moved", lambda self, draw: moved(self, draw) if draw[0] < 3 else {})
        assert flipbound.audit(*QUESTION, **options).yardstick().random_fits[3] == 0
    assert flipbound.audit(*QUESTION, **options, n_jobs=2).yardstick().equals(results.yardstick())
    assert results.yardstick().moved_at_random.max() > 0

    path = tmp_path / "evidence/yardstick.json.gz"
    stored = json.loads(gzip.decompress(path.read_bytes()))
    stored["yardstick"][0]["moved"] = 31
    path.write_bytes(gzip.compress(json.dumps(stored).encode()))
    with pytest.raises(VerificationError, match="yardstick"):
        flipbound.verify(tmp_path)


def test_a_dear_model_with_few_targets_gets_no_yardstick():
    results = flipbound.audit(DecisionTreeClassifier(), X[:100], Y[:100], X[100:101], effort="quick")
    assert results.yardstick().random_fits.sum() == 0


def test_targets_with_the_desired_class_are_counted_apart(results, tmp_path):
    mixed = flipbound.audit(*QUESTION, "yes", effort="quick")
    refused = [item.upper for item in results if item.prediction == "no"]
    assert (mixed.shares(0), mixed.shares(5)[1]) == ((1, 0), np.mean(np.array(refused) <= 5))
    requirement = mixed.requirement(1)
    assert (requirement.met, requirement.broken, len(requirement.already_desired)) == (False, [], 30 - len(refused))
    assert mixed.by(["all"] * 30).already_desired.tolist() == [30 - len(refused)]
    none = flipbound.audit(*QUESTION[:3], X.loc[[results[0].id]], results[0].prediction)
    assert "breakable" not in str(none) + none.report(tmp_path).read_text()


@pytest.mark.parametrize("positive", ["no", "yes"])
def test_a_score_is_of_the_same_class_as_its_probability(positive):
    results = flipbound.audit(LogisticRegression(), X[:100], Y[:100], X[100:102], pos_label=positive, effort="quick")
    for item in results:
        scores = np.array([item.score, item.score_after])
        assert 1 / (1 + np.exp(-scores)) == pytest.approx([item.probability, item.probability_after])
        assert (item.score > 0) == (item.prediction == positive)
    assert f"for {positive!r}: score" in results.explain(100)


def test_groups(results):
    near = pd.Series(np.where(X.a[100:].abs() < 0.6, "near", "far"), X.index[100:], name="place")
    frame = results.by(near, k=5)
    assert frame.more_fragile_than.to_dict() == {"far": [], "near": ["far"]}
    assert frame.targets.to_dict() == near.value_counts().to_dict()
    assert frame.shown_breakable.sum() == round(30 * results.shares(5)[1])
    assert results.by([None, 1] * 15).index.tolist() == [1, "(missing)"]
    for groups, message in [(near[::-1], "another order"), (near[:3], "shape"), ("c", "it has 'a', 'b'")]:
        with pytest.raises(InputError, match=message):
            results.by(groups)


def test_the_command_keeps_groups_and_the_requirement_for_the_report(results, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    table = X.assign(y=Y, site=["<north>", "south"] * 65)
    table[:100].drop(columns="site").to_csv("train.csv", index=False)
    table[100:].assign(y=["pending", *LABELS[1:]]).to_csv("targets.csv", index=False)
    line = "audit train.csv targets.csv --label y --model ridge --no-scale --effort quick --out run"
    assert run(f"{line} --by site --require 3".split()) == 1
    printed = capsys.readouterr()
    assert "By 'site'" in printed.out
    assert "leaves out 1 target" in printed.err
    right = sum(
        item.prediction == label and item.lower > 2 for item, label in zip(results[1:], LABELS[1:], strict=True)
    )
    assert flipbound.load("run").certified_accuracy(2) == right / 29
    page = flipbound.load("run").report("run").read_text()
    assert all(words in page for words in ("Requirement not met", "&lt;north&gt;", "Written on 2", "29 labelled"))

    reading = tmp_path / "run/reading.json"
    reading.write_text(reading.read_text().replace("south", "<north>", 1))
    assert run(["verify", "run"]) == 1
    assert run(line.split()) == 0
    assert not any(path.exists() for path in (reading, tmp_path / "run/report.html"))
    assert [run(["report", "run", *extra.split()]) for extra in ("--by site", "--by a --require 1")] == [2, 0]
    assert "Requirement met" in (tmp_path / "run/report.html").read_text()
    assert run(f"{line} --by absent".split()) == 2
