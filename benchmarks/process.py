"""Run a Python module in a process of its own, and measure it."""

import os
import shlex
import sys
import tempfile
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

ROOT = Path(__file__).parents[1]


@dataclass(frozen=True)
class Measured:
    printed: str
    processor_seconds: float
    peak_megabytes: float


def measured(arguments: Sequence[object], folder: Path | None = None) -> Measured:
    """Memory is polled, as the peak that the system records for a child starts at its parent's."""
    command, before, peak = [sys.executable, "-m", *map(str, arguments)], os.times(), 0
    environment = os.environ | {"PYTHONPATH": os.pathsep.join([str(ROOT), *sys.path]), "OMP_NUM_THREADS": "1"}
    with tempfile.TemporaryFile("w+") as out, tempfile.TemporaryFile("w+") as log:
        process = psutil.Popen(command, cwd=folder, env=environment, stdout=out, stderr=log)
        while process.poll() is None:
            with suppress(psutil.NoSuchProcess):
                peak = max(peak, process.memory_info().rss)
            time.sleep(0.02)
        out.seek(0)
        log.seek(0)
        if process.returncode:
            raise RuntimeError(f"{shlex.join(command)} failed:\n{log.read()}")
        after = os.times()
        used = after.children_user + after.children_system - before.children_user - before.children_system
        return Measured(out.read(), used, peak / 1e6)
