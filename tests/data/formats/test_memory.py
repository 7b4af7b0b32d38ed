import gzip
import io

import numpy as np
import psutil
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from flipbound.data.files import from_files
from flipbound.data.options import TableOptions
from flipbound.errors import InputError
from flipbound.utils import memory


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
    with pytest.raises(InputError, match=r"Reading train.csv needs about 35 MB"):
        read("x,y\n" + "1,a\n2,b\n" * 50_000)


def many_short_rows():
    return gzip.compress(b"x,y\n" + b"1,a\n2,b\n" * 250_000)


def bytes_that_become_doubles():
    out = io.BytesIO()
    np.savez_compressed(out, X=np.zeros((10_000, 1000), np.uint8), y=np.arange(10_000) % 2)
    return out.getvalue()


def one_long_text_repeated():
    out, codes = io.BytesIO(), np.zeros(10_000, np.int32)
    table = pa.table({"x": pa.DictionaryArray.from_arrays(codes, ["a" * 10_000]), "y": codes})
    pq.write_table(table, out, store_schema=False)
    return out.getvalue()


@pytest.mark.parametrize(
    ("name", "content"),
    [("a.csv.gz", many_short_rows), ("a.npz", bytes_that_become_doubles), ("a.parquet", one_long_text_repeated)],
)
def test_a_small_file_that_expands_past_memory_is_refused_by_its_reader(container, save, name, content):
    container("100000000\n")
    with pytest.raises(InputError, match=f"^Reading .*{name} needs about"):
        from_files(save(content(), name), None, TableOptions(label="y"))
