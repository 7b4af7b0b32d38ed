"""``python -m flipbound``."""

from .cli.app import main

main()
