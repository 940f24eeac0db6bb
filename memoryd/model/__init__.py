"""Names, rules and decisions. Nothing here does I/O."""

VERSION = "0.2.0"
