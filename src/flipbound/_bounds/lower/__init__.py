"""Lower bounds: searches for conflicts, and their packing."""
