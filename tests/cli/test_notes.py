"""`explain` and `report` do not check again what this user's flipbound has checked, and believe no one else."""

import datetime as dt
import gzip
import json
import os
import shutil
from pathlib import Path

import pytest

import flipbound
from flipbound.loading import open_checked
from flipbound.runs.folder import RunFolder
from flipbound.runs.note import CheckNote

READ = "train.csv targets.csv --label y --id key --effort quick --out run"
BOUNDS, AUDIT = f"bounds {READ}", f"audit {READ} --model logistic"
EXPLAIN = "explain run --target t0"
FIXTURES = sorted(path.parent for path in (Path(__file__).parents[1] / "fixtures").rglob("run.json"))


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("FLIPBOUND_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache/checked"


def is_recalled(folder="run"):
    return open_checked(Path(folder), recall=True).run.checked_on is not None


def forge():
    path = Path("run/evidence/base.json.gz")
    data = json.loads(gzip.decompress(path.read_bytes()))
    data["witnesses"][0]["errors"] += 1
    path.write_bytes(gzip.compress(json.dumps(data).encode()))


@pytest.mark.parametrize("line", [BOUNDS, AUDIT])
def test_the_report_says_when_its_evidence_was_checked(flip, cache, line):
    flip(line)
    recalled = flip(EXPLAIN), flip("report run")
    assert f"passed this evidence on {dt.date.today()}" in Path("run/report.html").read_text()
    assert os.name != "posix" or cache.stat().st_mode & 0o77 == 0
    shutil.rmtree(cache)
    assert flip("report run") == recalled[1]
    assert "read the run folder again" in Path("run/report.html").read_text()
    assert is_recalled()
    shutil.rmtree(cache)
    assert flip(EXPLAIN) == recalled[0]


@pytest.mark.parametrize("folder", FIXTURES, ids=lambda path: "/".join(path.parts[-2:]))
def test_a_recalled_run_is_the_checked_one(folder):
    checked, recalled = (open_checked(folder, recall=True) for _ in range(2))
    assert (checked.run.checked_on, recalled.run.checked_on) == (None, dt.date.today())
    assert (recalled.rows(), recalled.verification()) == (checked.rows(), checked.verification())
    assert str(recalled) == str(checked)


def test_changed_evidence_is_checked_in_full_and_verify_believes_no_note(flip):
    flip(BOUNDS)
    forge()
    for line in (EXPLAIN, "report run"):
        status, _, err = flip(line)
        assert (status, "evidence/base.json.gz, witness 0" in err) == (1, True)
    folder = RunFolder(Path("run"))
    note = CheckNote.of(folder.path, folder.read_manifest(), folder.read_evidence())
    note.write()
    status, _, err = flip("verify run")
    assert (status, "witness 0" in err, note.read()) == (1, True, None)


@pytest.mark.parametrize(("name", "old", "new"), [("results.csv", "t0,yes", "t0,no"), ("names.json", "r7", "r77")])
def test_the_other_files_are_still_compared(flip, name, old, new):
    flip(BOUNDS)
    path = Path("run", name)
    path.write_text(path.read_text().replace(old, new))
    status, _, err = flip(EXPLAIN)
    assert (status, name in err) == (1, True)


def test_a_note_serves_one_version_and_one_user(flip, monkeypatch):
    flipbound.bounds([[0], [1]], [0, 1], [[2]], 0).save("run")
    assert is_recalled()
    monkeypatch.setattr("flipbound.runs.note.version", lambda _: "99")
    assert [is_recalled(), is_recalled()] == [False, True]
    monkeypatch.setattr("flipbound.runs.note.is_own", lambda _: False)
    assert not is_recalled()


@pytest.mark.parametrize("place", ["train.csv", "run/cache"], ids=["unwritable", "inside the run"])
def test_an_unusable_cache_only_costs_time(flip, monkeypatch, place):
    monkeypatch.setenv("FLIPBOUND_CACHE", place)
    assert [flip(line)[0] for line in (BOUNDS, EXPLAIN, "report run")] == [0, 0, 0]
    assert not is_recalled()
