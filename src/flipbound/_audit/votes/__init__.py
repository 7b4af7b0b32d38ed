"""Audits of the certified classifiers, whose decisions are votes and need no objective."""
