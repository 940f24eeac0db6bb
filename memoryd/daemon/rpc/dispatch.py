"""From a request's bytes to its reply's bytes. It runs in a worker thread."""

import time
from collections.abc import Callable, Collection
from contextlib import suppress
from typing import Any

from structlog.contextvars import bound_contextvars

from memoryd import wire
from memoryd.daemon.methods import Handlers
from memoryd.daemon.metrics import Meter
from memoryd.daemon.rpc import introspection, validation
from memoryd.daemon.rpc.peer import Caller
from memoryd.host.host import Host
from memoryd.host.state import asker
from memoryd.host.state.context import log, log_bug
from memoryd.host.state.faults import FAULTS, explain
from memoryd.host.state.locks import Locks
from memoryd.model import VERSION, errors
from memoryd.model.api import Request
from memoryd.model.events import Event
from memoryd.model.units import printable

SERVICE = "org.varlink.service"


def refusal(error: errors.MemorydError) -> wire.Message:
    kind = next(each for each in type(error).__mro__ if each.__module__ == errors.__name__)
    name = f"{errors.INTERFACE}.{kind.__name__}"
    return {"error": name, "parameters": {"message": str(error)}}


class Dispatcher:
    """Checks a request, has its handler answer it once, and turns failures into errors."""

    def __init__(
        self, host: Host, handlers: Handlers, meter: Meter, withheld: Collection[str] = ()
    ) -> None:
        self._withheld = withheld
        self._meter = meter
        self._context = host.context
        self._replies = host.replies
        self._handlers = handlers
        self._methods = {method.method(): method for method in handlers}
        self._requests = Locks()

    def answer(self, frame: bytes, caller: Caller, has_left: Callable[[], bool]) -> bytes:
        """The reply, or nothing for a one-way call."""
        method, wanted, started = "", True, time.monotonic()
        with bound_contextvars(caller=str(caller), started_at=started):
            try:
                call = wire.decode_call(frame)
                method, wanted = call.method, call.wants_reply
                with asker.serving(has_left, wants_reply=wanted):
                    reply = self._route(call, caller)
            except MemoryError as error:
                reply = refusal(explain(error))
            except wire.Malformed as error:
                nested = isinstance(error, wire.TooNested)
                kind = errors.LimitExceeded if nested else errors.InvalidArgument
                reply = refusal(kind(f"cannot read the request: {error}."))
            except Exception as error:  # noqa: BLE001
                log_bug(error)
                reply = refusal(errors.InternalError("memoryd has a fault. See the daemon's log."))
            refused = reply.get("error", "").rpartition(".")[2]
            known = method.removeprefix("io.memoryd.") if method in self._methods else "other"
            self._meter.observe(known, time.monotonic() - started, refused)
            if refused:
                log(
                    Event.REQUEST_REFUSED,
                    method=method[:100],
                    error=refused,
                    # Those may name a file that is to be erased, or whose name is the text.
                    message=None
                    if refused == "CannotErase" or known.startswith("Admin.Erase")
                    else reply["parameters"].get("message"),
                    **reply.pop("about", {}),
                )
        return wire.encode(reply) if wanted else b""

    def _route(self, call: wire.Call, caller: Caller) -> wire.Message:
        name, parameters = call.method, call.parameters
        if name in self._withheld:
            return refusal(errors.PermissionDenied(f"a task's socket doesn't offer {name}."))
        if (method := self._methods.get(name)) is None:
            return self._introspect(name, parameters)
        most = self._context.settings.limits.batch_steps
        if isinstance(steps := parameters.get("steps"), list) and len(steps) > most:
            message = (
                f"a batch has at most {most:,} steps. Send fewer, or raise limits.batch_steps."
            )
            return refusal(errors.LimitExceeded(message))
        try:
            request = validation.parse(method, parameters)
        except validation.BadParameter as error:
            message = f"cannot call {method.__name__}: {_short(str(error))}."
            return _service_error("InvalidParameter", parameter=error.name, message=message)
        try:
            asker.require_present()
            return {"parameters": self._once(caller.interpret(request, call.inodes))}
        except (*FAULTS, UnicodeEncodeError) as error:
            cause = explain(error)
            words = {k: _short(v) or "''" for k, v in vars(request).items() if isinstance(v, str)}
            message = f"cannot {request.action.format_map(words)}: {cause}"
            about = {k: words[k] for k in ("store", "lease", "task") if getattr(request, k, None)}
            return refusal(type(cause)(message)) | {"about": about}

    def _once(self, request: Request[Any]) -> Any:
        """Do the work, unless a request with this id has already been answered."""
        handler = self._handlers[type(request)]
        if (key := request.reply_key()) is None:
            return handler(request)
        with self._requests.of(key):
            if reply := self._replies.to(request):
                return reply
            reply = handler(request)
            with suppress(*FAULTS):  # The work is done, and must be reported as done.
                self._replies.remember(request, reply)
            return reply

    def _introspect(self, name: str, parameters: wire.Message) -> wire.Message:
        texts = introspection.describe(self._handlers)
        if name == f"{SERVICE}.GetInfo":
            about = {"vendor": "memoryd", "product": "memoryd", "version": VERSION, "url": ""}
            return {"parameters": about | {"interfaces": list(texts)}}
        interface = name.rpartition(".")[0]
        if name == f"{SERVICE}.GetInterfaceDescription":
            if not isinstance(asked := parameters.get("interface"), str):
                return _service_error("InvalidParameter", parameter="interface")
            if asked in texts:
                return {"parameters": {"description": texts[asked]}}
            interface = asked
        if interface in texts:
            return _service_error("MethodNotFound", method=name)
        return _service_error("InterfaceNotFound", interface=interface)


def _service_error(name: str, **parameters: str) -> wire.Message:
    return {"error": f"{SERVICE}.{name}", "parameters": parameters}


def _short(text: str) -> str:
    return printable(text if len(text) <= 200 else f"{text[:60]}...")
