"""One classifier: the plane with the fewest errors, under caps if asked, and its proven interval."""
