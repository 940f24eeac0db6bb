"""The flags in a log. A spreadsheet or a database's export may have saved them as text."""

_OFF = "", "0", "0.0", "false", "null", "none"


def is_on(flag: object) -> bool:
    return flag.strip().lower() not in _OFF if isinstance(flag, str) else bool(flag)
