"""Store names, and the folders that they are kept in."""

import hashlib
import unicodedata
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Literal, Self
from urllib.parse import quote, unquote

from memoryd.model.errors import InvalidName

Kind = Literal["agent", "user", "conversation"]

DEFAULT_PROFILE = "default"
MAX_PART = 128
DEPTHS = {"agents": 2, "users": 1, "conversations": 3}
"""The top folder of each kind of store, and how many parts its names have."""


@dataclass(frozen=True, order=True)
class StoreName:
    """A store's checked name, and the folder that it stands for."""

    parts: tuple[str, ...]
    """(user,), (agent, profile) or (agent, profile, conversation)."""

    @classmethod
    @lru_cache(maxsize=1024)
    def parse(cls, text: str) -> Self:
        if text.startswith("@"):
            return cls((check_part(text[1:], "user"),))
        parts = text.split("/")
        if len(parts) > 3:
            raise InvalidName(
                "a store's name has at most three parts. "
                "Use AGENT, AGENT/PROFILE, AGENT/PROFILE/CONVERSATION or @USER."
            )
        if len(parts) == 1:
            parts.append(DEFAULT_PROFILE)
        return cls(tuple(map(check_part, parts, ("agent", "profile", "conversation"))))

    @classmethod
    def of_folder(cls, folder: str) -> Self | None:
        """The name that is kept in this folder, if the folder's path spells one out."""
        top, *parts = map(unquote, folder.split("/"))
        try:
            name = cls.parse(("@" if top == "users" else "") + "/".join(parts))
        except InvalidName:
            return None
        return name if name.folder == folder else None

    def __str__(self) -> str:
        return f"@{self.parts[0]}" if len(self.parts) == 1 else "/".join(self.parts)

    @property
    def kind(self) -> Kind:
        kinds: tuple[Kind, ...] = ("user", "agent", "conversation")
        return kinds[len(self.parts) - 1]

    @cached_property
    def folder(self) -> str:
        """Its path below `stores/` or `trash/`."""
        return "/".join([f"{self.kind}s", *map(_encode, self.parts)])

    @property
    def key(self) -> str:
        """A short stand-in for the name, fit for a file name."""
        return hashlib.sha256(str(self).encode()).hexdigest()[:16]


def fold(text: str) -> str:
    """Equal for names that differ only by case."""
    return unicodedata.normalize("NFC", unicodedata.normalize("NFD", text).casefold())


def check_part(text: str, role: str) -> str:
    part = unicodedata.normalize("NFC", text)
    if not part:
        fault = "is empty"
    elif len(part) > MAX_PART:
        fault = f"has {len(part)} characters, and the limit is {MAX_PART}"
    elif not part.isprintable():
        unprintable = next(char for char in part if not char.isprintable())
        fault = f"holds U+{ord(unprintable):04X}, which isn't printable"
    elif "/" in part:
        fault = "holds a '/'"
    elif part != part.strip():
        fault = "starts or ends with a space"
    elif part in (".", ".."):
        fault = f"can't be '{part}'"
    else:
        return part
    raise InvalidName(f"the {role}'s name {fault}. Choose another name.")


def _encode(part: str) -> str:
    # "~" is escaped everywhere else, so a shortened name can't equal a whole one.
    encoded = quote(part, safe="@+=,").replace("~", "%7E")
    if len(encoded) <= 255:
        return encoded
    return f"{encoded[:180]}~{hashlib.sha256(part.encode()).hexdigest()}"
