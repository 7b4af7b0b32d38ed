"""Killed processes, full disks, dead workers, and folders from the first release."""

import errno
import json
import os
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression

import flipbound
from flipbound import InputError
from flipbound.cli.app import run

FIXTURES = Path(__file__).parents[1] / "fixtures"
COMMANDS = {"bounds": "bounds --desired 1", "audit": "audit --model logistic"}
rng = np.random.default_rng(0)
X = rng.standard_normal((364, 6))
Y = (X[:, 0] + 0.5 * rng.standard_normal(364) > 0).astype(int)


def evidence(folder):
    return {path.name: path.read_bytes() for path in [*folder.glob("evidence/*"), folder / "results.csv"]}


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    root = tmp_path_factory.mktemp("survival")
    np.savez(root / "data.npz", X_train=X[64:], y_train=Y[64:], X_test=X[:64], y_test=Y[:64])
    for name in COMMANDS:
        assert run(line(root, name, root / name)) == 0
    return root


def line(root, name, out, *more):
    return [*COMMANDS[name].split(), str(root / "data.npz"), "--effort", "quick", "--out", str(out), *more]


def wait_for(condition):
    give_up = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < give_up
        time.sleep(0.005)


@pytest.mark.parametrize("name", COMMANDS)
def test_kill_9(root, tmp_path, name):
    out = tmp_path / "run"
    for mark in ("run.json", "evidence/batch*"):
        command = [sys.executable, "-m", "flipbound", *line(root, name, out, "--jobs", "1")]
        with subprocess.Popen(command, stderr=subprocess.DEVNULL) as process:
            wait_for(lambda mark=mark: any(out.glob(mark)))
            process.kill()
    assert not (out / "results.csv").exists()
    (out / ".partial").write_bytes(b"half a file")
    saved = {path: path.stat().st_mtime_ns for path in out.glob("evidence/*")}
    assert run(line(root, name, out)) == 0
    assert evidence(out) == evidence(root / name)
    assert all(path.stat().st_mtime_ns == moment for path, moment in saved.items())


@pytest.mark.parametrize("name", COMMANDS)
def test_a_full_disk_at_every_stage(root, tmp_path, monkeypatch, capsys, name):
    room = iter([0, 1, 0, 1, 1, 0, 1, 1, 1, 1, 1, 0] + [1] * 99)

    def sync(descriptor):
        if not next(room):
            os.ftruncate(descriptor, 5)
            raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr("os.fsync", sync)
    assert [run(line(root, name, tmp_path)) for _ in range(5)] == [2, 2, 2, 2, 0]
    assert capsys.readouterr().err.count("No space left on device. Free some space") == 4
    assert evidence(tmp_path) == evidence(root / name)


@pytest.fixture
def cluster(tmp_path):
    distributed = pytest.importorskip("distributed")
    dask, note = [sys.executable, "-m", "dask"], ["--scheduler-file", str(tmp_path / "scheduler.json")]
    local = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0", *note]
    worker = [*dask, "worker", "--nthreads", "1", "--no-nanny", "--local-directory", str(tmp_path), *local]
    commands = [[*dask, "scheduler", "--port", "0", *local], worker, worker]
    processes = [subprocess.Popen(command, stderr=subprocess.DEVNULL) for command in commands]
    try:
        with distributed.Client(scheduler_file=note[1], timeout=120, set_as_default=False) as client:
            client.wait_for_workers(2, timeout=120)
            yield client, processes
    finally:
        for process in processes:
            process.kill()
            process.wait()


def test_a_cluster_that_loses_a_worker_gives_the_local_answers(root, tmp_path, cluster):
    client, (scheduler, first, _) = cluster
    question = LogisticRegression(), X[64:], Y[64:], X[:12]
    assert (
        flipbound.audit(*question, effort="quick", client=client).rows()
        == flipbound.audit(*question, effort="quick").rows()
    )

    for name in COMMANDS:
        out = tmp_path / name
        command = [sys.executable, "-m", "flipbound", *line(root, name, out, "--scheduler", client.scheduler.address)]
        with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
            wait_for(lambda out=out: any(out.glob("evidence/batch*")))
            first.kill()
            assert process.wait(120) == 0
        assert evidence(out) == evidence(root / name)
    assert list(client.run(lambda dask_worker: [p for p in dask_worker.plugins if "flipbound" in p]).values()) == [[]]
    assert scheduler.poll() is None


def test_a_client_of_the_wrong_kind():
    with pytest.raises(InputError, match=r"Dask|Client"):
        flipbound.bounds(X, Y, X[0], 1, client=3)


@pytest.mark.parametrize("name", ["bounds", "robustrange", "logistic", "ridge", "svm"])
def test_format_1_runs_always_open(name, tmp_path):
    expected = json.loads((FIXTURES / "format-1/expected.json").read_text())[name]
    results = flipbound.load(FIXTURES / "format-1" / name)
    assert [[item.id, item.lower, item.upper, item.flip_ids] for item in results] == expected
    assert "Verified" in results.report(tmp_path).read_text()


def test_a_format_1_model_always_opens():
    model = flipbound.load_model(FIXTURES / "format-1/model.json")
    expected = json.loads((FIXTURES / "format-1/expected.json").read_text())["model"]
    rows = pd.read_csv(FIXTURES / "format-1/targets.csv")
    assert model.decision_function(rows) == pytest.approx(expected)
    assert 0 < model.guarantee(1, 1).V < 1
