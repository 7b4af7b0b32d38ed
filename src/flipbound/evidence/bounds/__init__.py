"""The checker of `bounds`. It has no solver; docs/evidence.md is its specification."""
