"""The checker of `audit`. It fits nothing; docs/audit-evidence.md is its specification."""
