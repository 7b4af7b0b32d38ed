"""RobustRange's Algorithm 1, as a method of `bounds`."""
