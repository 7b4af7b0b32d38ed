"""All planes: alternates search and proof for one interval."""
