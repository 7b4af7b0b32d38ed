"""Runs of the question about one model."""
