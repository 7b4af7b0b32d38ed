"""Upper bounds: searches for a plane with few wrong rows. Their counts are hints until checked."""
