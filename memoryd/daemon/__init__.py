"""The running daemon: settings, logs, the socket, and background work."""

import importlib
import sys

# structlog would load rich and pygments, 5 MB, for tracebacks of a kind that we never log.
if "rich" not in sys.modules:
    sys.modules["rich"] = None  # type: ignore[assignment]
    importlib.import_module("structlog")
    del sys.modules["rich"]
