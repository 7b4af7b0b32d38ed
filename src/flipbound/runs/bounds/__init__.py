"""Runs of the question about all planes."""
