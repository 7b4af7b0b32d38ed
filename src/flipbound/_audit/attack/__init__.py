"""Upper bounds: searches for a set of changes that tips the user's model."""
