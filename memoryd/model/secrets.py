"""Recognising keys and tokens by their shapes. What is found is told by its kind, never its value.

Each shape has its vendor's prefix, or a word that says what it is. Randomness alone doesn't count,
since hashes and ids are as random as keys, and notes are full of them.
"""

import re
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from typing import NamedTuple

from memoryd.model.decoding import NotText, decode

_PLACEHOLDER = r"(?![$<{%*\[(]|(?i:pass(?:word)?|secret|token|pw|pwd|x+|\.+|changeme|redacted)@)"
_MIXED = r"(?=[\w+/=-]{0,200}[a-z])(?=[\w+/=-]{0,200}[A-Z])(?=[\w+/=-]{0,200}\d)"
_SHAPES = {
    "a private key": r"-----BEGIN (?:[A-Z0-9]+ )*PRIVATE KEY(?: BLOCK)?-----"
    r"|AGE-SECRET-KEY-1\w{58}",
    "an AWS access key": r"(?:AKIA|ASIA)[A-Z0-9]{16}(?![A-Za-z0-9])",
    "a GitHub token": r"gh[pousr]_[A-Za-z0-9]{30}|github_pat_\w{30}",
    "a GitLab token": r"gl(?:pat|dt|rt|ptt)-[\w-]{20}",
    "a Slack token": r"x(?:ox[abeprs]|app)-\d[\w-]{9}",
    "a webhook's address": r"hooks\.slack\.com/services/T\w{1,20}/B\w{1,20}/\w{20}"
    r"|discord(?:app)?\.com/api/webhooks/\d{15,22}/[\w-]{30}",
    "an Anthropic key": r"sk-ant-(?:[a-z]+\d\d-[\w-]{20}|\w{30})",
    "an OpenAI key": r"sk-(?:proj|svcacct|admin)-[\w-]{30}|sk-(?:or-v1-)?[A-Za-z0-9]{32}",
    "a Google key": r"AIza[\w-]{35}|GOCSPX-[\w-]{28}|ya29\.[\w-]{30}",
    "a Stripe key": r"[rs]k_(?:live|test)_[A-Za-z0-9]{20}|whsec_[A-Za-z0-9]{30}",
    "an npm token": r"npm_[A-Za-z0-9]{36}",
    "a PyPI token": r"pypi-AgE[\w-]{40}",
    "a Hugging Face token": r"hf_[A-Za-z0-9]{34}",
    "a SendGrid key": r"SG\.[\w-]{22}\.[\w-]{43}",
    "a DigitalOcean token": r"do[opr]_v1_[0-9a-f]{64}",
    "a Vault token": r"hv[sb]\.[\w-]{24}",
    "a Telegram bot's token": r"\d{8,10}:AA[\w-]{33}",
    "an Azure storage key": r"AccountKey=[A-Za-z0-9+/]{60}",
    "a JSON web token": r"eyJ[\w-]{10,4000}\.eyJ[\w-]{10,16000}\.[\w-]{10}",
    "a password in a URL": rf"[a-z][a-z0-9+]{{1,20}}://[^\s:/@]{{0,100}}:"
    rf"{_PLACEHOLDER}[^\s/@]{{4,200}}@\w",
    "a bearer token": rf"Bearer {_MIXED}[\w+/=.-]{{24}}",
    "a key or a password": r"(?i:(?:api|access|secret|private)[_ -]?key|secret|token|password)"
    rf"""["']? ?[:=] ?["']?{_MIXED}[\w+=-][\w+/=-]{{19}}""",
}
_KINDS = {f"k{number}": kind for number, kind in enumerate(_SHAPES)}
_ANY = re.compile(
    # After anything but a letter or a digit, unless that ends an escape of JSON or of a URL.
    r"(?:(?<![A-Za-z0-9])|(?<=\\[nrt])|(?<=%[0-9A-Fa-f]{2})|(?<=\\u[0-9A-Fa-f]{4}))"
    rf"(?:{'|'.join(f'(?P<{k}>{_SHAPES[kind]})' for k, kind in _KINDS.items())})",
    re.ASCII,
)
_MAY_BE = re.compile(r"[\w+/=-]{16}|PRIVATE KEY|://\S{0,301}@|x[ao]\w\w-", re.ASCII)
"""Every shape has one of these, and few lines of prose do. It spares them the slower search."""
_LONGEST = 32_000
"""No shape is longer."""


class Secret(NamedTuple):
    """Where something that looks like one is."""

    place: str
    """A file's path, or `record ID`."""
    line: int | None
    kind: str

    def __str__(self) -> str:
        where = f"line {self.line} of {self.place}" if self.line else self.place
        return f"{where} seems to hold {self.kind}"


def kind_in(text: str) -> str | None:
    found = _MAY_BE.search(text) and _ANY.search(text)
    return _KINDS[found.lastgroup or ""] if found else None


def lines_of(content: bytes) -> list[str]:
    """The shapes are ASCII, so the rest may be anything."""
    with suppress(NotText):
        return decode(content).split("\n")
    return content.decode("latin-1").split("\n")


def lines_in_chunks(chunks: Iterable[bytes]) -> Iterator[str]:
    """For a file too large to hold. Of a very long line, only a secret and the end are kept."""
    rest = ""
    for chunk in chunks:
        if b"\n" in chunk:
            *whole, rest = (rest + chunk.decode("latin-1")).split("\n")
            yield from whole
        else:  # Splitting again would take as long as the line has grown.
            rest += chunk.decode("latin-1")
        if len(rest) > 2 * _LONGEST:
            found = _MAY_BE.search(rest) and _ANY.search(rest)
            rest = f"{found[0] if found else ''} {rest[-_LONGEST:]}"
    yield rest


def find(path: str, lines: Iterable[str], known: Collection[str] = ()) -> Iterator[Secret]:
    """The first in each line, other than the `known` lines."""
    for number, line in enumerate(lines, 1):
        if line not in known and (kind := kind_in(line)):
            yield Secret(path, number, kind)
