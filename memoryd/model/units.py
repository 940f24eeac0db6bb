"""Durations, times and sizes, as people write and read them."""

import re
from datetime import UTC, datetime

_UNITS = {
    name: seconds
    for seconds, names in {
        0.001: "ms",
        1: "s sec secs second seconds",
        60: "m min mins minute minutes",
        3600: "h hr hrs hour hours",
        86400: "d day days",
        604800: "w week weeks",
    }.items()
    for name in names.split()
}
_TERM = r"([0-9]{1,15}(?:\.[0-9]{1,9})?) *([a-z]+) *"
DAY = 86400
WEEK = 7 * DAY
_MOMENT = re.compile(
    r"""\d{4} -? (?: \d\d -? \d\d | W\d\d (?: -? \d )? )
    (?: [^-+\d] \d\d (?: :? \d\d (?: :? \d\d (?: [.,] \d+ )? )? )?
        (?: \ ? (?: Z | [-+] \d\d (?: :? [0-5]\d ){0,2} ) )? )?""",
    re.VERBOSE,
)
MAX_SECONDS = 1000 * 365 * DAY


def parse_duration(value: object) -> float:
    """Seconds in `30s`, `1h30m` or `90 days`. Only 0 needs no unit. Raises ValueError."""
    text = str(value).strip()
    if text == "0":
        return 0
    # "6M" may mean months, so a lone capital M isn't read as minutes.
    if isinstance(value, str) and not re.search(r"M(?![A-Za-z])", text):
        terms = re.findall(_TERM, text.lower())
        if re.fullmatch(f"(?:{_TERM})+", text.lower()) and all(u in _UNITS for _, u in terms):
            seconds = sum(float(number) * _UNITS[unit] for number, unit in terms)
            if seconds <= MAX_SECONDS:
                return seconds
            raise ValueError(f"{value!r} is more than 1,000 years; write 0 for never")
    raise ValueError(f"{value!r} isn't a duration; write one with a unit, like 30s, 1h30m or 90d")


def show_duration(seconds: float) -> str:
    """The two largest units, such as `3d4h`."""
    if 0 < seconds < 1:
        return f"{seconds * 1000:.0f}ms"
    left = int(max(seconds, 0))
    for large, small in "dh", "hm", "ms":
        count, rest = divmod(left, int(_UNITS[large]))
        if count:
            rest //= int(_UNITS[small])
            return f"{count}{large}{rest}{small}" if rest else f"{count}{large}"
    return f"{left}s"


def show_time(seconds: float) -> str:
    """RFC 3339, in UTC."""
    return datetime.fromtimestamp(seconds, UTC).isoformat(timespec="milliseconds")[:-6] + "Z"


def parse_moment(text: str) -> datetime:
    """Raises ValueError. Python alone takes the `+01:00` of `2026-03-04+01:00` for a time."""
    if not _MOMENT.fullmatch(text):
        raise ValueError("it isn't in ISO 8601's form")
    return datetime.fromisoformat(text)


def refuse_grouped_digits(text: str) -> None:
    """`1.000` is a thousand in much of the world, and one elsewhere."""
    if re.search(r"(?<![\d.])[1-9]\d{0,2}\.\d{3}(?!\d)", text):
        raise ValueError(f"{text!r} may mean thousands or a fraction; write it like 1000 or 1.5")


def show_size(size: float) -> str:
    for unit in ("B", "kB", "MB", "GB"):
        if size < 1000:
            return f"{size:.0f} B" if unit == "B" else f"{size:.1f} {unit}"
        size /= 1000
    return f"{size:.1f} TB"


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def quoted(word: str) -> str:
    """For a command that the reader may paste into a shell."""
    import shlex

    if word.isprintable():
        return shlex.quote(word)
    spelled = (c if c.isprintable() and c not in "\\'" else _as_bytes(c) for c in word)
    return f"$'{''.join(spelled)}'"


def _as_bytes(char: str) -> str:
    errors = "surrogateescape" if "\udc80" <= char <= "\udcff" else "surrogatepass"
    return "".join(f"\\x{byte:02x}" for byte in char.encode(errors=errors))


def printable(text: str) -> str:
    """Spell out what could end a line or steer a terminal."""
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)
