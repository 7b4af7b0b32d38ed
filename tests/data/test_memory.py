import psutil
import pytest

from flipbound.data import memory
from flipbound.data.errors import InputError


@pytest.fixture
def container(tmp_path, monkeypatch):
    """A control group with 2 MB in use, half of it cache."""
    monkeypatch.setattr(memory, "CGROUPS", [(tmp_path, *memory.CGROUPS[0][1:])])
    (tmp_path / "memory.current").write_text("2000000\n")
    (tmp_path / "memory.stat").write_text("anon 1000000\ninactive_file 1000000\n")
    return (tmp_path / "memory.max").write_text


def test_a_container_limit_counts(container):
    container("5000000\n")
    memory.require_memory(4e6, "This", "Shrink it.")
    with pytest.raises(InputError, match=r"^This needs about 6 MB of memory, but 4 MB is available. Shrink it.$"):
        memory.require_memory(6e6, "This", "Shrink it.")
    container("max\n")
    memory.require_memory(6e6, "This", "Shrink it.")


@pytest.mark.skipif(not hasattr(psutil, "RLIMIT_AS"), reason="no address-space limit here")
def test_an_address_space_limit_counts(monkeypatch):
    monkeypatch.setattr(psutil.Process, "rlimit", lambda self, _: (self.memory_info().vms + 5_000_000, -1))
    with pytest.raises(InputError, match="but 5 MB"):
        memory.require_memory(6e6, "This", "Shrink it.")


def test_a_file_is_refused_before_it_is_parsed(container, read):
    container("2000000\n")
    with pytest.raises(InputError, match=r"Reading train.csv needs about 7 MB"):
        read("x,y\n" + "1,a\n2,b\n" * 50_000)
