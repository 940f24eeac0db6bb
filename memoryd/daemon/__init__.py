"""The running daemon: settings, logs, the socket, and background work."""
