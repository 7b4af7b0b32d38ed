"""Witnesses, proofs and their checker: the only code a bound depends on. See docs/reference/evidence.md."""
