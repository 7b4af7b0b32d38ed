"""The public functions: the user's data in, checked results out."""
