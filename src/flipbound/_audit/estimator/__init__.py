"""The user's model: what it is, what can be proved of it, and how to fit it again."""
