"""The limits of double precision that both checkers allow for."""

import numpy as np

EPSILON = float(np.finfo(np.float64).eps)
UNDERFLOW = 1e-290  # more than any sum of products can lose to underflow
