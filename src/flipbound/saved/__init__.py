"""Models that keep their encoding and can be saved: the resilient and the certified ones."""
