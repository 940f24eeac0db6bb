"""The settings, with their defaults. Each field's docstring is its documentation."""

import re
import unicodedata
from fnmatch import fnmatchcase
from typing import Annotated, Literal, TypeVar

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ByteSize,
    ConfigDict,
    Field,
    SecretStr,
)

from memoryd.model.api.host import PolicyInForce
from memoryd.model.errors import InvalidArgument, InvalidName
from memoryd.model.names import Kind, StoreName
from memoryd.model.runtimes import Runtime
from memoryd.model.shipped_runtimes import SHIPPED
from memoryd.model.units import parse_duration, refuse_grouped_digits

T = TypeVar("T")


def _whole_size(value: object) -> object:
    """pydantic stops at the first character that it doesn't expect, and ignores the rest."""
    if isinstance(value, str) and not re.fullmatch(r"\s*[0-9]+(\.[0-9]+)?\s*[A-Za-z]*\s*", value):
        raise ValueError(f"{value!r} isn't a size; write one with no comma, like 1000MB or 1.5GB")
    if isinstance(value, str | float) and re.fullmatch(r"\s*\d*\.\d*[1-9]\d*\s*[Bb]?", str(value)):
        raise ValueError(f"{value!r} isn't a whole number of bytes; give it a unit, like 1.5GB")
    return _not_a_switch(value)


def _not_a_switch(value: object) -> object:
    if isinstance(value, bool):
        raise ValueError("expected a number, not true or false")
    if isinstance(value, str):
        refuse_grouped_digits(value)
    return value


def _whole_duration(value: object) -> float:
    if isinstance(value, str):
        refuse_grouped_digits(value)
    return parse_duration(value)


Duration = Annotated[float, BeforeValidator(_whole_duration)]
Size = Annotated[ByteSize, BeforeValidator(_whole_size), Field(ge=0)]
Whole = Annotated[int, BeforeValidator(_not_a_switch), Field(ge=0)]
Count = Annotated[int, BeforeValidator(_not_a_switch), Field(gt=0)]
Text = Annotated[str, Field(min_length=1)]


def written(default: str) -> object:
    """A default in the form in which a user would write it."""
    return Field(default=default, validate_default=True)


class Section(BaseModel):
    """A table of settings, which refuses keys that it doesn't know."""

    model_config = ConfigDict(extra="forbid", frozen=True, use_attribute_docstrings=True)


class PruneSettings(Section):
    """When idle stores go to the trash, and when the trash is emptied."""

    retention: Annotated[Duration, written("90d")]
    """A store idle for this long goes to the trash. 0 turns off pruning and the trash's expiry."""
    conversation_retention: Annotated[Duration, written("14d")]
    """The same for a conversation's store. 0 keeps them for good."""
    interval: Annotated[Duration, written("2h")]
    """How often the daemon prunes by itself. With 0, only `memoryd prune` does."""
    trash_grace: Annotated[Duration, written("14d")]
    """How long a pruned store, or the losing side of a conflict, is kept. 0 keeps them for good."""


class HistorySettings(Section):
    """How much history each store keeps."""

    keep_last: Count = 50
    """Keep this many of the newest snapshots, and as many of those that tasks began from."""
    keep_daily: Whole = 14
    """Also keep the last snapshot of this many days."""
    keep_weekly: Whole = 8
    """Also keep the last snapshot of this many weeks."""
    keep_changes: Annotated[Duration, written("90d")]
    """How long a change can be shown and reverted. A held one stays. 0 is for ever."""
    max_size: Annotated[Size, written("256MB")]
    """Past this, a store's oldest snapshots and changes go. 0 is no limit."""
    max_file_size: Annotated[Size, written("32MB")]
    """A larger file is left out of history, and reported as not covered."""


class RecordsSettings(Section):
    """The upkeep of records."""

    expiry_interval: Annotated[Duration, written("10m")]
    """How often expired records are deleted. They are invisible from the moment they expire."""
    scratch_retention: Annotated[Duration, written("7d")]
    """How long after its last write a task's scratch goes, if it has no lease. 0 is never."""


class SearchSettings(Section):
    """Search by meaning."""

    model: Text | None = None
    """An ONNX embedding model for search by meaning: a folder, or a name at Hugging Face."""


class Limits(Section):
    """Bounds on requests, migrations and the disk."""

    request_size: Annotated[Size, Field(ge=4096), written("16MB")]
    """The largest request."""
    connections: Count = 1024
    """The most open connections. At the limit, the one that has been idle longest is closed."""
    threads: Annotated[Count, Field(ge=4)] = 40
    """The most threads that answer requests and do the background work."""
    waiting: Count = 512
    """The most requests that wait for one store, and at most half the connections."""
    buffered: Annotated[Size, written("64MB")]
    """The most bytes of requests and replies that all connections hold, besides 64 kB each."""
    batch_steps: Count = 20_000
    """The most steps in one batch of records."""
    stall: Annotated[Duration, Field(gt=0), written("30s")]
    """How long a client may take to finish sending a request, or to read a reply."""
    migration_files: Count = 100_000
    """The most files and folders in one migration or import."""
    migration_size: Annotated[Size, written("10GB")]
    """The most bytes in one migration or import."""
    migration_depth: Annotated[Count, Field(le=200)] = 64
    """The deepest nesting of folders in one migration or import."""
    store_size: Annotated[Size, written("100MB")]
    """A store whose files pass this size draws warnings. Nothing is deleted. 0 is no limit."""
    min_free: Annotated[Size, written("256MB")]
    """Migrations and imports are refused if they would leave less room than this, or than a
    twentieth of the disk if that is smaller."""
    events: Count = 100_000
    """How many events `memoryd events` keeps."""


class HubSettings(Section):
    """The PostgreSQL database through which hosts share stores."""

    url: SecretStr | None = None
    """A PostgreSQL URL, through which hosts share their stores."""
    namespace: Annotated[str, Field(pattern=r"^[\w.-]{1,64}$")] = "default"
    """Only hosts with the same namespace share."""
    timeout: Annotated[Duration, Field(gt=0), written("2s")]
    """How long a mount or a read waits for the hub before it goes on with local memory."""
    interval: Annotated[Duration, Field(gt=0), written("30s")]
    """How often the daemon asks the hub for other hosts' erasures."""
    retention: Annotated[Duration, written("0")]
    """The hub destroys its copy of a store that no host has used for this long."""


class MetricsSettings(Section):
    """The file that metrics are written to."""

    file: Text | None = None
    """A file to keep the metrics in, for node_exporter's textfile collector."""
    interval: Annotated[Duration, written("30s")]
    """How often that file is written."""


class LogSettings(Section):
    """What the log holds, and in which form."""

    level: Literal["debug", "info", "warning", "error"] = "info"
    """The least important events to log: debug, info, warning or error."""
    format: Literal["auto", "json", "text"] = "auto"
    """json or text; auto is text on a terminal and JSON lines anywhere else."""


def _full_name(pattern: str) -> str:
    """A plain `coder` means that store, as it does in a command."""
    if re.search(r"(?<!\[),", pattern):
        raise ValueError("it is no list. Give each name a policy, or write [,] for a name's comma")
    if any(char in pattern for char in "*?["):
        return unicodedata.normalize("NFC", pattern)
    try:
        return str(StoreName.parse(pattern))
    except InvalidName as error:
        raise ValueError(str(error).rstrip(".")) from None


class Policy(Section):
    """Rules for some stores. For each key, the first policy that matches and sets it wins."""

    stores: Annotated[Text, AfterValidator(_full_name)]
    """A pattern of full names, such as `ci-*` or `*/research`. A `*` matches `/` too."""
    retention: Duration | None = None
    """In place of prune.retention and prune.conversation_retention. 0 keeps them for good."""
    quota: Size | None = None
    """Past this much of the disk, a store refuses writing mounts and adds. 0 is no limit."""
    review: bool | None = None
    """Whether every writing mount is a review."""
    secrets: Literal["warn", "hold", "off"] | None = None
    """What to do about a key or a token that a task saves. The default is warn."""


def _over_shipped(given: object) -> object:
    """A table named after a shipped runtime changes only the keys that it has."""
    if not isinstance(given, dict):
        return given
    return {
        name: vars(SHIPPED[name]) | table if name in SHIPPED and isinstance(table, dict) else table
        for name, table in given.items()
    }


class Settings(Section):
    """All of the daemon's settings."""

    state_dir: Text | None = None
    """Where the stores are kept. The default is $XDG_STATE_HOME/memoryd."""
    socket: Text | None = None
    """Where the daemon listens. The default is $XDG_RUNTIME_DIR/memoryd.sock."""
    autostart: bool = True
    """Whether `run` and `mcp` start the user's daemon, when no socket is set and none answers."""
    prune: PruneSettings = PruneSettings.model_validate({})
    history: HistorySettings = HistorySettings.model_validate({})
    records: RecordsSettings = RecordsSettings.model_validate({})
    search: SearchSettings = SearchSettings()
    limits: Limits = Limits.model_validate({})
    hub: HubSettings = HubSettings.model_validate({})
    log: LogSettings = LogSettings()
    metrics: MetricsSettings = MetricsSettings.model_validate({})
    runtimes: Annotated[dict[str, Runtime], BeforeValidator(_over_shipped)] = Field(default={})
    policy: list[Policy] = []

    def usual_retention(self, kind: Kind) -> float:
        if kind == "conversation":
            return self.prune.retention and self.prune.conversation_retention
        return self.prune.retention

    def policy_of(self, name: StoreName) -> PolicyInForce:
        matching = [each for each in self.policy if fnmatchcase(str(name), each.stores)]

        def first(key: str, default: T) -> T:
            values = (getattr(each, key) for each in matching)
            return next((value for value in values if value is not None), default)

        return PolicyInForce(
            retention_seconds=first("retention", self.usual_retention(name.kind)),
            quota_bytes=int(first("quota", 0)),
            review=first("review", False),
            secrets=first("secrets", "warn"),
        )

    @property
    def every_runtime(self) -> dict[str, Runtime]:
        return SHIPPED | self.runtimes

    def runtime(self, name: str) -> Runtime:
        if name not in (known := self.every_runtime):
            raise InvalidArgument(f"there is no runtime {name!r}. Use one of: {', '.join(known)}.")
        return known[name]
