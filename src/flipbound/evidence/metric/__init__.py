"""The checker for `audit_metric`: how far one set of changes can take a figure of the whole model."""
