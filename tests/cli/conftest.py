import os
from pathlib import Path

import pytest

from flipbound.cli.app import run


@pytest.fixture
def flip(tmp_path, monkeypatch, capsys):
    """Runs a command in a folder with train.csv and targets.csv, and gives its status, output and messages."""
    monkeypatch.chdir(tmp_path)
    rows = (f"r{i},{i * 7 % 24},{'ab'[i % 2]},{'yes' if (i * 7 % 24 > 11) != (i == 5) else 'no'}\n" for i in range(24))
    umask = os.umask(0o022)
    Path("train.csv").write_text("key,size,kind,y\n" + "".join(rows))
    Path("targets.csv").write_text("key,size,kind,y\nt0,3,a,no\nt1,20,b,yes\n")
    yield lambda line: (run(line.split()), *capsys.readouterr())
    os.umask(umask)
