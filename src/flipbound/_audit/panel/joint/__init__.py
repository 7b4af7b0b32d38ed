"""An audit of a list of models, for one set that changes them all."""
