"""The methods of ``rt`` and ``ctx``, and the code that each call of one stands for.

In the templates, a capitalised name is an argument's expression, and ``api`` and ``codes`` are
modules of the runtime. ``_pack`` and ``_unpack`` are from `compiler.tasks.records`. A name such as
``_GIVE`` is a request, which the function ``serve_give`` in `runtime.services` answers.
"""

import hashlib
import inspect
import re
from typing import NamedTuple

from symsim import codes

_OWN_TASK = {"task": "api.Reference(-1)"}
# These parameters take a kernel's object, or its name.
OBJECTS = frozenset(
    {
        "task",
        "timer",
        "semaphore",
        "mailbox",
        "monitor",
        "event",
        "log",
        "queue",
        "network",
        "array",
    }
)
# And these a kernel, or something else that is known by its handle.
DEVICES = frozenset({"to", "node", "component"})


class Method(NamedTuple):
    signature: inspect.Signature  # A default is the source of an expression.
    template: str
    waits: bool = False
    result: str = ""  # Of one that waits.


def _method(
    names: str, template: str, defaults: dict[str, str] | None = None, **more: object
) -> Method:
    kind, empty = inspect.Parameter.POSITIONAL_OR_KEYWORD, inspect.Parameter.empty
    given = defaults or {}
    parameters = [
        inspect.Parameter(name, kind, default=given.get(name, empty)) for name in names.split()
    ]
    return Method(inspect.Signature(parameters), template, **more)  # type: ignore[arg-type]


def _waiting(
    names: str, request: str, reference: str = "0", value: str = "0.0", result: str = ""
) -> Method:
    return _method(
        names,
        f"api.prepare(rt, _{request}, {reference}, 1.0 * {value})",
        waits=True,
        result=result,
    )


def _ask(request: str, reference: str = "0", value: str = "0.0", extra: str = "0.0") -> str:
    return f"api.ask(rt, _{request}, {reference}, 1.0 * {value}, 1.0 * {extra})"


_NAN, _INF, _DEFAULT = "math.nan", "math.inf", "codes.ABSENT"
ATTRIBUTES = (
    "priority",
    "period",
    "deadline",
    "absolute_deadline",
    "release",
    "budget",
    "executed",
)

METHODS = {
    "execute": _waiting("seconds", "EXECUTE", value="Seconds"),
    "sleep": _waiting("seconds", "SLEEP", value="Seconds"),
    "sleep_until": _waiting("time", "SLEEP_UNTIL", value="Time"),
    "_settle": _waiting("", "SETTLE"),
    "take": _waiting("semaphore", "TAKE", "Semaphore.code"),
    "post": _waiting("mailbox item", "POST", "_pack(rt, Mailbox, Item)"),
    "fetch": _waiting("mailbox", "FETCH", "Mailbox.code", result="_unpack(rt, Mailbox)"),
    "enter": _waiting("monitor", "ENTER", "Monitor.code"),
    "wait": _waiting("event", "WAIT", "Event.code"),
    "read": _method("signal", "api.read(rt, Signal)"),
    "write": _method("output value", "api.write(rt, Output, Value)"),
    "give": _method("semaphore", _ask("GIVE", "Semaphore.code")),
    "try_post": _method("mailbox item", _ask("TRY_POST", "_pack(rt, Mailbox, Item)") + " != 0.0"),
    "try_fetch": _method("mailbox", "api.try_fetch(rt, _TRY_FETCH, Mailbox, _unpack)"),
    "retrieve": _method("mailbox", "_unpack(rt, Mailbox)"),
    "count": _method("queue", f"int({_ask('COUNT', 'Queue.code')})"),
    "exit": _method("monitor", _ask("EXIT", "Monitor.code")),
    "notify": _method("event", _ask("NOTIFY", "Event.code")),
    "notify_all": _method("event", _ask("NOTIFY_ALL", "Event.code")),
    "create_job": _method("task after", _ask("CREATE_JOB", "Task.code", "After"), {"after": "0.0"}),
    "create_job_at": _method("task time", _ask("CREATE_JOB", "Task.code", "Time", "1.0")),
    "kill": _method("task", _ask("KILL", "Task.code"), _OWN_TASK),
    "start_timer": _method(
        "timer at period", _ask("START_TIMER", "Timer.code", "At", "Period"), {"period": _INF}
    ),
    "stop_timer": _method("timer", _ask("STOP_TIMER", "Timer.code")),
    "log": _method(
        "log value", "api.tell(rt, _WRITE_LOG, Log.code, 1.0 * Value)", {"value": "0.0"}
    ),
    "set_speed": _method("speed", _ask("SET_SPEED", value="Speed")),
    "set_power": _method("busy idle", _ask("SET_POWER", "0", "Busy", "Idle"), {"idle": _NAN}),
    "send": _method(
        "network to data bits priority dynamic slot",
        "api.send(rt, _SEND, api.address(rt, To), 1.0 * Bits, 1.0 * Priority,"
        " codes.DYNAMIC_SLOT if Dynamic else int(Slot), _pack(rt, Network, Data))",
        {"bits": _DEFAULT, "priority": _DEFAULT, "dynamic": "False", "slot": "0"},
    ),
    "receive": _method("network", "api.receive(rt, _RECEIVE, Network, _unpack)"),
    "pending": _method("network", f"int({_ask('PENDING', 'Network.code')})"),
    "node": _method(
        "network node",
        f"int({_ask('NODE', 'Network.code', 'api.address(rt, Node)')})",
        {"node": _DEFAULT},
    ),
    "transmit_power": _method("network", _ask("TRANSMIT_POWER", "Network.code")),
    "set_transmit_power": _method("network dbm", _ask("SET_TRANSMIT_POWER", "Network.code", "Dbm")),
    "array": _method("array", "Array"),
    "set_next_segment": _method("segment", "api.set_next_segment(rt, int(Segment))"),
    **{name: _method("task", _ask(name.upper(), "Task.code"), _OWN_TASK) for name in ATTRIBUTES},
    **{
        f"set_{name}": _method(
            "value task", _ask(f"SET_{name.upper()}", "Task.code", "Value"), _OWN_TASK
        )
        for name in ("priority", "period", "deadline", "absolute_deadline", "budget", "cpu")
    },
}
# What `yield rt.receive` does first. Another task may take the message before this one runs.
AWAIT_MESSAGE = f"""\
while {METHODS["pending"].template} == 0 and not rt.failure:
    api.prepare(rt, _LISTEN, Network.code, 0.0)
    yield
"""


def _events(names: str, request: str, defaults: dict[str, str]) -> Method:
    times = "1.0 * At, 1.0 * After" if "at" in names.split() else "0.0, 0.0"
    template = f"api.ask_events(rt, _{request}, Component.code, 1.0 * Tag, {times})"
    return _method(names, template, defaults | {"component": "api.Reference(-1)"})


CONTEXT = {
    "schedule": _events(
        "at tag after component",
        "SCHEDULE",
        {"at": _DEFAULT, "tag": "codes.UNTAGGED", "after": "0.0"},
    ),
    "cancel": _events("tag component", "CANCEL", {"tag": _DEFAULT}),
    "due": _method("tag", "api.is_due(rt, _DUE, 1.0 * Tag)", {"tag": _DEFAULT}),
    "changed": _method("port", "Port != 0.0"),
    "stop": _method("", "api.halt(rt)"),
}


PRINT_VALUE, PRINT = "api.show(rt, Value, _PRINT_VALUE)", _ask("PRINT", value="Text")

_TEMPLATES = [method.template for method in (METHODS | CONTEXT).values()]
_NAMES = re.findall(r"\b_[A-Z_]+\b", " ".join([*_TEMPLATES, AWAIT_MESSAGE, PRINT_VALUE, PRINT]))
# The first is `rt.execute`, which the scheduler answers itself.
REQUESTS = {name: number for number, name in enumerate(dict.fromkeys(_NAMES), codes.EXECUTE)}


def tag_number(name: str) -> float:
    """Far from any whole number that is given as a tag."""
    return -(2.0**52) - int.from_bytes(hashlib.sha256(name.encode()).digest()[:6])
