"""Many targets: scheduling, results and the run folder."""
