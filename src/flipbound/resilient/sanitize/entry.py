"""The one way into `sanitize`, for Python and for the command."""

import numpy as np

from flipbound.data.dataset import Dataset, numeric_columns
from flipbound.resilient.sanitize.neighbours import opposition, outvoted
from flipbound.resilient.sanitize.options import SanitizeOptions
from flipbound.resilient.sanitize.results import Sanitized


def run_sanitize(dataset: Dataset, options: SanitizeOptions) -> Sanitized:
    scaled = numeric_columns(dataset.encoding) if options.scale else np.arange(0)
    shares = opposition(dataset.X, dataset.y, options.k, scaled)
    changed = outvoted(shares, options.threshold)
    return Sanitized(changed, shares[changed], dataset)
