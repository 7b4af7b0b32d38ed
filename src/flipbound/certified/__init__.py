"""Classifiers whose every prediction is a vote, and so comes with a certificate. See docs/certified.md."""
