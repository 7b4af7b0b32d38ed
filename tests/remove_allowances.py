"""Remove each allowance from the checker in turn, and require that its test then fails.

An allowance is a term that is there only to keep a bound sound. The test that needs it says so with

    @pytest.mark.allowance("audit/objective.py", "text as it is in the source", "text without the allowance")

where the path is relative to src/flipbound/evidence/. A test with parameters has to fail for one of them.

Usage: python tests/remove_allowances.py [PATH ...] [-k PATTERN] [--source TEXT] [--list]
"""

import argparse
import contextlib
import importlib
import io
import multiprocessing
import os
import shutil
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import NamedTuple

import pytest

TESTS = Path(__file__).resolve().parent
SOURCE = TESTS.parent / "src"
# Every run is a fork of this process, so it finds these loaded. The package itself must not be.
LIBRARIES = ["flint", "pandas", "scipy.linalg", "scipy.optimize", "scipy.special", "sklearn.linear_model"]


class Allowance(NamedTuple):
    file: str
    text: str
    without: str
    test: str

    def __str__(self):
        return f"{self.file}: {self.text!r} -> {self.without!r} ({self.test.rpartition('::')[2]})"

    def path(self, source):
        return source / "flipbound" / "evidence" / self.file

    def occurrences(self):
        path = self.path(SOURCE)
        return path.read_text(encoding="utf-8").count(self.text) if path.is_file() else 0


class Recorder:
    """A pytest plugin that notes the tests of each allowance, and how tests fail."""

    def __init__(self):
        self.tests = {}
        self.refuted = False

    def pytest_collection_finish(self, session):
        for item in session.items:
            for marker in item.iter_markers("allowance"):
                allowance = Allowance(*marker.args, test=item.nodeid.partition("[")[0])
                self.tests.setdefault(allowance, []).append(str(TESTS.parent / item.nodeid))

    def pytest_runtest_makereport(self, call):
        # Any other exception means that the replacement broke the code, which says nothing about the bound.
        if call.when == "call" and call.excinfo and call.excinfo.errisinstance((AssertionError, pytest.fail.Exception)):
            self.refuted = True


def _run(source, arguments):
    sys.path.insert(0, str(source))
    recorder = Recorder()
    with contextlib.redirect_stdout(io.StringIO()) as output:
        status = pytest.main(["-q", "--tb=short", "-p", "no:cacheprovider", *arguments], plugins=[recorder])
    return status, recorder, output.getvalue()


def run(source, arguments):
    """Run pytest on the package in `source`, in a process of its own."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as pool:
        return pool.submit(_run, source, arguments).result()


def objection(allowance, tests, copy):
    """Say why the tests do not show that the allowance is needed, or return None if they do."""
    path = allowance.path(copy)
    original = path.read_text(encoding="utf-8")
    path.write_text(original.replace(allowance.text, allowance.without), encoding="utf-8")
    status, recorder, output = run(copy, ["-x", *tests])
    path.write_text(original, encoding="utf-8")
    if status == pytest.ExitCode.OK:
        return "STILL PASSES"
    return None if recorder.refuted else f"{output}FAILS FOR A WRONG REASON"


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("paths", nargs="*", help="test files or folders (default: all that have the marker)")
    parser.add_argument("-k", default="", metavar="PATTERN", help="only the tests that match, as in pytest")
    parser.add_argument("--source", default="", metavar="TEXT", help="only the allowances whose file or text has this")
    parser.add_argument("--list", action="store_true", help="list the allowances and check their texts; run no test")
    options = parser.parse_args()
    paths = options.paths or [str(p) for p in sorted(TESTS.rglob("test_*.py")) if b"mark.allowance" in p.read_bytes()]

    os.environ["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"
    for library in [] if options.list else LIBRARIES:
        importlib.import_module(library)
    selection = [*paths, "-m", "allowance", "-k", options.k]
    status, recorder, output = run(SOURCE, [*selection, "--collect-only"] if options.list else selection)
    if status != pytest.ExitCode.OK:
        sys.exit(f"{output}There must be marked tests, and they must pass with every allowance in place.")
    tests = {a: ids for a, ids in recorder.tests.items() if options.source in f"{a.file} {a.text}"}
    if stale := [f"{a}: the text occurs {a.occurrences()} times, not once" for a in tests if a.occurrences() != 1]:
        sys.exit("\n".join(stale))
    if options.list:
        print(*tests, sep="\n")
        return

    # Python takes a file for unchanged if its size and its time in seconds are, so it must not cache a changed one.
    sys.dont_write_bytecode = True
    shown = 0
    with tempfile.TemporaryDirectory() as folder:
        shutil.copytree(SOURCE / "flipbound", Path(folder) / "flipbound")
        for allowance, ids in tests.items():
            verdict = objection(allowance, ids, Path(folder))
            shown += verdict is None
            print(f"{verdict or 'needed'}  {allowance}", flush=True)
    print(f"{shown} of {len(tests)} removals made their test fail.")
    sys.exit(shown < len(tests))


if __name__ == "__main__":
    main()
