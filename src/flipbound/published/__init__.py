"""The papers' methods as printed, for reference and comparison."""
