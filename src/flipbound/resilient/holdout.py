"""Set some training rows aside for testing."""

from dataclasses import replace

import numpy as np

from flipbound.data.dataset import Dataset


def hold_out(data: Dataset, kept: np.ndarray, held: np.ndarray) -> Dataset:
    """The rows ``kept`` stay for training. The rows ``held`` become the targets, with their labels as ``desired``."""
    return replace(
        data,
        X=data.X[kept],
        y=data.y[kept],
        row_ids=tuple(data.row_ids[i] for i in kept),
        positions=data.positions[kept],
        targets=data.X[held],
        desired=data.y[held],
        target_ids=tuple(data.row_ids[i] for i in held),
    )
