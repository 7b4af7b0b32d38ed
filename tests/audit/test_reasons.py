"""Why an interval is wide, in the user's own columns."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import flipbound
from flipbound._audit import reasons
from flipbound.cli.app import run

AUDIT = "audit train.csv targets.csv --label y --model logistic --param C=10 --effort quick --out run"
RNG, ROWS = np.random.default_rng(0), np.arange(1203)
TABLE = pd.DataFrame({"age": RNG.normal(size=1203), "gain": np.where(ROWS < 8, 1e5, RNG.uniform(0, 100, 1203))})
TABLE["town"] = np.where(ROWS % 20 == 10, [f"secret {row // 80}" for row in ROWS], np.where(ROWS % 2, "Ayr", "Ely"))
Y = ((1.5 * TABLE.age + RNG.logistic(size=1203) > 0) | (ROWS < 8))[:1200]
TABLE.loc[1200:, "age"] = -2, 2, 0.1


def audited(table, **encoder_settings):
    steps = (StandardScaler(), ["age", "gain"]), (OneHotEncoder(**encoder_settings), ["town"])
    model = make_pipeline(
        make_column_transformer(*steps), LogisticRegression(C=10, solver="newton-cholesky", tol=1e-10)
    )
    return flipbound.audit(model, table[:1200], Y, table[1200:], effort="quick")


@pytest.fixture(scope="module")
def results():
    return audited(TABLE)


def test_only_a_wide_interval_has_a_reason_and_it_names_columns_but_no_cell(results):
    assert [bool(item.reason) for item in results] == [3 * item.lower < item.upper for item in results]
    assert "8 rows with extreme gain" in results[0].reason
    assert "secret" not in str(results) + results[0].reason
    assert results[0].reason in results.explain(results[0].id)


def test_following_the_advice_raises_the_bound(results):
    tamed = audited(TABLE.assign(gain=TABLE.gain.clip(0, 100)), min_frequency=0.01)
    assert tamed[0].lower > 1.5 * results[0].lower


def test_the_command_gives_one_line_for_all_wide_intervals_and_the_folder_verifies(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    TABLE[:1200].assign(y=Y).to_csv("train.csv", index=False)
    TABLE[1200:].to_csv("targets.csv", index=False)
    assert run(AUDIT.split()) == 0
    summary = " ".join(capsys.readouterr().out.split())
    assert summary.count(reasons.WIDE) == 1
    assert "extreme gain" in summary
    flipbound.verify("run")


@pytest.mark.parametrize("stored", [np.array, sparse.csr_array])
def test_a_cause_is_named_only_if_its_rows_supply_far_more_than_their_share(stored):
    rows = np.arange(1000)
    X = np.column_stack([np.where(rows < 3, 50.0, rows % 7), rows == 5, rows == 6, rows % 2, np.ones(1000)])
    oddities = reasons.Oddities.of(stored(X), {"gain": [0], "town": [1, 2, 3], "one": [4]})
    assert oddities.explain(np.ones(1000)) == oddities.explain(rows == 50) == ""
    assert oddities.explain(rows < 2).startswith(f"{reasons.WIDE}2 rows with extreme gain; clipping")
    assert oddities.explain((rows == 5) | (rows == 6)).startswith(f"{reasons.WIDE}2 rare levels of town; merging")


def test_features_without_a_column_are_never_named():
    assert reasons.Oddities.of(np.eye(200), {}).explain(np.eye(200)[0]) == ""
