import io
import os
import subprocess
import sys
from contextlib import redirect_stdout
from pathlib import Path

import pandas as pd
import pytest

import flipbound
from flipbound.cli.app import run

TRAIN = "key,size,kind,verdict\n001,0,a,yes\n002,1,a,yes\n003,2,a,yes\n004,3,a,no\n005,4,a,no\n006,5,a,no\n"
TARGETS = "kind,key,verdict,size\na,[red]1,yes,0.5\na,@2,no,4.5\n"
BOUNDS = "bounds train.csv targets.csv --label verdict --id key --out run"


@pytest.fixture
def command(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    Path("train.csv").write_text(TRAIN)
    Path("targets.csv").write_text(TARGETS)
    return lambda line: (run(line.split()), *capsys.readouterr())


def test_from_table_to_poisoned_table(command):
    status, out, err = command(BOUNDS)
    assert status == 0
    assert "SOME plane" in out
    assert "Fewest errors of any plane, with no target: exactly 0" in out
    assert "'[red]1'" in out
    assert "train.csv: text in UTF-8" in err
    assert "Targets 2/2" in err
    assert Path("run/results.csv").read_text().splitlines()[1:] == [
        "[red]1,no,2,2,True,exact,0,0",
        "'@2,yes,2,2,True,exact,0,0",
    ]
    assert command("verify run")[0] == 0
    assert "Relabelling 2 rows is enough: '002', '003'" in command("explain run --target [red]1")[1]
    assert command("explain run --target @2 --rows")[1] == "id,label,flipped_label\n004,no,yes\n005,no,yes\n"

    assert command("poison run --target [red]1 --out poisoned.csv")[0] == 0
    assert Path("poisoned.csv").read_text() == TRAIN.replace("1,a,yes", "1,a,no").replace("2,a,yes", "2,a,no")
    assert command(BOUNDS.replace("train.csv", "poisoned.csv") + "2")[0] == 0
    assert flipbound.load("run2")[0].upper == 0


def test_a_european_export_gives_the_same_results(command):
    command(BOUNDS)
    for name, text in (("train.csv", TRAIN), ("targets.csv", TARGETS)):
        text = "Prüfung 2026\n\n" + text.replace(",", ";").replace(".", ",")
        Path(name).write_text(text, encoding="cp1252", newline="\r\n")
    assert command(BOUNDS + "2")[0] == 0
    assert Path("run2/results.csv").read_bytes() == Path("run/results.csv").read_bytes()


@pytest.mark.parametrize(
    ("train", "extra", "message"),
    [
        (TRAIN.replace("no", "yes"), "", "one class"),
        (TRAIN.replace("4,a,no", "4,a,"), "", "missing"),
        (TRAIN.replace(",4,", ",inf,"), "", "'size'"),
        (TRAIN.replace(",4,", ",4o,"), "", "'4o'"),
        (TRAIN.replace("size", "width"), "", "'width'"),
        (TRAIN, " --effort most", "quick, default, thorough"),
        (TRAIN, " --desired perhaps", "'perhaps'"),
        (TRAIN, " --ignore size,colour", "'colour'"),
    ],
)
def test_bad_input_gets_one_message_and_writes_nothing(command, train, extra, message):
    Path("train.csv").write_text(train)
    status, out, err = command(BOUNDS + extra)
    assert (status, out, len(err.splitlines())) == (2, "", 1)
    assert message in err
    assert not Path("run").exists()


def test_other_mistakes_name_their_cure(command):
    assert "--split" in command("bounds train.csv --label verdict --id key --out run")[2]
    assert command("verify run")[0] == 2
    command(BOUNDS)
    status, _, err = command(BOUNDS + " --seed 1")
    assert (status, err.count("Error:")) == (2, 1)
    assert "There is no target '3'" in command("poison run --target 3 --out p.csv")[2]
    assert command("poison run --target @2 --out train.csv")[0] == 2
    Path("train.csv").rename("moved.csv")
    assert "--train" in command("poison run --target @2 --out p.csv")[2]
    assert command("poison run --target @2 --out p.csv --train moved.csv")[0] == 0


def test_a_failed_check_exits_with_one(command):
    command(BOUNDS)
    results = Path("run/results.csv")
    results.write_text(results.read_text().replace("no,2,2", "no,3,3"))
    assert command("verify run") == (
        1,
        "",
        "Check failed: results.csv, target '[red]1': lower is '3', but the evidence gives '2'.\n",
    )


def test_control_characters_never_reach_the_terminal(command):
    Path("targets.csv").write_text(TARGETS.replace("[red]1", "\x1b[2Jx"))
    status, out, err = command(BOUNDS)
    assert status == 0
    assert "\x1b" not in out + err


def test_the_demo_can_be_run_twice(command):
    for _ in range(2):
        status, out, _ = command("demo")
        assert status == 0
        assert "Verified" in out
    assert pd.read_csv("flipbound-demo/run/results.csv").exact.all()


@pytest.mark.parametrize("line", ["--help", "verify run"])
def test_help_and_verify_load_no_solver_or_compiler(command, line):
    command(BOUNDS)
    done = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "flipbound", *line.split()], capture_output=True, text=True
    )
    imported = {row.split("|")[-1].strip() for row in done.stderr.splitlines()}
    assert done.returncode == 0
    assert "typer" in imported
    assert not imported & {"numba", "highspy", "sklearn", "pandas", "scipy.optimize"}


def test_it_runs_where_compiled_code_cannot_be_cached(command):
    nowhere = {"NUMBA_CACHE_LOCATOR_CLASSES": "UserProvidedCacheLocator", "NUMBA_CACHE_DIR": ""}
    nowhere["NUMBA_OPT"] = "0"  # every loop is still compiled, only sooner
    done = subprocess.run([sys.executable, "-m", "flipbound", *BOUNDS.split()], env=os.environ | nowhere)
    assert done.returncode == 0
    assert flipbound.load("run")[0].exact


def test_a_table_goes_to_an_output_that_takes_only_text(flip):
    flip("fit train.csv --label y --id key --out model.json")
    with redirect_stdout(io.StringIO()) as printed:
        assert flip("predict model.json targets.csv")[0] == 0
    assert printed.getvalue().startswith("id,prediction,score\nt0,")


@pytest.mark.parametrize("train", ["train.csv", "train.dta"])
def test_poison_is_suggested_only_for_a_file_that_can_be_written(flip, train):
    pd.read_csv("train.csv").to_stata("train.dta", write_index=False)
    status, out, _ = flip(f"audit {train} targets.csv --label y --id key --model ridge --effort quick --out run")
    assert (status, "flipbound poison" in out) == (0, train == "train.csv")
