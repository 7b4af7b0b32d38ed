"""Lower bounds: searches for certificates that the checker will pass."""
