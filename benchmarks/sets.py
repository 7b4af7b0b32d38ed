"""The data sets, read as the command reads them."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from flipbound.data.files import from_files
from flipbound.data.options import TableOptions


@dataclass(frozen=True)
class Case:
    train: str
    targets: str | None
    options: TableOptions
    large: bool = False  # a peer needs many seconds for each target

    def load(self, folder: Path) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        """Rows, labels, targets and the classes opposite to theirs."""
        data = from_files(folder / self.train, folder / self.targets if self.targets else None, self.options)
        return data.X, data.y, data.targets, data.desired


CASES = {
    "pendigits_4_0": Case("pendigits_4_0.train.csv", "pendigits_4_0.test.csv", TableOptions(label="digit")),
    "letter_d_o": Case("letter_d_o.train.csv", "letter_d_o.test.csv", TableOptions(label="letter")),
    "census_kdd": Case("census_kdd.npz", None, TableOptions(limit=512), large=True),
    "fashion_pullover_shirt": Case("fashion_pullover_shirt.npz", None, TableOptions(limit=512), large=True),
    "sst2_bert": Case("sst2_bert.npz", None, TableOptions(limit=512), large=True),
}
