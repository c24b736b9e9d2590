"""Lays out the kernels of a model: their records, their memory, and their signals."""

import hashlib
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import sympy as sp

from codegen.terms import Value, Variable, is_number
from symsim.compiler.elements import Expander
from symsim.compiler.graph import Graph, Source
from symsim.compiler.hierarchy import Formula, Node, Scope
from symsim.compiler.programs import Programs, Slot
from symsim.errors import Line, mistake, suggestion
from symsim.model import expressions as ex
from symsim.model.capture import Code, NameOf, StateField
from symsim.model.definition import Role
from symsim.model.objects import KernelObject, KernelSpec, TaskSpec
from symsim.runtime.kernel import codes
from symsim.runtime.kernel.codes import NOBODY
from symsim.runtime.kernel.scheduler import STACK_WORDS

_GATES = ("semaphore", "mailbox", "monitor", "event")


class TaskInfo(NamedTuple):
    kernel: str
    name: str
    line: Line
    code: Code


@dataclass
class Realtime:
    """`records` has the fixed fields of each kind of record, under the name of its array."""

    records: dict[str, list[dict[str, Any]]] = field(
        default_factory=lambda: {
            name: [] for name in ("kernels", "cpus", "tasks", "servers", "gates", "timers")
        }
    )
    programs: Programs = field(default_factory=Programs)
    image: list[float] = field(default_factory=list)
    bound: dict[int, Variable] = field(default_factory=dict)  # Words of memory that parameters set.
    inputs: list[Variable] = field(default_factory=list)
    outputs: list[Variable] = field(default_factory=list)
    users: list[int] = field(default_factory=list)
    stack_words: int = 1
    kernels: list[str] = field(default_factory=list)
    tasks: list[TaskInfo] = field(default_factory=list)
    policies: dict[int, Code] = field(default_factory=dict)
    gates: list[str] = field(default_factory=list)
    logs: list[str] = field(default_factory=list)
    first_tasks: dict[Variable, tuple[int, int]] = field(
        default_factory=dict
    )  # By count of misses.


def lay_out(
    graph: Graph, scopes: Sequence[Scope], values: Mapping[Node, Sequence[Value]]
) -> Realtime:
    return _Layout(graph, scopes, values).result


def _spec(scope: Scope) -> KernelSpec:
    assert scope.definition.kernel
    return scope.definition.kernel


class _Layout:
    def __init__(
        self, graph: Graph, scopes: Sequence[Scope], values: Mapping[Node, Sequence[Value]]
    ) -> None:
        self._graph, self._values, self.result = graph, values, Realtime()
        self._records = self.result.records
        self._index: dict[tuple[str, str], tuple[str, int]] = {}
        self._outputs: dict[Value, int] = {}
        self._inputs: dict[tuple[Value, ...], int] = {}
        self._users: dict[int, list[int]] = {}
        self._parcel = 1
        stages: tuple[Callable[[Scope], None], ...] = (
            self._add_kernel,
            self._add_objects,
            self._add_tasks,
            self._add_timers,
        )
        for stage in stages:
            for scope in scopes:
                stage(scope)
        for number, gate in enumerate(self._records["gates"]):
            users = self._users.get(number, [])
            gate |= {"first_user": len(self.result.users), "user_count": len(users)}
            self.result.users += users

    def _expand(self, expr: sp.Expr, scope: Scope, line: Line, shape: Any = ()) -> list[Value]:
        if (known := ex.constant(expr)) is not None and known.shape == shape:
            return list(known.ravel().tolist())
        source = Source(scope.source.block, "Kernel", line)
        return Expander(self._graph, self._values, source.block, source)(
            Formula.of(expr, scope, line), shape
        )

    def _store(self, values: Sequence[Value], scope: Scope, line: Line) -> int:
        """Append words to the memory, and return where they start."""
        image, source = self.result.image, Source(scope.source.block, "Kernel", line)
        for value in values:
            if not is_number(value):
                self.result.bound[len(image)] = self._graph.define(
                    source.variable(f"{source.block} setting"), value
                )
            image.append(float(value) if is_number(value) else 0.0)
        return len(image) - len(values)

    def _settings(self, exprs: Sequence[sp.Expr], scope: Scope, line: Line) -> int:
        return self._store([self._expand(expr, scope, line)[0] for expr in exprs], scope, line)

    def _timer(self, purpose: int, owner: int, settings: int = NOBODY) -> int:
        rank = purpose != codes.CPU_TIMER
        self._records["timers"].append(
            {"purpose": purpose, "owner": owner, "rank": rank, "settings": settings}
        )
        return len(self._records["timers"]) - 1

    def _add_kernel(self, scope: Scope) -> None:
        spec, result, path = _spec(scope), self.result, scope.source.block
        number, first_task = len(result.kernels), len(result.tasks)
        record = {
            "first_cpu": len(self._records["cpus"]),
            "cpu_count": spec.cpus,
            "outputs": len(result.outputs),
        }
        self._records["kernels"].append(
            record | {"settings": self._settings(spec.settings, scope, scope.source.line)}
        )
        result.kernels.append(path)
        for name in ("misses", "power", *spec.channels):
            for variable in self._values[scope.nodes[scope.prefix + name]]:
                assert isinstance(variable, Variable)
                if name not in ("misses", "power"):
                    self._outputs[variable] = len(result.outputs)
                result.outputs.append(variable)
        result.first_tasks[result.outputs[record["outputs"]]] = number, first_task
        for cpu in range(spec.cpus):
            queue = self._records["cpus"][-1]["queue"] + self._room if self._records["cpus"] else 0
            self._room: int = len(spec.tasks)
            self._records["cpus"].append({"kernel": number, "queue": queue})
            self._timer(codes.CPU_TIMER, record["first_cpu"] + cpu)
        for task in spec.tasks:
            self._index[path, task.name] = "task", len(result.tasks)
            result.tasks.append(TaskInfo(path, task.name, task.line, task.code))

    def _add_objects(self, scope: Scope) -> None:
        path, result = scope.source.block, self.result
        for name, (kind, line, options) in _spec(scope).objects.items():
            if kind in _GATES:
                number, monitor = len(result.gates), options.get("monitor")
                gate = {key: options.get(key, 0) for key in ("initial", "limit", "item_size")}
                gate["monitor"] = self._index[path, monitor.name][1] if monitor else NOBODY
                gate["storage"] = self._store(
                    [0.0] * (gate["limit"] * gate["item_size"]), scope, line
                )
                self._records["gates"].append(gate | {"kind": codes.KINDS.index(kind)})
                self._parcel = max(self._parcel, gate["item_size"])
                result.gates.append(f"{path}.{name}")
                kind = "vector mailbox" if options.get("is_vector") else kind
            elif kind == "server":
                number = len(self._records["servers"])
                settings = self._settings([options["budget"], options["period"]], scope, line)
                timer = self._timer(codes.SERVER_TIMER, number)
                self._records["servers"].append(
                    {
                        "settings": settings,
                        "is_hard": options["hard"],
                        "timer": timer,
                        "first_task": NOBODY,
                    }
                )
            elif kind == "log":
                number = len(result.logs)
                result.logs.append(f"{path}.{name}")
            else:
                number = self._timer(codes.RELEASE_TIMER, NOBODY)
            self._index[path, name] = kind, number

    def _find(self, item: Any, scope: Scope, line: Line) -> tuple[str, int]:
        """The kind and number of an object, or of one of this kernel that is given by name."""
        path, name = scope.source.block, item
        if isinstance(item, KernelObject):
            assert scope.parent
            if item.owner != scope.parent.definition.owner:
                raise mistake(
                    f"Kernel {path!r} uses {item!r} of another model", "Use one of its own.", line
                )
            path, name = scope.parent.prefix + item.kernel, item.name
        if not isinstance(name, str) or (path, name) not in self._index:
            hint = suggestion(name, [n for p, n in self._index if p == path])
            raise mistake(f"Kernel {path!r} has nothing named {name!r}", hint, line)
        return self._index[path, name]

    def _task(self, item: Any, scope: Scope, line: Line) -> int:
        kind, number = ("task", NOBODY) if item is None else self._find(item, scope, line)
        if kind != "task":
            raise mistake(
                f"{item!r} is to be started, but is no task", "Give a task or a handler.", line
            )
        return number

    def _add_tasks(self, scope: Scope) -> None:
        spec, result = _spec(scope), self.result
        kernel = result.first_tasks[self._values[scope.nodes[scope.prefix + "misses"]][0]][0]  # type: ignore[index]
        record = self._records["kernels"][kernel]
        if spec.policy:
            result.policies[kernel] = spec.policy
            record["policy_program"], record["policy_base"] = self._program(
                spec.policy, scope, scope.source.line, NOBODY
            )
        for task in spec.tasks:
            self._add_task(task, scope, kernel)

    def _add_task(self, task: TaskSpec, scope: Scope, kernel: int) -> None:
        result, number, line = self.result, len(self._records["tasks"]), task.line
        program, base = self._program(task.code, scope, line, number)
        key = hashlib.sha256(f"{scope.source.block}\0{task.name}".encode()).digest()
        repeating = (
            NOBODY
            if task.period is sp.oo
            else self._settings([task.offset, task.period], scope, line)
        )
        record = {
            "kernel": kernel,
            "home_cpu": self._records["kernels"][kernel]["first_cpu"] + task.cpu,
            "is_handler": task.is_handler,
            "preemptible": task.preemptible,
            "program": program,
            "reads_first": result.programs[program].reads_first(),
            "variables": base,
            "settings": self._settings(
                [task.priority, task.period, task.deadline, task.budget], scope, line
            ),
            "parcel": self._store([0.0] * self._parcel, scope, line),
            "stack": result.stack_words,
            "stream": float(int.from_bytes(key[:6])),
            "on_miss": self._task(task.on_miss, scope, line),
            "on_overrun": self._task(task.on_overrun, scope, line),
            "timers": self._timer(codes.RELEASE_TIMER, number, repeating),
            "server": NOBODY,
            "trigger": NOBODY,
        }
        result.stack_words += STACK_WORDS * result.programs.keeps_locals(program)
        for purpose in (codes.WAKE_TIMER, codes.DEADLINE_TIMER, codes.FUTURE_TIMER):
            self._timer(purpose, number)
        for time in task.releases:
            self._timer(codes.RELEASE_TIMER, number, self._settings([time, sp.oo], scope, line))
        if task.server:
            record["server"] = served = self._index[scope.source.block, task.server][1]
            record["next_served"] = self._records["servers"][served]["first_task"]
            self._records["servers"][served]["first_task"] = number
        if task.trigger:
            record["trigger"] = self._input(
                self._values[scope.nodes[scope.prefix + task.trigger]], scope, line
            )
        self._records["tasks"].append(record)

    def _add_timers(self, scope: Scope) -> None:
        for name, (kind, line, options) in _spec(scope).objects.items():
            if kind == "timer":
                timer = self._records["timers"][self._index[scope.source.block, name][1]]
                timer["owner"] = self._task(options["target"], scope, line)
                timer["settings"] = self._settings(
                    [options["first"], options["period"]], scope, line
                )

    def _input(self, values: Sequence[Value], scope: Scope, line: Line) -> int:
        inputs, source = self.result.inputs, Source(scope.source.block, "Kernel", line)
        if (key := tuple(values)) not in self._inputs:
            self._inputs[key] = len(inputs)
            inputs += [
                self._graph.define(source.variable(f"{source.block} input"), value)
                for value in values
            ]
        return self._inputs[key]

    def _program(self, code: Code, scope: Scope, line: Line, task: int) -> tuple[int, int]:
        slots: list[Slot] = []
        words: list[Value] = []
        for value in code.values:
            kind, shape, dtype, content = self._slot(value, scope, line, task)
            slots.append(Slot(kind, len(words), shape, dtype, isinstance(value, StateField)))
            words += content
        return self.result.programs.number(code, tuple(slots)), self._store(words, scope, line)

    def _slot(
        self, value: Any, scope: Scope, line: Line, task: int
    ) -> tuple[str, tuple[int, ...], str, Sequence[Value]]:
        is_state = isinstance(value, StateField)
        value = value.initial if is_state else value
        if isinstance(value, KernelObject | NameOf):
            kind, number = (
                self._find(value.name, scope, value.line)
                if isinstance(value, NameOf)
                else self._find(value, scope, line)
            )
            if kind == "server":
                raise mistake(f"A task uses {value!r} in its code", "Give it as server=.", line)
            code = float(codes.KINDS.index(kind.removeprefix("vector ")) * codes.KIND + number)
            if kind.removeprefix("vector ") in _GATES:
                self._users.setdefault(number, []).append(task)
            if kind == "vector mailbox":
                return (
                    "VectorMailbox",
                    (),
                    "",
                    [code, float(self._records["gates"][number]["item_size"])],
                )
            return "Reference", (), "", [code]
        if isinstance(value, sp.Basic):
            shape = Formula.of(value, scope, line).shape(strict=False)
            values = self._expand(value, scope, line, shape)
            nodes = [
                scope.node(symbol) for symbol in value.free_symbols if isinstance(symbol, ex.Signal)
            ]
            if is_state or not (
                value.has(ex.t)
                or any(n.port.role not in (Role.PARAMETER, Role.CONSTANT) for n in nodes)
            ):
                is_whole = (
                    value.is_Symbol
                    and bool(nodes)
                    and not shape
                    and nodes[0].port.dtype is int
                    and not is_state
                )
                return "whole" if is_whole else "number", shape, "float64", values
            targets = [self._outputs.get(each, NOBODY) for each in values]
            target = (
                targets[0]
                if targets == list(range(targets[0], targets[0] + len(targets)))
                else NOBODY
            )
            words = [float(self._input(values, scope, line)), float(target)]
            return (
                ("VectorChannel", (), "", [*words, float(len(values))])
                if shape
                else ("Channel", (), "", words)
            )
        if isinstance(value, int):
            return "whole", (), "", [float(value)]
        array = np.asarray(value)
        padded = array.tobytes().ljust(8 * math.ceil(array.nbytes / 8), b"\0")
        return "number", array.shape, array.dtype.name, np.frombuffer(padded).tolist()
