"""The daemon's methods as commands see them: checked by mypy, and free to import.

Building the dataclasses of `model.api` would take a large part of a short command's time. So only
mypy sees them, and at run time light stand-ins take their place:

    reply = call(api.host.Show(store="coder"))
    print(reply.path)

Give parameters by keyword. A reply has its dataclass's fields, but is no instance of it.
"""

from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple, cast

from memoryd.wire import Message

__all__ = ["Call", "Reply", "admin", "as_dict", "changes", "history", "host", "records"]


class Call(NamedTuple):
    """Stands in for a request."""

    method: str
    parameters: Message


class Reply(dict[str, Any]):
    """Stands in for a reply: a JSON object whose keys can be read as attributes."""

    def __getattr__(self, name: str) -> Any:
        if name not in self:
            raise AttributeError(name)
        return _with_attributes(self[name])


def as_dict(reply: object) -> Message:
    """A reply, or a part of one, as the JSON object that it came as."""
    return cast(Reply, reply)


def _with_attributes(value: Any) -> Any:
    if isinstance(value, list):
        return [_with_attributes(each) for each in value]
    if isinstance(value, dict):
        return Reply({key: _with_attributes(each) for key, each in value.items()})
    return value


class _Interface:
    """Stands in for a module of `model.api`."""

    def __init__(self, name: str) -> None:
        self._name = name

    def __getattr__(self, method: str) -> object:
        return partial(_call, f"io.memoryd.{self._name}.{method}")


def _call(method: str, /, **parameters: Any) -> Call:
    return Call(method, parameters)


if TYPE_CHECKING:
    from memoryd.model.api import admin, changes, history, host, records
else:
    admin = _Interface("Admin")
    changes = _Interface("Changes")
    history = _Interface("History")
    host = _Interface("Host")
    records = _Interface("Records")
