"""Shorten numbers before they are checked and stored."""

import numpy as np


def rounded(values: np.ndarray, digits: int) -> np.ndarray:
    """To this many significant digits, as the doubles that JSON writes briefly."""
    with np.errstate(all="ignore"):
        places = np.clip(digits - 1 - np.floor(np.log10(np.abs(values))), 0, 22)
        return np.rint(values * 10.0**places) / 10.0**places
