"""Each question is told in its own words, by every command, and its poisoned file does what is said."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression, RidgeClassifier

import flipbound
from flipbound import InputError
from flipbound.cli.app import run
from flipbound.evidence.audit.threats import Removal

AUDIT = "audit train.csv targets.csv --label y --id key --model ridge --no-scale --effort quick --out run"
RNG = np.random.default_rng(0)
TABLE = pd.DataFrame(RNG.normal(size=(63, 2)), pd.RangeIndex(63, name="key"), ["a", "b"])
TABLE = TABLE.assign(y=np.where(TABLE.a + RNG.normal(size=63) > 0, "yes", "no"), desk=[*"PQRSTUV"] * 9)


@pytest.mark.parametrize(
    ("options", "heading", "header", "foreign"),
    [
        ("--threat remove --ignore desk", "rows removed", "id,label", r"\bflips?\b|relabel|new label|→"),
        ("--sources desk", "sources corrupted", "id,label,flipped_label,source", r"\bflips?\b|rows that recur"),
        ("--sources desk --threat remove", "sources withdrawn", "id,label,source", r"\bflips?\b|new label|→"),
        ("--coefficients --ignore desk --pos-label no", "flips", "id,label,flipped_label", "decision|desired|score"),
    ],
)
def test_every_command(options, heading, header, foreign, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    TABLE[3:].to_csv("train.csv")
    TABLE[:3].to_csv("targets.csv")
    assert run(f"{AUDIT} {options} --require 1".split()) == 0
    summary, results = capsys.readouterr().out, flipbound.load("run")
    item = min((item for item in results if item.upper), key=lambda item: item.upper)
    for line in (
        f"explain run --target {item.id}",
        f"poison run --target {item.id} --out p.csv",
        "report run --values",
    ):
        assert run(line.split()) == 0
    page = Path("run/report.html").read_text().split("<h2>Verification")[0]
    for words in (summary + capsys.readouterr().out, page):
        assert heading in words
        assert re.findall(foreign, words, re.IGNORECASE) == []
    run(f"explain run --target {item.id} --rows".split())
    assert capsys.readouterr().out.splitlines()[0] == header
    assert results.yardstick().share_of_training.iloc[0] == results.budgets()[0] / (7 if "source" in heading else 60)
    assert results.yardstick().random_fits.sum() or len(results) < 3

    poisoned = pd.read_csv("p.csv")
    model = RidgeClassifier().fit(poisoned[["a", "b"]], poisoned.y)
    of_targets = dict(zip("012", model.decision_function(TABLE[:3][["a", "b"]]), strict=True))
    assert (of_targets | dict(zip("ab", model.coef_.ravel(), strict=True)))[item.id] == pytest.approx(item.score_after)


def test_a_coefficient_of_zero_is_counted_apart(tmp_path):
    results = flipbound.audit_coefficients(RidgeClassifier(), TABLE[["a"]].assign(none=0.0), TABLE.y, effort="quick")
    assert "1 of them had a coefficient of 0" in str(results)
    assert "no sign to reverse" in results.explain("none")
    assert results.shares(0) == (1, 0)
    assert "<th>a</th>" in results.report(tmp_path, values=True, images="pen").read_text()
    for ask in (lambda: results.by("a"), lambda: results.certified_accuracy(1)):
        with pytest.raises(InputError, match="no targets"):
            ask()


def test_a_random_source_takes_all_its_editable_rows():
    editable, sources = np.arange(12) < 8, np.arange(12) // 3
    for seed in range(5):
        rows = Removal(editable, sources).random_set(np.random.default_rng(seed), 2)
        assert len(set(sources[rows])) == 2
        assert rows.tolist() == np.flatnonzero(editable & np.isin(sources, sources[rows])).tolist()


def test_a_confident_decision_that_rests_on_few_rows_is_pointed_out(tmp_path):
    rng = np.random.default_rng(0)
    X = np.column_stack([rng.normal(size=300), np.arange(300) < 3])
    y = (X[:, 0] + rng.logistic(size=300) / 3 > 0) | (X[:, 1] > 0)
    X[:3, 0] = 0
    targets = np.vstack([np.column_stack([np.linspace(0.3, 1.5, 12), np.zeros(12)]), [0.2, 1]])
    results = flipbound.audit(RidgeClassifier(), X, y, targets)
    section = repr(results).partition("Confident and yet fragile:\n")[2].splitlines()
    assert (section[1].split()[0], section[2].split()[0]) == ("12", "1")
    assert "Confident and yet fragile" in results.report(tmp_path).read_text()
    assert "Confident" not in repr(flipbound.audit(RidgeClassifier(), X, y, targets[:12]))


def test_one_interval_is_shown_and_one_sentence_says_what_a_tighter_solver_gives(loans, tmp_path):
    X, y, targets = loans
    results = flipbound.audit(LogisticRegression(tol=3e-3), X[["debt"]] / 7, y, targets[["debt"]] / 7)
    item = next(item for item in results if item.lower < item.lower_converged)
    assert f"could rise to {item.lower_converged}: lbfgs" in results.explain(item.id)
    assert repr(results).count("tol=1e-10") == 1
    page = results.report(tmp_path).read_text()
    assert page.index("<table") < page.index("lbfgs")


def test_a_random_baseline_needs_three_refits_a_line(loans):
    X, y, targets = loans
    few, many = (
        flipbound.audit(RidgeClassifier(), X[["debt"]], y, targets[["debt"]][:n], effort="quick") for n in (2, 6)
    )
    assert ("at random" in repr(few), "at random" in repr(many)) == (False, True)
    assert set(many.yardstick().random_fits) == {0, 3}
