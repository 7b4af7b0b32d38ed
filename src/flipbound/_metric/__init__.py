"""`audit_metric`: what one set of changes can do to a figure of the whole model. It builds on an audit's families."""
