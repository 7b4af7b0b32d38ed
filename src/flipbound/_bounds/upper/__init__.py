"""Upper bounds: searches for hyperplanes with few errors."""
