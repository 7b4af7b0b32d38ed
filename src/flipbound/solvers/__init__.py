"""Numerical tools under both search and proof. Nothing they return is trusted."""
