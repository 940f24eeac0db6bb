"""The `memoryd` command: the commands in `commands/`, and beside it what they share."""

import gc
import sys


def main() -> None:
    # Imports leave no garbage. Looking for it, then and at exit, takes a sixth of a short command.
    gc.disable()
    from memoryd.cli.commands import memoryd

    gc.freeze()
    gc.enable()
    # So that a path that isn't UTF-8 can always be printed.
    if hasattr(sys.stdout, "reconfigure"):
        sys.stdout.reconfigure(errors="backslashreplace")
    memoryd(prog_name="memoryd")
