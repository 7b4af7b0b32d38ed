import pytest

from flipbound.data.files import from_files
from flipbound.data.options import TableOptions


@pytest.fixture
def save(tmp_path):
    """Write text or bytes to a file of this name, exactly as given."""

    def write(content, name="train.csv"):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return write


@pytest.fixture
def read(save):
    """Read training and target files given by their content; the label column is y."""

    def run(train, targets=None, **options):
        target_path = None if targets is None else save(targets, "targets.csv")
        return from_files(save(train), target_path, TableOptions(**{"label": "y", **options}))

    return run
