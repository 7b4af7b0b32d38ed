"""Training and target files to a Dataset."""

from pathlib import Path

import numpy as np

from flipbound.data.dataset import Dataset
from flipbound.data.options import TableOptions
from flipbound.data.parts import Parts, read_parts

__all__ = ["TableOptions", "from_files"]


def from_files(train: Path, targets: Path | None, options: TableOptions) -> Dataset:
    """Read, check and encode a training file and, from it or from a second file, the targets."""
    return from_parts(read_parts(train, targets, options))


def from_parts(parts: Parts) -> Dataset:
    features = parts.encoded()
    return Dataset(
        X=features.X,
        y=(2 * parts.y - 1).astype(np.int8),
        classes=(parts.classes[0], parts.classes[1]),
        row_ids=parts.row_ids,
        targets=features.targets,
        desired=(2 * parts.desired - 1).astype(np.int8),
        target_ids=parts.target_ids,
        feature_names=features.names,
        notes=parts.notes + features.notes,
        encoding=features.encoding,
        source=parts.source,
        positions=parts.positions,
    )
