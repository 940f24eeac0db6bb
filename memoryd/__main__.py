"""`python -m memoryd`, which is the `memoryd` command."""

from memoryd.cli import main

main()
