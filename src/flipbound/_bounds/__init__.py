"""`bounds`: label-flip robustness over all hyperplanes. Nothing here is trusted; evidence/bounds checks it."""
