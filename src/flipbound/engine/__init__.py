"""One interval: alternates search and proof, and hands on only what the checker passed."""
