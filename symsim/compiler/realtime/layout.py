"""Where the kernels and networks of a model lie in a world: records, memory and signals."""

import collections
import hashlib
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import sympy as sp

from codegen.symbolic.terms import Value, Variable, in_order, is_number, resolved, variables
from symsim import codes
from symsim.codes import NOBODY
from symsim.compiler.elements import Expander
from symsim.compiler.graph import Graph
from symsim.compiler.hierarchy import Formula, Node, Scope
from symsim.compiler.tasks.programs import Programs, Slot
from symsim.errors import Line, mistake, suggestion
from symsim.model import expressions as ex
from symsim.model.objects import KernelObject, KernelSpec
from symsim.model.payloads import NUMBER, Payload
from symsim.taskcode.capture import Code


class TaskInfo(NamedTuple):
    kernel: str
    name: str
    line: Line
    code: Code
    hidden_in: str  # The kind of thing whose work it does, if users did not declare it.


class Span(NamedTuple):
    address: int
    shape: tuple[int, ...]
    dtype: str = "float64"


class NetworkInfo(NamedTuple):
    name: str
    kind: str
    line: Line
    nodes: list[str]
    ports: Sequence[str]
    payload: Payload
    positions: list[Any]  # Of radios: the numbers, or the name of a signal.


@dataclass
class Realtime:
    """`records` has the fixed fields of each kind of record, under the name of its array."""

    records: dict[str, list[dict[str, Any]]] = field(
        default_factory=lambda: collections.defaultdict(list)
    )
    programs: Programs = field(default_factory=Programs)
    image: list[float] = field(default_factory=list)
    bound: dict[int, Variable] = field(default_factory=dict)  # Words of memory that parameters set.
    # Among those, the ones that only say how a run starts, and the ones that must not change.
    initial_words: set[int] = field(default_factory=set)
    rigid_words: set[int] = field(default_factory=set)
    variables: dict[str, Span] = field(default_factory=dict)  # The memory that code changes.
    references: list[int] = field(default_factory=list)
    timers: list[str] = field(default_factory=list)
    timing_settings: list[int] = field(default_factory=list)  # Places in `bound`.
    inputs: list[Variable] = field(default_factory=list)
    # By port, the signals of event-driven components. They wake one unless they are continuous.
    waking: dict[int, list[Variable]] = field(default_factory=dict)
    outputs: list[Variable] = field(default_factory=list)
    users: list[int] = field(default_factory=list)
    stack_words: int = 1
    ready_words: int = 0
    media: list[str] = field(default_factory=list)
    transit_timer: int = NOBODY
    receptions: int = 0
    kernels: list[str] = field(default_factory=list)  # Those that users declared.
    tasks: list[TaskInfo] = field(default_factory=list)
    networks: list[NetworkInfo] = field(default_factory=list)
    policies: dict[int, Code] = field(default_factory=dict)
    gates: list[str] = field(default_factory=list)
    logs: list[str] = field(default_factory=list)
    # The number of each kernel, by its count of misses.
    anchors: dict[Variable, int] = field(default_factory=dict)
    # For errors: the name and payload of what each reference stands for.
    referents: dict[int, tuple[str, Payload]] = field(default_factory=dict)

    @property
    def draws(self) -> bool:
        losses = (network["settings"] + 2 for network in self.records.get("networks", ()))
        return (
            any(at in self.bound or self.image[at] for at in losses)
            or "ethernet" in self.media
            or any("draws." in program.text for program in self.programs)
        )

    @property
    def may_end(self) -> bool:
        """Whether its events can run out, or a component can stop the run."""
        can_stop = any(
            "api.halt(" in program.text or "STOP_TIMER" in program.text for program in self.programs
        )
        timed = [*self.records["timers"], *self.records.get("components", ())]
        periods = (each["settings"] + 1 for each in timed if each["settings"] != NOBODY)
        return can_stop or all(at in self.bound or self.image[at] == math.inf for at in periods)

    @property
    def may_share(self) -> bool:
        """Whether all that its timing depends on are settings, seeds and the requests of tasks."""
        functions = (network["function"] for network in self.records.get("networks", ()))
        return not (
            self.policies
            or self.records.get("components")
            or any(network.positions for network in self.networks)
            or any(function != NOBODY for function in functions)
            or any(task.code.texts for task in self.tasks)
        )


class Place(NamedTuple):
    kind: str
    number: int
    payload: Payload = NUMBER
    array: Any = None

    @property
    def code(self) -> int:
        return codes.KINDS.index(self.kind) * codes.KIND + self.number


def spec_of(scope: Scope) -> KernelSpec:
    assert scope.definition.kernel
    return scope.definition.kernel


def stream(*names: str) -> float:
    """The key of a random stream."""
    return float(int.from_bytes(hashlib.sha256("\0".join(names).encode()).digest()[:6]))


class Layout:
    """`places` is by the path of a kernel and a name in it. A network is there by its path too."""

    def __init__(self, graph: Graph, values: Mapping[Node, Sequence[Value]]) -> None:
        self.graph, self._values, self.result = graph, values, Realtime()
        self.records = self.result.records
        self.places: dict[tuple[str, Any], Place] = {}
        self.channels: dict[Value, int] = {}  # The outputs that tasks can write.
        self.users: dict[int, list[int]] = collections.defaultdict(list)
        self.slots: dict[int, list[Slot]] = {}  # By task.
        self._inputs: dict[tuple[Value, ...], int] = {}

    def add(self, array: str, **fields: Any) -> int:
        self.records[array].append(fields)
        return len(self.records[array]) - 1

    def kernel(self, scope: Scope) -> int:
        return self.places[scope.source.block, ""].number

    def signal(self, scope: Scope, name: str) -> Sequence[Value]:
        return self._values[scope.nodes[scope.prefix + name]]

    def expand(self, expr: Any, scope: Scope, line: Line, shape: Any = ()) -> list[Value]:
        if isinstance(expr, int | float):
            return [float(expr)]
        if (known := ex.constant(expr)) is not None and known.shape == shape:
            return list(known.ravel().tolist())
        source = scope.source._replace(line=line)
        expander = Expander(self.graph, self._values, source.block, source)
        return expander(Formula.of(expr, scope, line), shape)

    def store(self, values: Sequence[Value], scope: Scope, line: Line) -> int:
        """Append words to the memory, and return where they start."""
        image, source = self.result.image, scope.source._replace(line=line)
        for value in values:
            value = resolved(value, self.graph.definitions)
            if not is_number(value):
                variable = source.variable(f"{source.block} setting")
                self.result.bound[len(image)] = self.graph.define(variable, value)
            image.append(float(value) if is_number(value) else 0.0)
        return len(image) - len(values)

    def is_fixed(self, values: Sequence[Value]) -> bool:
        """Whether they are made of numbers and parameters only."""
        graph, roots = self.graph, [value for value in values if isinstance(value, Variable)]
        behind = (graph.definitions[each] for each in in_order(roots, graph.definitions))
        used = {*roots, *(variable for value in behind for variable in variables(value))}
        return all(v in graph.definitions or v in graph.parameters for v in used)

    def timing(self, first: Any, period: Any, scope: Scope, line: Line) -> int:
        self.result.rigid_words.add(at := self.settings([first, period], scope, line))
        return at

    def reserve(self, words: int) -> int:
        self.result.image += [0.0] * words
        return len(self.result.image) - words

    def settings(self, exprs: Sequence[sp.Expr], scope: Scope, line: Line) -> int:
        """Words that the kernels or networks read themselves."""
        result, known = self.result, len(self.result.bound)
        start = self.store([self.expand(expr, scope, line)[0] for expr in exprs], scope, line)
        result.timing_settings += range(known, len(result.bound))
        return start

    def timer(self, name: str, purpose: int, owner: int, settings: int = NOBODY) -> int:
        self.result.timers.append(name)
        rank = codes.EARLY if purpose == codes.CPU_TIMER else codes.TIMELY
        return self.add("timers", purpose=purpose, owner=owner, rank=rank, settings=settings)

    def gate(self, name: str, kind: int, **fields: int) -> int:
        self.result.gates.append(name)
        return self.add(
            "gates", kind=kind, **{"monitor": NOBODY, "first_listener": NOBODY, **fields}
        )

    def input(self, values: Sequence[Value], scope: Scope, line: Line) -> int:
        inputs, source = self.result.inputs, scope.source._replace(line=line)
        if (key := tuple(values)) not in self._inputs:
            self._inputs[key] = len(inputs)
            name = f"{source.block} input"
            inputs += [self.graph.define(source.variable(name), value) for value in values]
        return self._inputs[key]

    def find(self, item: Any, scope: Scope, line: Line) -> Place:
        """An object, or one of this kernel that is given by name."""
        path, name = scope.source.block, item
        if isinstance(item, KernelObject):
            assert scope.parent
            if item.owner != scope.parent.definition.owner:
                what = f"{scope.source.kind} {path!r} uses {item!r} of another model"
                raise mistake(what, "Use one of its own.", line)
            other = scope.parent.prefix + item.kernel
            path, name = (
                (path, (other, item.name)) if item.kind == "network" else (other, item.name)
            )
            name = name or "component" * (item.kind == "component")
            if item.kind == "network" and (path, name) not in self.places:
                mend = f"Write {item.kernel}.attach({path})."
                raise mistake(f"{path!r} uses {other!r}, and is not attached to it", mend, line)
        elif spec_of(scope).component and scope.parent:
            path, name = f"{scope.parent.prefix}{item}", "component"
            if (path, name) not in self.places:
                known = [p for p, n in self.places if n == name]
                raise mistake(f"There is no component {path!r}", suggestion(path, known), line)
        if not isinstance(name, str | tuple) or (path, name) not in self.places:
            known = [n for p, n in self.places if p == path and n and isinstance(n, str)]
            what = f"Kernel {path!r} has nothing named {name!r}"
            raise mistake(what, suggestion(name, known), line)
        if (place := self.places[path, name]).kind == "network":
            station = self.records["stations"][place.number]
            station["takes_returns"] = station["kernel"] == NOBODY
        return place
