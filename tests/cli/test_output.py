"""Output that cannot be written, and output that others must not read."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

import flipbound
from flipbound.utils.output import writing
from flipbound.utils.privacy import derived_from

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs /dev/full, ulimit and permission bits")
READ = "train.csv --label y --id key"
BOUNDS = f"bounds {READ} targets.csv --effort quick"
WRITERS = [
    f"{BOUNDS} --out out/run",
    f"audit {READ} targets.csv --model ridge --out out/audit",
    "report out/run",
    "report out/run --out out/page.html",
    "transfer out/run --limit 1",
    "poison out/run --target t0 --out out/poisoned.csv",
    f"sanitize {READ} --out out/clean.csv",
    f"fit {READ} --effort quick --out out/model.json",
    "predict out/model.json targets.csv --out out/predictions.csv",
    f"stress {READ} --learners logistic --attacks mean --out out/stress",
]


def shell(line, unbuffered):
    line = line.replace("flipbound", f"'{sys.executable}' -m flipbound")
    environment = os.environ | {"PYTHONUNBUFFERED": unbuffered}
    return subprocess.run(["bash", "-o", "pipefail", "-c", line], env=environment, capture_output=True, text=True)


def modes(folder):
    return {path.stat().st_mode & 0o777 for path in Path(folder).rglob("[!.]*") if path.is_file()}


@pytest.mark.parametrize("unbuffered", ["", "1"])
def test_cut_output_exits_with_two_and_a_closed_pipe_is_quiet(flip, unbuffered):
    flip(f"fit {READ} --effort quick --out model.json")
    flip(f"{BOUNDS} --out run")
    Path("many.csv").write_text("size,kind\n" + "1,a\n" * 20_000)
    for line in (
        "ulimit -f 1; flipbound predict model.json many.csv > out.csv",
        "flipbound verify run > /dev/full",
        "flipbound --help > /dev/full",
        "flipbound --version >&-",
    ):
        done = shell(line, unbuffered)
        assert (done.returncode, done.stderr.count("Error: Cannot write all")) == (2, 1), line
        assert done.stderr.splitlines()[-1].startswith("Error")
        assert "Traceback" not in done.stderr
    assert shell("flipbound verify run > /dev/full 2>&1", unbuffered).returncode == 2
    done = shell("flipbound predict model.json many.csv 2>&1 | head -n 1", unbuffered)
    assert (done.returncode, done.stdout.count("\n"), done.stderr) == (0, 1, "")


@pytest.mark.parametrize("out", ["train.csv", "train.csv/a/b.csv", "new/" + "n" * 300 + ".csv", "loop/a.csv"])
@pytest.mark.parametrize(
    "line",
    [
        "bounds absent.csv",
        "stress absent.csv",
        "sanitize absent.csv",
        "fit absent.csv",
        "poison absent --target 0",
        "report absent",
        "demo",
        "reproduce resilient",
        "reproduce robustrange --quick",
    ],
)
def test_an_impossible_out_is_noticed_before_the_input_is_read(flip, line, out):
    Path("loop").symlink_to("loop")
    status, shown, err = flip(f"{line} --out {out}")
    assert (status, shown, err.count("\n"), out in err) == (2, "", 1, True)
    assert sorted(path.name for path in Path().iterdir()) == ["loop", "targets.csv", "train.csv"]


@pytest.mark.parametrize("mode", [0o600, 0o640, 0o644], ids=oct)
def test_output_is_as_readable_as_the_input(flip, mode):
    Path("train.csv").chmod(mode)
    assert [flip(line)[0] for line in WRITERS] == [0] * len(WRITERS)
    assert modes("out") == {mode}
    assert Path("out/run").stat().st_mode & 0o666 == mode


def test_a_private_targets_file_counts_also_on_resuming(flip):
    assert "run holds the training rows" in flip(f"{BOUNDS} --out run")[1]
    flip("report run")
    Path("targets.csv").chmod(0o600)
    flip(f"{BOUNDS} --out run")
    assert modes("run") == {0o600}


def test_a_poisoned_copy_is_as_private_as_the_training_file_is_now(flip):
    flip(f"{BOUNDS} --out run")
    Path("train.csv").chmod(0o600)
    flip("poison run --target t0 --out out/copy.csv")
    assert modes("out") == {0o600}


def test_a_closed_folder_makes_its_files_private(flip):
    Path("closed").mkdir(0o700)
    Path("train.csv").rename("closed/train.csv")
    flip(f"{BOUNDS.replace('train', 'closed/train')} --out run")
    assert modes("run") == {0o600}


def test_another_group_gets_nothing(flip):
    groups = [12345] if os.geteuid() == 0 else [group for group in os.getgroups() if group != os.getegid()]
    if not groups:
        pytest.skip("needs a second group")
    Path("team").mkdir()
    for name, mode in (("train.csv", 0o640), ("team", 0o2755)):
        os.chown(name, -1, groups[0])
        Path(name).chmod(mode)
    for out in ("run", "team/run"):
        flip(f"{BOUNDS} --out {out}")
    assert (modes("run"), modes("team")) == ({0o600}, {0o640})


def test_an_unfinished_file_is_private_too(flip):
    Path("train.csv").chmod(0o600)
    with derived_from([Path("train.csv")]), writing(Path("out/file")):
        assert [path.stat().st_mode & 0o777 for path in Path("out").iterdir()] == [0o600]


def test_from_python_everything_is_private(flip):
    X, y = [[0], [1], [2], [3]], [0, 0, 1, 1]
    flipbound.bounds(X, y, [[0]], 1, out="out/run").report("out")
    flipbound.fit(X, y).save("out/model.json")
    assert (modes("out"), Path("out/run").stat().st_mode & 0o777) == ({0o600}, 0o700)


def test_no_cell_value_is_shown_unasked(flip):
    Path("targets.csv").write_text("key,size,kind,y\nt0,3.14159,measles,no\nt1,3,a,no\n")
    summary = flip(f"{BOUNDS} --out run")[1]
    results = flipbound.load("run")
    object.__setattr__(results.run, "format", 1)
    results.save("old")
    manifest = json.loads(Path("old/run.json").read_text())
    manifest["notes"] = ["Column 'kind': only targets have 'measles', \"it's\"; each gets its own feature."]
    Path("old/run.json").write_text(json.dumps(manifest))
    for folder in ("run", "old"):
        flip(f"report {folder}")
        page = Path(folder, "report.html").read_text()
        shown = summary + page + flip(f"explain {folder} --target t0")[1]
        assert ("measles" in shown, "3.14159" in shown, "holds the training rows" in page) == (False, False, True)
    assert "only targets have some categories" in page
