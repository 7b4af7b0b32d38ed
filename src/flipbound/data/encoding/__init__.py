"""Tables to features."""
