"""Plots, and the page that a validator hands over."""
