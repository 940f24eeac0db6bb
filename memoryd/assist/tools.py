"""Memory tools for an agent, bound to the stores that they are given."""

import inspect
import json
from collections.abc import Callable, Collection, Mapping
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, ValidationError, create_model

from memoryd.assist import context, lines
from memoryd.assist.extraction import Extractor
from memoryd.assist.transcripts import Said
from memoryd.client.fields import lifetime
from memoryd.client.plans import Bound, Plan, Via_co, planned
from memoryd.client.store import Store
from memoryd.model.api import records as api
from memoryd.model.errors import InvalidArgument, NotFound, PermissionDenied

NAMES = "remember", "recall", "update_memory", "forget", "manage_memory"
_Id = Annotated[str, Field(description="The id in square brackets that recall showed.")]
_Text = Annotated[str, Field(description="One short statement that makes sense by itself.")]
_FOR_USER = "user for a fact about the person, which their other agents see too."
_FOR_TEAM = "A shared store's name for a fact that everyone who shares it should know."
_About = Annotated[Literal["agent", "user"], Field(description=_FOR_USER)]


class Tools(Bound[Via_co]):
    """The memory tools of one agent, for a model to call.

    Each tool is a method that returns text for the model, and raises MemorydError if it fails.
    A model can choose only among these stores, and never the author.
    """

    def __init__(
        self,
        store: Store[Via_co],
        *,
        user: Store[Via_co] | None = None,
        read_only: bool = False,
        without: Collection[str] = (),
        extractor: Extractor[Via_co] | None = None,
        shared: Mapping[Store[Via_co], bool] | None = None,
    ) -> None:
        """`shared` has further stores to recall from, each with whether it may be written."""
        if unknown := sorted(set(without) - set(NAMES)):
            raise InvalidArgument(f"there is no tool {unknown[0]!r}; there are {', '.join(NAMES)}.")
        self._connection = store._connection
        self._stores = {"agent": store} | ({"user": user} if user else {})
        self._read_only: set[str] = set()
        for each, writes in (shared or {}).items():
            if user and each.name == user.name:
                continue
            # A store that is named agent or user must not get what is meant for those two.
            if each.name in ("agent", "user"):
                each = Store(each._connection, f"{each.name}/default", each._caller)
            self._stores[each.name] = each
            if not writes:
                self._read_only.add(each.name)
        self._extractor = extractor
        off = set(without)
        if not (extractor and extractor.mode == "agentic"):
            off.add("manage_memory")
        self.names = [n for n in NAMES if n not in off and (n == "recall" or not read_only)]
        """The tools that are on."""

    def _require(self, name: str) -> None:
        if name not in self.names:
            raise PermissionDenied(f"there is no tool {name!r}. Use: {', '.join(self.names)}.")

    @planned
    def remember(
        self,
        text: _Text,
        category: Annotated[str | None, Field(description="One word, such as preferences.")] = None,
        expires_in: Annotated[str | None, Field(description="If it won't last: 12h, 30d.")] = None,
        about: _About = "agent",
    ) -> Plan[str]:
        """Save a fact that will matter in later conversations, such as a preference or a decision.
        If a memory on the subject exists, update that instead. Never save secrets."""
        self._require("remember")
        seconds = lifetime(expires_in or None)
        store = self._writable(self._stores.get(about, self._stores["agent"]))
        add = api.Add(
            store.name, text, category=category or None, expires_in_seconds=seconds, **store._caller
        )
        return f"Remembered as [{_unless_refused((yield add)).id}]."

    @planned
    def recall(
        self,
        query: Annotated[str, Field(description="A question or keywords; empty for the newest.")],
        limit: Annotated[int, Field(ge=1, le=50, description="The most to return.")] = 10,
    ) -> Plan[str]:
        """Search your memory of earlier conversations. Use it before you say that you don't know
        something that you may have been told. Each result has its date. A reply has at most
        12,000 characters, and 1,000 of any one memory."""
        self._require("recall")
        found, notes = [], []
        for store in self._stores.values():
            reply = yield api.Search(store.name, query, limit=limit, sensitive="omit")
            found += reply.records
            notes += lines.notes(reply)
        found.sort(key=lambda each: (each.score or 0, each.at), reverse=True)
        results = list(map(lines.result, found[:limit]))
        return lines.reply([*notes, *(results or ["Nothing found."])])

    @planned
    def update_memory(self, id: _Id, text: _Text) -> Plan[str]:
        """Replace the text of a memory that has become wrong or incomplete."""
        self._require("update_memory")
        store, old = yield from self._find(id)
        update = api.Update(
            store.name, old.id, text, drop_body=True, revision=old.revision, **store._caller
        )
        _unless_refused((yield update))
        return "Updated."

    @planned
    def forget(self, id: _Id) -> Plan[str]:
        """Delete a memory that is no longer true, or that the user wants forgotten."""
        self._require("forget")
        store, old = yield from self._find(id)
        _unless_refused(
            (yield api.Forget(store.name, old.id, revision=old.revision, **store._caller))
        )
        return "Forgotten."

    @planned
    def manage_memory(
        self, request: Annotated[str, Field(description="What to remember, change or forget.")]
    ) -> Plan[str]:
        """Have your memory changed, by saying in plain words what should change."""
        self._require("manage_memory")
        assert self._extractor is not None
        learned = yield from self._extractor._learn([Said("user", request)])
        return lines.reply(map(lines.cut, str(learned).split("\n")))

    def _writable(self, store: Store[Via_co]) -> Store[Via_co]:
        if store.name in self._read_only:
            raise PermissionDenied(f"you may only read {store.name}.")
        return store

    def _find(self, id: str) -> Plan[tuple[Store[Via_co], api.Record]]:
        notes = []
        for store in self._stores.values():
            reply = yield api.Get(store.name, id.strip("[] "), sensitive="omit", peek=True)
            if reply.record and reply.record.layer == "fact":
                return self._writable(store), reply.record
            notes += lines.notes(reply)
        raise NotFound(" ".join(["no memory has that id. Use recall to find it.", *notes]))

    @planned
    def context(self, query: str | None = None, *, budget: int = context.BUDGET) -> Plan[str]:
        """A block for a system prompt that explains these tools, in `budget` characters."""
        names = [store.name for store in self._stores.values()]
        return (yield from context.block(names, query, budget, self.names))

    @planned
    def call(self, name: str, arguments: Mapping[str, Any] | str) -> Plan[str]:
        """Run a model's tool call. `arguments` may still be JSON text."""
        self._require(name)
        try:
            given = json.loads(arguments) if isinstance(arguments, str) else arguments
            checked = self._parameters(name).model_validate(given)
        except ValidationError as error:
            fault = error.errors()[0]
            raise InvalidArgument(f"{'.'.join(map(str, fault['loc']))}: {fault['msg']}.") from None
        except ValueError:
            raise InvalidArgument("the arguments aren't JSON.") from None
        result: str = yield from _definition(name)(self, **dict(checked))
        return result

    @property
    def functions(self) -> list[Callable[..., Any]]:
        """The tools that are on, for a framework that takes plain callables."""
        return [getattr(self, name) for name in self.names]

    def anthropic_schemas(self) -> list[dict[str, Any]]:
        """The tools that are on, as Anthropic's API takes them."""
        return [
            {
                "name": name,
                "description": " ".join((_definition(name).__doc__ or "").split()),
                "input_schema": self._parameters(name).model_json_schema(),
            }
            for name in self.names
        ]

    def openai_schemas(self) -> list[dict[str, Any]]:
        """The tools that are on, as OpenAI's API takes them."""
        return [
            {"type": "function", "function": {"parameters": each.pop("input_schema"), **each}}
            for each in self.anthropic_schemas()
        ]

    def _parameters(self, name: str) -> type[BaseModel]:
        targets = tuple(each for each in self._stores if each not in self._read_only)
        hidden = ("self",) if len(targets) > 1 else ("self", "about")
        fields: dict[str, Any] = {
            each.name: (each.annotation, ... if each.default is each.empty else each.default)
            for each in inspect.signature(_definition(name)).parameters.values()
            if each.name not in hidden
        }
        if "about" in fields and set(targets) - {"agent", "user"}:
            about = Field(
                "agent", description=f"{_FOR_USER} {_FOR_TEAM}" if "user" in targets else _FOR_TEAM
            )
            fields["about"] = Literal[targets], about
        return create_model(name, __config__=ConfigDict(extra="forbid"), **fields)


def _definition(name: str) -> Callable[..., Plan[str]]:
    build: Callable[..., Plan[str]] = vars(Tools)[name].build
    return build


def _unless_refused(reply: Any) -> Any:
    if reply.note:
        raise PermissionDenied(f"{reply.note}.")
    return reply
