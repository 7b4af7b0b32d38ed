"""Saving, verifying, resuming and refusing."""

import gzip
import json
import shutil
import signal
import threading

import numpy as np
import pandas as pd
import pytest

import flipbound
from flipbound import InputError, VerificationError
from flipbound._bounds.schedule import run_bounds
from flipbound.data.arrays import from_memory
from flipbound.runs.claim import claim
from flipbound.runs.folder import RunFolder
from flipbound.runs.settings import Settings
from flipbound.utils.deadline import Deadline

rng = np.random.default_rng(0)
X = rng.standard_normal((320, 6))
Y = np.where(X[:, 0] + 0.5 * rng.standard_normal(320) > 0, "yes", "no")
QUESTION = X[20:], Y[20:], X[:20], "yes"


def run_into(folder, progress=lambda *_: None, deadline=None, jobs=1):
    settings = Settings("quick", 0, jobs)
    return run_bounds(from_memory(*QUESTION), None, settings, deadline or Deadline(), folder, progress=progress)


def contents(folder):
    return {p.relative_to(folder): p.read_bytes() for p in folder.rglob("*") if p.is_file() and p.suffix != ".npz"}


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    folder = tmp_path_factory.mktemp("run")
    run_into(folder)
    return folder


@pytest.fixture
def folder(finished, tmp_path):
    return shutil.copytree(finished, tmp_path / "run")


def test_the_number_of_jobs_changes_no_byte(finished, tmp_path):
    run_into(tmp_path, jobs=3)
    assert contents(tmp_path) == contents(finished)


def test_python_and_a_folder_give_the_same_run(finished, tmp_path):
    flipbound.bounds(*QUESTION, effort="quick").save(tmp_path)
    assert contents(tmp_path) == contents(finished)


@pytest.mark.parametrize("stage", ["Preparing", "Searching", "Proving", "Targets"])
def test_ctrl_c_saves_valid_bounds_and_resuming_ends_the_same(finished, tmp_path, stage):
    def press(label, done, total):
        if label.startswith(stage) and done == (4 if total else 0):
            signal.raise_signal(signal.SIGINT)

    cut = run_into(tmp_path, press)
    assert cut.interrupted
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler
    assert "cut short" in {item.status for item in cut}
    for early, late in zip(flipbound.load(tmp_path), flipbound.load(finished), strict=True):
        assert early.lower <= late.upper
        assert late.lower <= early.upper
    run_into(tmp_path)
    assert contents(tmp_path) == contents(finished)


def test_a_crash_loses_only_unfinished_work(finished, folder):
    for name in ("results.csv", "evidence/batch-0000008.json.gz"):
        (folder / name).unlink()
    with pytest.raises(VerificationError, match="repeat its command"):
        flipbound.verify(folder)
    seen = []
    run_into(folder, lambda *step: seen.append(step))
    assert seen[1:] == [("Targets", 16, 20), ("Targets", 20, 20)]
    assert contents(folder) == contents(finished)


def test_an_ample_time_limit_changes_nothing(finished, tmp_path):
    run_into(tmp_path, deadline=Deadline.after(3600))
    assert contents(tmp_path) == contents(finished)


def test_no_time_at_all_still_gives_valid_bounds(tmp_path):
    results = flipbound.bounds(*QUESTION, time_limit=0)
    assert {(item.lower, item.upper, item.status) for item in results} == {(0, (Y[20:] == "no").sum(), "cut short")}
    results.save(tmp_path)
    assert flipbound.verify(tmp_path).targets == 20


def test_work_that_ignores_the_deadline_is_left_behind(monkeypatch):
    deadline, release = Deadline(), threading.Event()

    def stuck(_):
        deadline.interrupted.set()
        release.wait()

    monkeypatch.setattr("flipbound.runs.workers.GRACE", 0.01)
    monkeypatch.setattr("flipbound._bounds.space.Space.of", stuck)
    try:
        assert run_into(None, deadline=deadline)[0].status == "cut short"
    finally:
        release.set()


def test_saving_a_worse_attempt_loses_nothing(finished, folder):
    flipbound.bounds(*QUESTION, effort="quick", time_limit=0).save(folder)
    assert contents(folder) == contents(finished)


@pytest.mark.parametrize(
    ("question", "settings", "message"),
    [
        (QUESTION, {"seed": 1}, "the seed is 0 there and 1 here"),
        ((*QUESTION[:3], "no"), {}, r"different data, in data.npz \(desired\)"),
    ],
)
def test_another_run_is_refused(finished, folder, question, settings, message):
    with pytest.raises(InputError, match=message):
        flipbound.bounds(*question, effort="quick", time_limit=0, **settings).save(folder)
    assert contents(folder) == contents(finished)


def test_other_files_and_other_writers_are_left_alone(finished, tmp_path):
    results = flipbound.load(finished)
    (tmp_path / "results.csv").write_text("mine")
    for place in (tmp_path, tmp_path / "results.csv"):
        with pytest.raises(InputError, match="not a run folder"):
            results.save(place)
    assert [(p.name, p.read_text()) for p in tmp_path.iterdir()] == [("results.csv", "mine")]
    with claim(RunFolder(tmp_path / "busy"), results.run), pytest.raises(InputError, match="Another process"):
        results.save(tmp_path / "busy")


@pytest.mark.parametrize(
    ("column", "value"),
    [
        ("target", "99"),
        ("desired", "no"),
        ("lower", "299"),
        ("upper", "0"),
        ("exact", "maybe"),
        ("status", "cut short"),
        ("fewest_errors_lower", "299"),
        ("fewest_errors_upper", "0"),
    ],
)
def test_every_column_of_the_results_is_rechecked(folder, column, value):
    table = pd.read_csv(folder / "results.csv", dtype=str)
    table.loc[7, column] = value
    table.to_csv(folder / "results.csv", index=False)
    with pytest.raises(VerificationError, match=f"results.csv, target 7: {column} is '{value}'"):
        flipbound.verify(folder)


def test_missing_lines_are_noticed(folder):
    pd.read_csv(folder / "results.csv")[:-1].to_csv(folder / "results.csv", index=False)
    with pytest.raises(VerificationError, match="19 rows for 20 targets"):
        flipbound.verify(folder)


def test_results_saved_again_by_a_spreadsheet_still_verify(folder):
    text = (folder / "results.csv").read_text().replace("True", "TRUE").replace("False", "FALSE")
    (folder / "results.csv").write_text(text, encoding="utf-8-sig", newline="\r\n")
    assert flipbound.verify(folder).targets == 20


@pytest.mark.parametrize("name", ["run.json", "names.json", "data.npz", "evidence/shared.json.gz"])
def test_a_truncated_file_is_named(folder, name):
    (folder / name).write_bytes((folder / name).read_bytes()[:150])
    with pytest.raises(VerificationError, match=name):
        flipbound.load(folder)


def test_changed_data_are_noticed(folder):
    arrays = dict(np.load(folder / "data.npz"))
    arrays["X"][5, 0] += 1e-9
    np.savez(folder / "data.npz", **arrays)
    with pytest.raises(VerificationError, match="hash"):
        flipbound.verify(folder)


def test_a_claim_without_its_evidence_is_noticed(folder):
    (folder / "evidence/shared.json.gz").unlink()
    with pytest.raises(VerificationError, match="but the evidence gives"):
        flipbound.verify(folder)


def test_forged_evidence_is_not_loaded_and_is_done_again(finished, folder):
    path = folder / "evidence/shared.json.gz"
    data = json.loads(gzip.decompress(path.read_bytes()))
    data["proofs"][0]["bound"] += 1
    path.write_bytes(gzip.compress(json.dumps(data).encode()))
    with pytest.raises(VerificationError, match=r"evidence/shared\.json\.gz, proof 0: its steps give"):
        flipbound.load(folder)
    run_into(folder)
    assert contents(folder) == contents(finished)


def test_a_later_format_asks_for_an_upgrade(folder):
    manifest = json.loads((folder / "run.json").read_text())
    (folder / "run.json").write_text(json.dumps(manifest | {"format": 4}))
    with pytest.raises(InputError, match="Upgrade"):
        flipbound.load(folder)
