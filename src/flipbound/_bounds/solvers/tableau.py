"""The one operation that both vertex walks share."""

import numpy as np

from flipbound.utils.jit import subroutine


@subroutine
def pivot(tableau: np.ndarray, row: int, column: int) -> None:
    """Gauss-Jordan step, in place. The column becomes exactly a unit vector."""
    source = tableau[row]
    inverse = 1.0 / source[column]
    for j in range(len(source)):
        source[j] *= inverse
    source[column] = 1.0
    # One loop over all rows would not be vectorised: the compiler would see that it may write to the source.
    for first, last in ((0, row), (row + 1, len(tableau))):
        for i in range(first, last):
            line, factor = tableau[i], tableau[i, column]
            if factor != 0:
                for j in range(len(source)):
                    line[j] -= factor * source[j]
                line[column] = 0.0
