"""The kinds of model that an audit knows. Each says how it is attacked, and what is proved of it."""
