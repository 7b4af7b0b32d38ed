"""Evidence about one model, and its checker. It fits nothing. See docs/audit-evidence.md."""
