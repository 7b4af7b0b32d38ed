"""Run folders that are damaged, edited, or from an earlier format."""

import json
import shutil
from dataclasses import make_dataclass
from functools import reduce
from operator import getitem
from pathlib import Path

import numpy as np
import pytest

import flipbound
from flipbound.data.options import TableOptions
from flipbound.runs.archive import Archive
from flipbound.runs.manifest import hashed

READ = "train.csv targets.csv --label y --id key --effort quick --out run"
BOUNDS, AUDIT = f"bounds {READ}", f"audit {READ} --model logistic"
OLD = "bounds old/train.csv old/targets.csv --label verdict --id key --ignore note --effort quick --out old/bounds"
POISON = "poison run --target t0 --out copy.csv"
GONE = ...


def files(folder):
    return {path.relative_to(folder): path.read_bytes() for path in Path(folder).rglob("[!.]*") if path.is_file()}


def edit(changes, folder="run", rehash=False):
    path = Path(folder, "run.json")
    manifest = json.loads(path.read_text())
    for place, value in changes.items():
        *parents, key = place.split(".")
        reduce(getitem, parents, manifest)[key] = value
        if value is GONE:
            del reduce(getitem, parents, manifest)[key]
    path.write_text(json.dumps(hashed(manifest) if rehash else manifest))


def set_positions(positions):
    archive = Archive.read(Path("run/data.npz"), Path("run/names.json"))
    archive.arrays["positions"] = positions
    np.savez("run/data.npz", **archive.arrays)
    edit({"data_sha256": archive.digest(3)}, rehash=True)


@pytest.fixture
def old(flip):
    return shutil.copytree(Path(__file__).parents[1] / "fixtures/format-1", Path("old"))


@pytest.mark.parametrize("line", [BOUNDS, AUDIT])
def test_every_damaged_file_is_mended(flip, line):
    assert flip(line)[0] == 0
    whole = files("run")
    for name, content in whole.items():
        middle = len(content) // 2
        for damaged in (b"", content[:middle], content[:middle] + bytes(99) + content[middle + 99 :]):
            Path("run", name).write_bytes(damaged)
            status, _, err = flip(line)
            if name.name == "run.json":
                assert (status, "Remove the folder" in err) == (2, True)
                Path("run", name).write_bytes(content)
            else:
                assert (status, name.name in err) == (0, name.name != "results.csv")
            assert files("run") == whole
    assert flip("verify run")[0] == 0


@pytest.mark.parametrize("line", [BOUNDS, AUDIT])
def test_every_missing_file_is_mended(flip, line):
    flip(line)
    results = Path("run/results.csv").read_bytes()
    for name in set(files("run")) - {Path("run.json")}:
        Path("run", name).unlink(missing_ok=True)
        assert (flip(line)[0], flip("verify run")[0]) == (0, 0)
        assert Path("run/results.csv").read_bytes() == results


@pytest.mark.parametrize(
    "changes",
    [
        {"inputs.train.sha256": "0" * 64},
        {"inputs.targets.name": "other.csv"},
        {"inputs.donors": [0, 0]},
        {"inputs.options.limit": 1},
        {"inputs.options.id": GONE},
        {"inputs": None},
        {"settings.effort": "thorough"},
        {"notes": []},
        {"encoding.size.fill": 0.5},
        {"versions.numpy": "1"},
        {"train_path": "../targets.csv"},
        {"run_sha256": GONE},
        {"format": 1},
        {"format": 1, "run_sha256": GONE},
    ],
    ids=str,
)
def test_an_edited_manifest_fails(flip, changes):
    flip(BOUNDS)
    edit(changes)
    assert [flip(line)[0] for line in ("verify run", "report run", POISON)] == [1, 1, 1]
    assert not Path("copy.csv").exists()


def test_options_at_their_defaults_do_not_count(flip, old, monkeypatch):
    flip(BOUNDS)
    wider = make_dataclass("Wider", [("dialect", str, "usual")], bases=(TableOptions,), frozen=True)
    monkeypatch.setattr("flipbound.runs.manifest.TableOptions", wider)
    for folder, line in (("run", BOUNDS), ("old/bounds", OLD)):
        edit({"inputs.options.sheet": GONE, "inputs.options.text": GONE, "inputs.options.dialect": "usual"}, folder)
        assert (flip(f"verify {folder}")[0], flip(line)[0]) == (0, 0)
    assert flip(POISON)[0] == 0
    assert (flipbound.load("run").run.format, flipbound.load("old/bounds").run.format) == (3, 1)


@pytest.mark.parametrize(
    ("first", "second", "words"),
    [
        (BOUNDS, f"{BOUNDS} --limit 1", "--limit is not given there and 1 here"),
        (BOUNDS, f"{BOUNDS} --effort default", "the effort is 'quick' there and 'default' here"),
        (BOUNDS, f"{BOUNDS} --method robustrange", "the method is 'flipbound' there and 'robustrange' here"),
        (BOUNDS, AUDIT, "the question is 'bounds' there and 'audit' here"),
        (BOUNDS, BOUNDS.replace("targets", "train"), "the targets file is 'targets.csv' (SHA-256 "),
        (AUDIT, f"{AUDIT} --param C=3", "names.json (model)"),
    ],
)
def test_a_refusal_names_the_difference(flip, first, second, words):
    flip(first)
    before = files("run")
    status, _, err = flip(second)
    assert (status, words in err, files("run")) == (2, True, before)


@pytest.mark.parametrize("line", [BOUNDS, AUDIT])
def test_impossible_positions_are_refused_despite_their_hash(flip, line):
    flip(line)
    rising = np.arange(24)
    for positions in (rising * 0 - 1, rising - 1, rising // 2, rising[::-1], rising[1:], rising[:, None], rising / 1):
        shutil.copytree("run", "saved")
        set_positions(positions)
        for use in ("verify run", POISON):
            status, _, err = flip(use)
            assert (status, "positions must" in err) == (1, True)
        shutil.rmtree("run")
        Path("saved").rename("run")


@pytest.mark.parametrize(
    "forge",
    [
        lambda: set_positions(np.arange(24) + 1),
        lambda: edit({"inputs.donors": [2, 0]}, rehash=True),
        lambda: edit({"inputs.donors": [0, 99]}, rehash=True),
        lambda: edit({"inputs.donors": []}, rehash=True),
        lambda: edit({"inputs.options.id": "size"}, rehash=True),
        lambda: edit({"inputs.options.label": "kind"}, rehash=True),
        lambda: edit({"inputs.options.label": GONE}, rehash=True),
    ],
)
def test_poison_writes_nothing_that_is_not_the_runs_flips(flip, forge):
    flip(BOUNDS)
    forge()
    status, _, err = flip(POISON)
    assert (status, "was not written" in err, Path("copy.csv").exists()) == (2, True, False)


def test_a_malformed_manifest_gets_one_message_in_every_command(flip, old):
    path, target = old / "bounds/run.json", flipbound.load(old / "bounds")[0].id
    whole = path.read_text()
    places = [*json.loads(whole), "settings.seed", "settings.method", "inputs.train.sha256"]
    places += [f"inputs.{key}" for key in json.loads(whole)["inputs"]]
    changes = [{place: value} for place in places for value in (GONE, [[]], 1.5)]
    changes += [{f"inputs.options.{key}": 7} for key in ("label", "ignore", "embedding")]
    uses = ["verify", "report", "transfer", f"explain --target {target}", f"poison --target {target} --out copy.csv"]
    for change in changes:
        edit(change, old / "bounds")
        for use in uses:
            status, out, err = flip(f"{use} old/bounds")
            assert (status, out, err.count("\n"), "run.json" in err) == (1, "", 1, True), change
        assert flip(OLD)[0] == 2
        path.write_text(whole)


@pytest.mark.parametrize("name", ["bounds", "robustrange", "logistic", "ridge", "svm"])
def test_format_1_is_explained_poisoned_and_saved_as_format_1(flip, old, name):
    results = flipbound.load(old / name)
    item = next(item for item in results if item.upper)
    assert flip(f"explain old/{name} --target {item.id}")[0] == 0
    assert flip(f"poison old/{name} --target {item.id} --out copy.csv")[0] == 0
    lines = (Path(file).read_bytes().splitlines() for file in ("old/train.csv", "copy.csv"))
    assert sum(before != after for before, after in zip(*lines, strict=True)) == item.upper
    results.save("saved")
    assert Path("saved/run.json").read_text() == (old / name / "run.json").read_text()
    assert flipbound.load("saved").rows() == results.rows()
