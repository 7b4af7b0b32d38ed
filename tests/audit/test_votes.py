"""Audits of the certified classifiers give `certify`'s bound, with flips that work and evidence that is checked."""

import gzip
import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.datasets import make_blobs
from sklearn.feature_selection import SelectKBest
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.random_projection import GaussianRandomProjection
from sklearn.tree import ExtraTreeClassifier

import flipbound
from flipbound import CertifiedClassifier, PartitionClassifier, VerificationError
from flipbound.cli.app import run
from flipbound.evidence.audit.check import check_finding
from flipbound.evidence.audit.families import AuditProblem
from flipbound.evidence.audit.findings import Finding
from flipbound.evidence.audit.threats import Removal
from flipbound.evidence.audit.vote import VoteCertificate

KERNEL, RIDGE = CertifiedClassifier(), CertifiedClassifier("ridge")
PARTS = PartitionClassifier(ExtraTreeClassifier(), 7)


def blobs(n_classes):
    X, y = make_blobs(124, 3, centers=n_classes, cluster_std=3, random_state=1)
    return X[4:], np.array(list("abcd"))[y[4:]], X[:4]


def after_flips(model, X, y, item, target):
    y = y.copy()
    y[item.flips] = item.new_labels
    return clone(model).fit(X, y).predict([target])[0]


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize(
    "model", [KERNEL, RIDGE, CertifiedClassifier(clip=0.5), CertifiedClassifier("neighbours")], ids=str
)
def test_one_flip_more_than_the_certificate_changes_the_prediction(model, n_classes):
    X, y, targets = blobs(n_classes)
    certified = clone(model).fit(X, y).certify(targets)
    for item, count, target in zip(flipbound.audit(model, X, y, targets), certified, targets, strict=True):
        assert (item.lower, item.upper, item.upper_basis) == (count + 1, count + 1, "proved and confirmed by refit")
        assert after_flips(model, X, y, item, target) == item.desired != item.prediction


@pytest.mark.parametrize("n_classes", [2, 3])
def test_partitions_get_the_bound_of_certify_whatever_the_audits_seed(n_classes):
    X, y, targets = blobs(n_classes)
    results = flipbound.audit(PARTS, X, y, targets, seed=5)
    assert [item.lower - 1 for item in results] == clone(PARTS).fit(X, y).certify(targets).tolist()
    assert results.dataset.record.random_states == {"random_state": 0}
    for item, target in zip(results, targets, strict=True):
        assert item.upper >= item.lower and after_flips(PARTS, X, y, item, target) == item.desired


@pytest.mark.parametrize("model", [RIDGE, CertifiedClassifier("neighbours", robustness=8)], ids=str)
def test_a_named_class_must_beat_all_the_others(model):
    X, y, targets = blobs(4)
    for item, target in zip(flipbound.audit(model, X, y, targets, "d"), targets, strict=True):
        assert after_flips(model, X, y, item, target) == "d"
        assert item.upper - (model is RIDGE) <= item.lower <= item.upper


def test_only_editable_rows_count():
    X, y, targets = blobs(2)
    free, editable = flipbound.audit(RIDGE, X, y, targets), np.arange(120) % 3 > 0
    held = flipbound.audit(RIDGE, X, y, targets, flippable=editable)
    assert all(item.exact and editable[item.flips].all() for item in held)
    assert sum(item.lower for item in held) > sum(item.lower for item in free)
    for model in (RIDGE, PARTS):
        assert flipbound.audit(model, X, y, targets[:1], flippable=np.arange(120) < 1)[0].status == "impossible"


def test_partitions_withstand_as_many_removals():
    X, y, targets = blobs(3)
    results = flipbound.audit(PARTS, X, y, targets, threat="remove")
    assert [item.lower - 1 for item in results] == clone(PARTS).fit(X, y).certify(targets, "remove").tolist()
    for item, target in zip(results, targets, strict=True):
        left = np.delete(X, item.flips, axis=0), np.delete(y, item.flips)
        assert item.upper >= item.lower and clone(PARTS).fit(*left).predict([target]) == item.desired


@pytest.mark.parametrize("model", [KERNEL, RIDGE, CertifiedClassifier("neighbours"), PARTS], ids=str)
@pytest.mark.parametrize("n_classes", [2, 3])
def test_a_source_counts_once(model, n_classes):
    X, y, targets = blobs(n_classes)
    by_rows, sources = flipbound.audit(model, X, y, targets), np.arange(120) // 3
    results = flipbound.audit(model, X, y, targets, sources=sources)
    for item, of_rows, target in zip(results, by_rows, targets, strict=True):
        assert of_rows.lower / 3 <= item.lower <= of_rows.lower and item.lower <= item.upper
        assert item.upper == len(set(sources[item.flips])) and (item.exact or model is PARTS)
        assert after_flips(model, X, y, item, target) == item.desired
    assert sum(item.lower for item in results) < sum(item.lower for item in by_rows)


def test_a_step_that_ignores_the_labels_keeps_the_proof():
    assert all(item.exact for item in flipbound.audit(make_pipeline(StandardScaler(), RIDGE), *blobs(2)))


@pytest.mark.parametrize(
    ("model", "options", "reason"),
    [
        (make_pipeline(SelectKBest(k=2), RIDGE), {}, "not known to ignore the labels"),
        (make_pipeline(GaussianRandomProjection(2), RIDGE), {}, "drawn anew"),
        (RIDGE, {"threshold": 0.55}, "prior would get a proof"),
        (CertifiedClassifier(prior={"a": 0.4, "b": 0.4, "z": 0.2}), {}, "a class that y lacks"),
        (make_pipeline(StandardScaler(), PARTS), {}, "inside them"),
        (RIDGE, {"threat": "remove"}, "PartitionClassifier would get a proof"),
    ],
    ids=["supervised step", "random step", "cut-off", "absent class", "step before the parts", "removal"],
)
def test_what_voids_the_certificate_gets_no_proof(model, options, reason):
    X, y, targets = blobs(2)
    (item,) = flipbound.audit(model, X, y, targets[:1], effort="quick", **options)
    assert item.lower == 1 and reason in item.reason


def raise_bound(finding):
    finding["certificates"][0]["bound"] += 1
    finding["attack"] = None


def drop_flip(finding):
    finding["attack"]["rows"].pop(), finding["attack"]["labels"].pop()
    finding["certificates"] = []


@pytest.mark.parametrize(
    ("model", "forge", "message"),
    [
        (RIDGE, raise_bound, "the vote gives"),
        (KERNEL, raise_bound, "the vote gives"),
        (KERNEL, drop_flip, "not shown to overturn"),
        (PARTS, raise_bound, "the vote gives"),
        (RIDGE, drop_flip, "not shown to overturn"),
        (PARTS, lambda finding: finding["attack"].update(proved=True), "not shown to overturn"),
        (RIDGE, lambda finding: finding["certificates"][0].update(tol_multiple=0), "that a proof can cover"),
        (RIDGE, lambda finding: finding["certificates"][0].update(kind="influence"), "proves nothing"),
    ],
)
def test_forged_evidence_fails(tmp_path, model, forge, message):
    X, y, targets = blobs(2)
    flipbound.audit(model, X, y, targets[:1]).save(tmp_path)
    assert flipbound.verify(tmp_path).proofs == 1
    (path,) = tmp_path.glob("evidence/batch*")
    data = json.loads(gzip.decompress(path.read_bytes()))
    forge(data["findings"][0])
    path.write_bytes(gzip.compress(json.dumps(data).encode()))
    with pytest.raises(VerificationError, match=message):
        flipbound.verify(tmp_path)


def test_the_checker_refuses_inexact_features_and_other_threats():
    problem, finding = flipbound.audit(RIDGE, *blobs(2)).dataset.problem, Finding(0, None, (VoteCertificate(2, 1.0),))
    check_finding(problem, finding, {})
    large = replace(problem.question, targets=problem.question.targets * 2**20)
    for changed, message in [
        (replace(problem, X=problem.X + 0.5), "whole numbers"),
        (replace(problem, question=large), "whole numbers"),
        (replace(problem, threat=Removal(problem.threat.editable)), "proves nothing"),
        (AuditProblem(problem.question, problem.threat, problem.X, problem.y, problem.weights), "proves nothing"),
    ]:
        with pytest.raises(VerificationError, match=message):
            check_finding(changed, finding, {})


def test_from_the_command_to_a_poisoned_model(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    X, y, targets = blobs(3)
    pd.DataFrame(X, columns=list("uvw")).assign(y=y).to_csv("train.csv", index=False)
    pd.DataFrame(targets[:1], columns=list("uvw")).to_csv("targets.csv", index=False)
    for line in (
        "audit train.csv targets.csv --label y --model certified --param robustness=2 --out run",
        "verify run",
        "explain run --target 0",
        "report run --values",
        "poison run --target 0 --out poisoned.csv",
        "fit poisoned.csv --label y --learner certified --robustness 2 --out model.json",
    ):
        assert run(line.split()) == 0
    printed, (item,) = capsys.readouterr().out, flipbound.load("run")
    assert all(words in printed for words in ("use tradeoff", "counting the vote again", "A checked proof"))
    assert "solver" not in printed and "stopping rule" not in Path("run/report.html").read_text("utf-8")
    assert item.exact and flipbound.load_model("model.json").predict(targets[:1])[0] == item.desired
