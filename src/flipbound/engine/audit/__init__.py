"""One model: a finding for each target, confirmed by a refit and passed by the checker."""
