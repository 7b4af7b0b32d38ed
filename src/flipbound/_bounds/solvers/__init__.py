"""Linear algebra and linear programs for both searches."""
