"""The checker of `audit`. It fits nothing; docs/reference/audit-evidence.md is its specification."""
