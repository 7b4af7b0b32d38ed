"""Plots, and the page that a validator hands over. Each question supplies its own words: see content.py."""

REPORT = "report.html"  # the page's name in a run folder
