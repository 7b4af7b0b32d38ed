"""Audits that the first release wrote open, and say what their bounds are about."""

import shutil
from pathlib import Path

import pytest

import flipbound
from flipbound.cli.app import run

FIXTURES = Path(__file__).parents[1] / "fixtures/format-1"


@pytest.mark.parametrize("name", ["logistic", "ridge"])
def test_their_bounds_are_of_the_exact_minimiser(name, tmp_path):
    results = flipbound.load(FIXTURES / name)
    assert {item.lower_basis for item in results} == {"proved of the exact minimiser"}
    assert all(item.lower == item.lower_converged > 1 for item in results)
    for words in (str(results), results.explain("000"), results.report(tmp_path).read_text("utf-8")):
        assert "only a measured margin" in words
        assert "every fit in which" not in words
    results.save(tmp_path / "copy")
    assert (tmp_path / "copy/results.csv").read_bytes() == (FIXTURES / name / "results.csv").read_bytes()


@pytest.mark.parametrize("name", ["logistic", "ridge", "svm"])
def test_repeating_the_command_asks_for_another_folder(name, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(shutil.copytree(FIXTURES, tmp_path / "old"))
    line = f"audit train.csv targets.csv --label verdict --id key --ignore note --effort quick --out {name} --model"
    assert run([*line.split(), name]) == 2
    assert "format 1" in capsys.readouterr().err
    assert flipbound.load(name).rows() == flipbound.load(FIXTURES / name).rows()
