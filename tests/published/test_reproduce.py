import pandas as pd

from flipbound.cli.app import run


def test_the_quick_evaluation_resumes(tmp_path, capsys):
    line = ["reproduce", "robustrange", "--quick", "--jobs", "1", "--effort", "quick", "--out", str(tmp_path)]
    assert run(line) == 0
    first, bounds = capsys.readouterr().out, pd.read_csv(tmp_path / "bounds.csv")
    assert (bounds["Our upper (B)"] <= bounds["Algorithm 1 upper (B)"]).all()
    assert pd.read_csv(tmp_path / "rivals.csv")["audit rho"].tolist() == [1, 1]
    assert len(pd.read_csv(tmp_path / "transfer.csv").query("set == 'iris'")) == 5 * 3 * 6
    pictures = {path.name for path in tmp_path.rglob("*.png")}
    assert pictures == {"times.png", "sanitising.png", "histograms.png", "transfer.png", "tipped.png"}

    saved = {path: path.stat().st_mtime_ns for path in tmp_path.glob("iris/measured/*")}
    (tmp_path / "iris/measured/retrained-hinge-0.json").unlink()
    assert run([*line, "--sets", "iris"]) == 0
    assert sum(path.stat().st_mtime_ns != time for path, time in saved.items()) == 1
    assert all(row in first for row in capsys.readouterr().out.splitlines() if row.startswith("| iris"))
    assert run([*line, "--seed", "1"]) == 2


def test_the_other_losses_can_be_left_out(tmp_path):
    line = ["reproduce", "robustrange", "--quick", "--sets", "iris", "--effort", "quick", "--out", str(tmp_path)]
    assert run([*line, "--sample", "4,0,0"]) == 2
    assert run([*line, "--sample", "4,3,0"]) == 0
    transfer = pd.read_csv(tmp_path / "transfer.csv")
    assert set(transfer.victim) == {"hinge"}
    assert transfer.groupby("attacker").targets.min().to_dict() == {"flipbound": 3, "hinge": 3, "unknown": 3}


def test_the_resilience_figures(tmp_path):
    (tmp_path / "mine.txt").touch()
    line = ["reproduce", "resilient", "--sets", "1", "--draws", "1", "--out"]
    assert run([*line, str(tmp_path)]) == 2
    assert run([*line, str(tmp_path / "out")]) == 0
    three = pd.read_csv(tmp_path / "out/figure-3.csv").set_index(["Attack", "Learner"])
    assert three.V["none"].max() == 0
    assert three.V["point", "SVM"] > 0.5 > three.V["point", "0-1"]
    assert three["V of the worst optimal plane"]["overlap", "0-1"] == 1 > three.V["overlap", "majority 0-1"]
    four = pd.read_csv(tmp_path / "out/figure-4.csv")
    assert (four["Greatest V"] <= four["Bound"]).all()
