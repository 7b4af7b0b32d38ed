"""`transfer`: whether the flips of a run move real learners."""
