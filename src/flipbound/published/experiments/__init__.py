"""The two papers' evaluations."""
