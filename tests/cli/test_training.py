"""Stress tests, sanitising, and saved models, from Python and from the command."""

import io
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import skops.io
from scipy import sparse
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

import flipbound
from flipbound import InputError
from flipbound.cli.app import run
from flipbound.compare.stress.attacks import ATTACKS, Attacker

rng = np.random.default_rng(0)
Y = np.where(np.arange(120) % 3 == 0, "=ill", "well")
TABLE = pd.DataFrame(
    {
        "pulse": (rng.normal(70, 5, 120) + 25 * (Y == "=ill")).round(1),
        "age": rng.integers(20, 80, 120),
        "ward": rng.choice(["A", "Ö", "?"], 120),
    },
    index=[f"{i:03}" for i in range(120)],
)


def own_model():
    return make_pipeline(
        make_column_transformer((OneHotEncoder(), ["ward"]), remainder="passthrough"), LogisticRegression()
    )


@pytest.fixture
def command(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    TABLE.assign(state=Y).to_csv("train.csv", index_label="key")
    return lambda line: (run(line.split()), *capsys.readouterr())


@pytest.mark.parametrize("attack", ATTACKS)
def test_attacks_keep_to_their_budget_and_to_valid_categories(attack):
    X, y = np.column_stack([TABLE.pulse, TABLE.age, TABLE.ward == "A"]), np.where(Y == "well", -1, 1)
    tampered = []
    for rows in (X, sparse.csr_array(X)):
        attacker = Attacker(rows, y, np.arange(2), np.random.default_rng(0))
        after, labels = attacker.applied(ATTACKS[attack](attacker, 3, 5))
        tampered.append(sparse.csr_array(after).toarray())
    assert tampered[0] == pytest.approx(tampered[1])
    changed = (tampered[0] != X).any(axis=1) | (labels != y)
    assert np.bincount(y[changed] > 0, minlength=2).tolist() == ([0, 1] if attack in ("point", "mean") else [5, 3])
    assert set(tampered[0][:, 2]) == {0, 1}
    if attack == "mean":
        assert tampered[0][y > 0, :2].mean(axis=0) == pytest.approx(tampered[0][y < 0, :2].mean(axis=0))


def test_stress_shows_what_one_row_does():
    runs = [flipbound.stress(TABLE, Y, own_model(), budgets=[0.2], effort="quick", n_jobs=n).to_frame() for n in (1, 2)]
    pd.testing.assert_frame_equal(*runs)
    frame = runs[0].set_index(["learner", "attack"])
    assert frame.V.xs("none", level="attack").max() < 0.1
    assert min(frame.V["yours", "mean"], frame.V["logistic", "mean"]) > 0.5
    assert max(frame.V["majority", "point"], frame.V["clip+logistic", "point"]) < 0.1
    assert (frame.V["majority"] <= frame.guarantee["majority"]).all()
    assert frame.loc[("svm", "overlap"), ["tampered_pos", "tampered_neg"]].tolist() == [12, 6]


def test_the_stress_command(command):
    skops.io.dump(own_model(), "model.skops")
    line = "stress train.csv train.csv --label state --id key --learners majority --attacks point,flips --budgets 0.1"
    status, out, _ = command(f"{line} --model-file model.skops")
    assert status == 0
    assert "yours" in out
    table = pd.read_csv("flipbound-stress/stress.csv")
    assert len(table) == 6
    assert table.accuracy[table.attack == "none"].min() > 0.95
    assert Path("flipbound-stress/stress.png").read_bytes().startswith(b"\x89PNG")
    assert "already exists" in command(f"{line} --out flipbound-stress")[2]
    assert "no attack 'poke'" in command(line.replace("point", "poke"))[2]


def test_sanitize_changes_the_outvoted_rows_only():
    X, y = np.r_[0:10, 100:110][:, None], np.array(list("aaaabaaaaabbbbbbbbbb"))
    result = flipbound.sanitize(X, y, k=4, threshold=1)
    assert (result.changed.tolist(), "".join(result.labels)) == ([4], "a" * 10 + "b" * 10)
    assert result.to_frame().to_numpy().tolist() == [[4, "b", "a", 1.0]]
    assert flipbound.sanitize(X, y, k=2, threshold=0.5).changed.tolist() == [4]  # a tied vote changes nothing
    for options in ({"k": 20}, {"threshold": 0.3}):
        with pytest.raises(InputError):
            flipbound.sanitize(X, y, **options)


def test_the_sanitize_command(command):
    clean = Path("train.csv").read_text()
    row = TABLE.pulse.idxmax()
    TABLE.assign(state=np.where(TABLE.index == row, "well", Y)).to_csv("train.csv", index_label="key")
    status, out, err = command("sanitize train.csv --label state --id key --out clean.csv --threshold 0.9")
    assert (status, Path("clean.csv").read_text()) == (0, clean)
    assert out.splitlines()[1].startswith(f"{row},well,'=ill,")
    assert "Changed 1 label" in err


def test_fit_then_predict(command):
    status, out, _ = command("fit train.csv --label state --id key --out model.json")
    assert status == 0
    assert "proven optimal" in out
    model = flipbound.load_model("model.json")
    assert (model.predict(TABLE) != Y).sum() == sum(model.errors)
    assert model.coef == flipbound.fit(TABLE, Y).coef

    Path("new.csv").write_text("Title\n\nward;AGE;pulse;key;extra\nÖ;30;99,5;007;x\nZ;40;;008;y\n", encoding="cp1252")
    status, out, err = command("predict model.json new.csv")
    assert pd.read_csv(io.StringIO(out), dtype=str).to_numpy()[:, :2].tolist() == [["007", "'=ill"], ["008", "well"]]
    assert "training had no 'Z'" in err
    assert "filled 1 missing cell" in err
    assert "already exists" in command("fit train.csv --label state --id key --out model.json")[2]
    Path("new.csv").write_text("ward,pulse\nA,70\n")
    assert "'age'" in command("predict model.json new.csv")[2]


def test_a_text_model_keeps_its_words(command):
    texts = [f"{'sharp pain' if label != 'well' else 'feels fine'} day{i % 7}" for i, label in enumerate(Y)]
    pd.DataFrame({"note": texts, "state": Y, "part": ["train", "train", "test", "train"] * 30}).to_csv(
        "t.csv", index=False
    )
    assert "30 test rows: 100.0%" in command("fit t.csv --label state --text note --split part --out model.json")[1]
    assert flipbound.load_model("model.json").predict(pd.DataFrame({"note": ["Pain!", "fine"]})).tolist() == [
        "=ill",
        "well",
    ]


@pytest.mark.parametrize(
    ("change", "message"),
    [({"format": 4}, "Upgrade"), ({"coef": [1]}, "model.json is not a flipbound model.*coef"), ({"kind": "x"}, "kind")],
)
def test_other_files_are_refused(tmp_path, change, message):
    path = tmp_path / "model.json"
    flipbound.fit(TABLE, Y).save(path)
    path.write_text(json.dumps(json.loads(path.read_text()) | change))
    with pytest.raises(InputError, match=message):
        flipbound.load_model(path)
