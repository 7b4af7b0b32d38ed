"""The one operation that both vertex walks share."""

import numpy as np

from flipbound._bounds.solvers.jit import compiled


@compiled
def pivot(tableau: np.ndarray, row: int, column: int) -> None:
    """Gauss-Jordan step, in place. The column becomes exactly a unit vector."""
    source = tableau[row]
    inverse = 1.0 / source[column]
    for j in range(len(source)):
        source[j] *= inverse
    source[column] = 1.0
    for i in range(len(tableau)):
        factor = tableau[i, column]
        if i != row and factor != 0:
            line = tableau[i]
            for j in range(len(source)):
                line[j] -= factor * source[j]
            line[column] = 0.0
