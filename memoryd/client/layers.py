"""The methods of each layer of a store's records."""

from typing import Any, Unpack

from memoryd.client.fields import FactFields, Fields, Moment, Sensitive, as_parameters
from memoryd.client.plans import Bound, Plan, Via_co, call, planned
from memoryd.model.api import records as api
from memoryd.model.api.records import Record, Written
from memoryd.model.layer_names import Layer


class Records(list[Record]):
    """A list of records. `note` says why it may lack some, such as a read switch that is off."""

    note: str | None = None


def records_of(reply: api.RecordList) -> Records:
    found = Records(reply.records)
    found.note = reply.note
    return found


def _value(record: Record | None, default: Any) -> Any:
    if record is None:
        return default
    return record.body if record.text is None else record.text


class StoreView(Bound[Via_co]):
    """The base of `Store` and its layers: a connection, the store's name, and who is calling."""

    def __init__(self, connection: Via_co, name: str, caller: dict[str, Any]) -> None:
        self._connection = connection
        self.name = name
        self._caller = caller

    def _add(self, layer: Layer, text: str | None, fields: Fields, **more: Any) -> Plan[Written]:
        return call(
            api.Add(self.name, text, layer=layer, **as_parameters(fields), **more, **self._caller)
        )

    def _list(self, layer: Layer, **options: Any) -> Plan[Records]:
        return call(api.List(self.name, layer, **options, **self._caller), records_of)

    def _clear(self, layer: Layer, **options: Any) -> Plan[int]:
        request = api.Clear(self.name, layer, **options, **self._caller)
        return call(request, lambda reply: reply.count)


class Facts(StoreView[Via_co]):
    """The layer of lasting records: preferences, facts and observations."""

    @planned
    def add(
        self,
        text: str | None = None,
        *,
        body: Any = None,
        id: str | None = None,
        **fields: Unpack[FactFields],
    ) -> Plan[Written]:
        """Add a fact. With a `key`, it replaces the last that had it."""
        return self._add("fact", text, fields, body=body, id=id)

    @planned
    def get(
        self, id: str, *, sensitive: Sensitive = "redact", expired: bool = False
    ) -> Plan[Record | None]:
        """Get a fact by its id, or None."""
        request = api.Get(self.name, id, sensitive=sensitive, expired=expired)
        return call(request, lambda reply: reply.record)

    @planned
    def lookup(
        self,
        id: str | None = None,
        *,
        key: str | None = None,
        sensitive: Sensitive = "redact",
        expired: bool = False,
    ) -> Plan[api.Found]:
        """Get a fact by id or key, as `record`, with a `note` if it may be missing or stale."""
        return call(api.Get(self.name, id, key=key, sensitive=sensitive, expired=expired))

    @planned
    def update(
        self,
        id: str,
        text: str | None = None,
        *,
        body: Any = None,
        revision: int | None = None,
        **fields: Unpack[Fields],
    ) -> Plan[Written]:
        """Change a fact. With `revision`, it raises StaleRevision if someone else did so first."""
        more = as_parameters(fields) | self._caller
        return call(api.Update(self.name, id, text, body=body, revision=revision, **more))

    @planned
    def forget(self, id: str) -> Plan[bool]:
        """Delete a fact and its revisions."""
        return call(api.Forget(self.name, id, **self._caller), lambda reply: reply.count > 0)

    @planned
    def clear(self, category: str | None = None) -> Plan[int]:
        """Delete every fact, or those of one category."""
        return self._clear("fact", category=category)

    @planned
    def all(
        self,
        *,
        category: str | None = None,
        tag: str | None = None,
        limit: int | None = None,
        sensitive: Sensitive = "redact",
        expired: bool = False,
    ) -> Plan[Records]:
        """List the facts, newest first."""
        return self._list(
            "fact", category=category, tag=tag, limit=limit, sensitive=sensitive, expired=expired
        )

    @planned
    def categories(self) -> Plan[dict[str, int]]:
        """Count the facts of each category."""
        return call(api.Stats(self.name), lambda stats: stats.categories)

    @planned
    def set_preference(self, key: str, value: Any, **fields: Unpack[Fields]) -> Plan[Written]:
        """Keep a value under a key, in place of the last."""
        text, body = (value, None) if isinstance(value, str) and value.strip() else (None, value)
        return self._add("fact", text, {"category": "preferences", **fields}, key=key, body=body)

    @planned
    def preference(self, key: str, default: Any = None) -> Plan[Any]:
        """Get the value of a preference."""
        request = api.Get(self.name, key=key, sensitive="show")
        return call(request, lambda reply: _value(reply.record, default))

    @planned
    def revisions(self, id: str, *, sensitive: Sensitive = "redact") -> Plan[Records]:
        """List a fact as it is and as it was, newest first."""
        return call(api.Revisions(self.name, id, sensitive=sensitive), records_of)

    @planned
    def revert(self, id: str, revision: int) -> Plan[Written]:
        """Put an earlier revision back, as a new one."""
        return call(api.Revert(self.name, id, revision, **self._caller))


class Working(StoreView[Via_co]):
    """The layer of recent context."""

    @planned
    def add(
        self, text: str | None = None, *, body: Any = None, **fields: Unpack[Fields]
    ) -> Plan[Written]:
        """Add a piece of recent context."""
        return self._add("working", text, fields, body=body)

    @planned
    def recent(self, count: int | None = None, *, sensitive: Sensitive = "redact") -> Plan[Records]:
        """List the last few records, oldest first."""
        return self._list("working", order="recent", limit=count, sensitive=sensitive)

    @planned
    def clear(self) -> Plan[int]:
        """Delete all of the recent context."""
        return self._clear("working")


class Scratch(StoreView[Via_co]):
    """The caller's keys and values for one episode. Using another episode's empties it."""

    def __init__(self, connection: Via_co, name: str, caller: dict[str, Any], episode: str) -> None:
        super().__init__(connection, name, caller | {"episode": episode})

    def _get(self, key: str, **options: Any) -> api.Get:
        return api.Get(self.name, key=key, layer="scratch", **options, **self._caller)

    def _own(self, tag: str | None) -> api.List:
        return api.List(
            self.name,
            "scratch",
            order="recent",
            own=True,
            tag=tag,
            sensitive="show",
            **self._caller,
        )

    @planned
    def set(self, key: str, value: Any, **fields: Unpack[Fields]) -> Plan[Written]:
        """Keep a JSON value under a key."""
        return self._add("scratch", None, fields, key=key, body=value)

    @planned
    def get(self, key: str, default: Any = None) -> Plan[Any]:
        """Get a value, which counts as a read."""
        return call(self._get(key, sensitive="show"), lambda reply: _value(reply.record, default))

    @planned
    def lookup(self, key: str) -> Plan[api.Found]:
        """Get a value's `record`, whose body is the value, with a `note` if it may be missing."""
        return call(self._get(key, sensitive="show"))

    @planned
    def exists(self, key: str) -> Plan[bool]:
        """Whether a key has a value. It does not count as a read."""
        return call(self._get(key, peek=True), lambda reply: reply.record is not None)

    @planned
    def delete(self, key: str) -> Plan[bool]:
        """Delete one value."""
        request = api.Forget(self.name, key=key, layer="scratch", **self._caller)
        return call(request, lambda reply: reply.count > 0)

    @planned
    def clear(self) -> Plan[int]:
        """Delete all of the values."""
        return self._clear("scratch")

    @planned
    def keys(self, tag: str | None = None) -> Plan[list[str]]:
        """List the keys."""
        return call(self._own(tag), lambda reply: [each.key for each in reply.records])

    @planned
    def items(self, tag: str | None = None) -> Plan[dict[str, Any]]:
        """Give the keys with their values."""
        return call(self._own(tag), lambda reply: {r.key: _value(r, None) for r in reply.records})


class Episodes(StoreView[Via_co]):
    """The layer of what happened: a conversation's turn, or an observation, action and result."""

    @planned
    def add(
        self,
        text: str | None = None,
        *,
        observation: Any = None,
        action: Any = None,
        result: Any = None,
        **fields: Unpack[Moment],
    ) -> Plan[Written]:
        """Add a turn, or an observation with its action and result."""
        step = {"observation": observation, "action": action, "result": result}
        given = any(value is not None for value in step.values())
        return self._add("episode", text, fields, body=step if given else None)

    @planned
    def recall(
        self,
        modality: str | None = None,
        *,
        limit: int | None = None,
        sensitive: Sensitive = "redact",
    ) -> Plan[Records]:
        """List the episodes with the highest ticks, highest first; 8 by default."""
        return self._list(
            "episode", order="tick", modality=modality, limit=limit, sensitive=sensitive
        )

    @planned
    def window(self, *, sensitive: Sensitive = "redact") -> Plan[Records]:
        """List the newest few episodes, oldest first."""
        return self._list("episode", order="recent", sensitive=sensitive)

    @planned
    def clear(self, episode: str | None = None) -> Plan[int]:
        """Delete every episode, or one."""
        return self._clear("episode", episode=episode)


class Predictions(StoreView[Via_co]):
    """The layer of expected states, kept apart from what was observed."""

    @planned
    def add(self, state: Any, *, target_tick: int, **fields: Unpack[Moment]) -> Plan[Written]:
        """Add the state that is expected at a tick."""
        return self._add("prediction", None, fields, body=state, target_tick=target_tick)

    @planned
    def settle(self, id: str, actual: Any, error: float) -> Plan[Written]:
        """Record what the predicted state turned out to be, and how far off it was."""
        return call(api.Update(self.name, id, actual=actual, error=error, **self._caller))

    @planned
    def all(self, *, sensitive: Sensitive = "redact") -> Plan[Records]:
        """List the predictions, oldest first."""
        return self._list("prediction", order="recent", sensitive=sensitive)

    @planned
    def clear(self) -> Plan[int]:
        """Delete every prediction."""
        return self._clear("prediction")
