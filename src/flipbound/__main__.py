"""``python -m flipbound``."""

from flipbound.cli.app import main

main()
