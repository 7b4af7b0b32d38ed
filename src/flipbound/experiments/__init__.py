"""The two papers' experiments, to run again on their data or on yours."""
