"""Lower bounds: searches for proofs. Their values are hints until checked."""
