"""Saved audits verify, resume, and fail on every kind of forged evidence."""

import gzip
import json
import shutil
import signal
import subprocess
import sys
from unittest import mock

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression, RidgeClassifier
from truth import convex_problem

import flipbound
from flipbound import InputError, VerificationError
from flipbound._audit.estimator.examples import in_memory
from flipbound._audit.prepare import AuditOptions
from flipbound._audit.provers.energy import EnergyProver
from flipbound._audit.run import run_audit
from flipbound.evidence.audit.check import check_finding
from flipbound.evidence.audit.findings import Finding
from flipbound.evidence.audit.influence import InfluenceCertificate
from flipbound.evidence.audit.metric import Metric
from flipbound.evidence.audit.objective import Formulation
from flipbound.evidence.audit.stopping import StoppingRule
from flipbound.evidence.audit.threats import Flip
from flipbound.runs.settings import Settings
from flipbound.utils.deadline import Deadline

rng = np.random.default_rng(1)
X = rng.standard_normal((130, 4))
Y = X[:, 0] + rng.logistic(size=130) / 2 > 0
MODELS = {"logistic": LogisticRegression(tol=3e-3), "ridge": RidgeClassifier()}
MASK = np.arange(120) > 0


def run_into(folder, name="logistic", progress=lambda *_: None, jobs=1):
    examples, settings = in_memory(X[10:], Y[10:], X[:10], None, flippable=MASK), Settings(n_jobs=jobs)
    return run_audit(MODELS[name], examples, AuditOptions(), settings, Deadline(), folder, progress=progress)


def contents(folder):
    return {p.relative_to(folder): p.read_bytes() for p in folder.rglob("*") if p.is_file() and p.suffix != ".npz"}


@pytest.fixture(scope="module", autouse=True)
def only_boxes():
    """They are built only where the energy certificate leaves room."""
    with mock.patch.object(EnergyProver, "accepts", return_value=False):
        yield


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    root = tmp_path_factory.mktemp("audits")
    for name in MODELS:
        run_into(root / name, name)
    return root


@pytest.mark.parametrize("name", MODELS)
def test_python_jobs_and_a_folder_give_the_same_run(finished, tmp_path, name):
    results = flipbound.audit(MODELS[name], X[10:], Y[10:], X[:10], flippable=MASK, n_jobs=3)
    results.save(tmp_path)
    assert contents(tmp_path) == contents(finished / name)
    assert flipbound.load(tmp_path).explain(3) == results.explain(3)
    assert (flipbound.verify(tmp_path).witnesses, flipbound.verify(tmp_path).refits) == (10, 0)


def test_the_checker_brings_in_nothing_that_fits(finished):
    code = "import sys, flipbound; flipbound.verify(sys.argv[1]); print({'sklearn', 'numba'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code, finished / "logistic"]).strip() == b"set()"


@pytest.mark.parametrize("stage", ["Studying", "Bounding", "Targets"])
def test_ctrl_c_then_resuming(finished, tmp_path, stage):
    def press(label, done, total):
        if label.startswith(stage) and done == (4 if total else 0):
            signal.raise_signal(signal.SIGINT)

    assert "cut short" in {item.status for item in run_into(tmp_path, progress=press)}
    assert flipbound.verify(tmp_path).targets == 10
    run_into(tmp_path)
    assert contents(tmp_path) == contents(finished / "logistic")


def test_another_model_is_refused(finished):
    with pytest.raises(InputError, match=r"different data, in names.json \(model\)"):
        run_into(finished / "ridge", "logistic")


def edit(path, change):
    data = json.loads(gzip.decompress(path.read_bytes()))
    change(data)
    path.write_bytes(gzip.compress(json.dumps(data).encode()))


def scaled(values, factor):
    return (np.array(values) * factor).tolist()


def claim(finding):
    return finding["certificates"][0]


def raise_bound(f):
    claim(f)["bound"] += 1
    f["attack"] = None


def drop_flip(f):
    f["attack"]["rows"].pop(), f["attack"]["labels"].pop()
    f["certificates"] = []


def drop_set(f):
    claim(f)["sets"].pop(), claim(f)["hyperplanes"].pop()


@pytest.mark.parametrize(
    ("name", "forge", "message"),
    [
        ("ridge", raise_bound, "certificate: the rows' influences give"),
        ("ridge", drop_flip, "not shown to tip"),
        ("ridge", lambda f: f.update(direction=scaled(f["direction"], 0.5)), "not shown to tip"),
        ("ridge", lambda f: f["attack"]["rows"].__setitem__(0, 0), "may not be edited"),
        ("ridge", lambda f: f["attack"]["rows"].__setitem__(0, f["attack"]["rows"][1]), "named twice"),
        ("ridge", lambda f: f["attack"].update(labels=[1 - v for v in f["attack"]["labels"]]), "keeps its label"),
        ("ridge", lambda f: f.update(target=99), "no target 99"),
        ("ridge", lambda f: f["attack"].update(score=7.0), "score_after"),
        ("ridge", lambda f: claim(f).update(bound=2.5), "evidence format"),
        ("ridge", lambda f: claim(f).update(kind="oracle"), "kind of proof 'oracle' is unknown"),
        ("ridge", lambda f: claim(f).pop("kind"), "evidence format"),
        ("ridge", lambda f: claim(f).update(tol_multiple=1e30), "the rows' influences give"),
        ("ridge", lambda f: claim(f).update(tol_multiple=0.5), "tolerance is 0, or else 1"),
        ("ridge", lambda f: claim(f).update(tol_multiple=0), "lower is"),
        ("ridge", lambda f: f["refits"].update(miss="unconverged"), "lower is"),
        ("logistic", raise_bound, "neither ruled out|no boxes cover|leave the decision"),
        ("logistic", drop_flip, "not shown to tip"),
        ("logistic", drop_set, "neither ruled out"),
        ("logistic", lambda f: claim(f).update(kind="influence"), "proves nothing about this model"),
        ("logistic", lambda f: claim(f).update(tol_multiple=1), "neither ruled out|no boxes cover|leave the decision"),
        ("logistic", lambda f: claim(f).update(hyperplanes=scaled(claim(f)["hyperplanes"], 2)), "leave the decision"),
        ("logistic", lambda f: claim(f).update(budget=None), "neither ruled out"),
        ("logistic", lambda f: claim(f).update(budget=999), "no boxes cover"),
        ("logistic", lambda f: claim(f).update(multiplier=-1), "negative"),
        ("logistic", lambda f: f.update(direction=scaled(f["direction"], 0)), "neither ruled out"),
        ("logistic", lambda f: f.update(direction=scaled(f["direction"], 1e307)), "neither ruled out"),
        ("logistic", lambda f: f["attack"].update(hyperplane=scaled(f["attack"]["hyperplane"], 3)), "not shown to tip"),
        ("logistic", lambda f: f["attack"].update(hyperplane=[1.0]), "one finite number for each column"),
    ],
)
def test_forged_findings(finished, tmp_path, name, forge, message):
    folder = shutil.copytree(finished / name, tmp_path / "run")

    def change(data):
        for finding in data["findings"]:
            if finding["certificates"] and (name == "ridge" or claim(finding).get("sets")):
                forge(finding)

    for path in folder.glob("evidence/batch*"):
        edit(path, change)
    with pytest.raises(VerificationError, match=message):
        flipbound.verify(folder)


@pytest.mark.parametrize(
    ("forge", "message"),
    [
        (lambda s: s["boxes"][-1].update(sides=scaled(s["boxes"][-1]["sides"], 0.3)), "not shown to stay"),
        (lambda s: s["boxes"][0].update(budget=5), "not shown to stay"),
        (lambda s: s["boxes"][0].update(sides=scaled(s["boxes"][0]["sides"], -1)), "a side is not between"),
        (lambda s: s["boxes"][0].update(sides=[[1.0], [1.0]]), "two numbers for each row"),
        (lambda s: s["boxes"][0].update(longest=0), "the budget is not"),
        (lambda s: s["boxes"][-1].update(multipliers=scaled(s["boxes"][-1]["sides"], -1)), "negative"),
        (lambda s: s.update(hyperplane=scaled(s["hyperplane"], 2)), "not shown to stay"),
        (lambda s: s.update(tol_multiple=100), "not shown to stay"),
        (lambda s: s.update(kind="oracle"), "is unknown"),
        (lambda s: s.update(boxes=[]), "no boxes cover"),
    ],
)
def test_forged_boxes(finished, tmp_path, forge, message):
    folder = shutil.copytree(finished / "logistic", tmp_path / "run")
    edit(folder / "evidence/shared.json.gz", lambda data: [forge(s) for s in data["lemmas"] if s["kind"] == "boxes"])
    with pytest.raises(VerificationError, match=message):
        flipbound.verify(folder)


def test_an_unknown_loss_or_stopping_rule_is_refused():
    with pytest.raises(VerificationError, match="loss 'huber' is unknown"):
        Formulation("huber", 1.0, 0.0, 0.0)
    with pytest.raises(VerificationError, match="rule 'patience' is unknown"):
        StoppingRule("sag", "patience", 1e-4, 0.0, 1e-16, 0.0)


def test_an_overflow_proves_nothing():
    X, y = np.array([[1e200], [2e200], [-1e200], [3e200]]), np.array([1, 1, 0, 1])
    problem = convex_problem(
        Formulation("ridge", 1.0, 0.0, 0.0), None, Flip(y > 0), X, y, np.full(4, 1e200), X[:1], y[2:3]
    )
    with np.errstate(all="ignore"):
        assert Metric.diagonal(problem.objective, problem.weights) is None
    with pytest.raises(VerificationError, match="not provably convex"):
        check_finding(problem, Finding(0, np.zeros(2), (InfluenceCertificate(4, 0),)), {})
