"""Speed and tightness on public data. Run ``python -m benchmarks --help`` from the project's root."""
