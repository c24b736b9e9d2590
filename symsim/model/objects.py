"""What a kernel holds: tasks, timers, and the things that tasks wait at."""

import copy
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple

import sympy as sp

from symsim.codes import FIGURES
from symsim.errors import Line
from symsim.model.expressions import Signal
from symsim.model.metrics import Figure

if TYPE_CHECKING:
    from symsim.realtime.component import ComponentSpec
    from symsim.realtime.network import NetworkSpec
    from symsim.taskcode.capture import Code


@dataclass(frozen=True)
class KernelObject:
    """What users hold for a semaphore, mailbox, monitor, event, timer, server, array or log.

    With no name it is the kernel or network at that path itself.
    """

    owner: int
    kernel: str
    kind: str
    name: str

    def __repr__(self) -> str:
        return f"{self.kind} {f'{self.kernel}.{self.name}'.rstrip('.')!r}"


def _figure(name: str, meaning: str) -> Any:
    def get(task: "Task") -> sp.Expr:
        return Figure(Signal(f"{task.kernel}.misses", task.owner), task.number, FIGURES.index(name))

    return property(get, doc=meaning)


@dataclass(frozen=True, repr=False)
class Task(KernelObject):
    """A task or handler. Its attributes are figures of the whole run, for `Model.metric`."""

    number: int = 0
    function: Any = field(default=None, compare=False)  # For `Model.load`.

    jobs = _figure("jobs", "The number of jobs that finished.")
    misses = _figure("misses", "The number of jobs that were not finished at their deadline.")
    mean_response = _figure("mean_response", "From release to finish, over the finished jobs.")
    min_response = _figure("min_response", "The shortest of those times.")
    max_response = _figure("max_response", "The longest of those times.")
    jitter = _figure("jitter", "The longest less the shortest.")
    utilisation = _figure("utilisation", "The share of the run in which it executed.")


class Controller(NamedTuple):
    """A sampled block or subsystem that a task steps."""

    block: Any
    inputs: tuple[Any, ...]
    toggle: Any
    outputs: tuple[Any, ...]


class TaskSpec(NamedTuple):
    name: str
    line: Line
    code: "Code"
    is_handler: bool = False
    priority: sp.Expr = sp.S.Zero
    period: sp.Expr = sp.oo
    deadline: sp.Expr = sp.oo
    budget: sp.Expr = sp.oo
    wcet: sp.Expr | None = None
    offset: sp.Expr = sp.S.Zero
    releases: tuple[sp.Expr, ...] = ()
    trigger: str | None = None  # The state that counts its external triggers.
    listens: Any = None  # The network whose messages release it, or its name.
    preemptible: bool = True
    cpu: int = 0
    server: str | None = None
    on_miss: Any = None
    on_overrun: Any = None


class ObjectSpec(NamedTuple):
    kind: str
    line: Line
    options: dict[str, Any]


@dataclass
class KernelSpec:
    """Components, networks and the blocks that send and receive have hidden kernels."""

    cpus: int
    settings: tuple[sp.Expr, ...]  # Policy, drift, clock offset, speed, switch time and powers.
    policy: "Code | None"
    role: str = "kernel"
    arguments: dict[str, Any] = field(default_factory=dict)  # Of its class, as the user gave them.
    tasks: list[TaskSpec] = field(default_factory=list)
    objects: dict[str, ObjectSpec] = field(default_factory=dict)
    channels: list[str] = field(default_factory=list)
    results: list[str] = field(default_factory=list)
    network: "NetworkSpec | None" = None
    component: "ComponentSpec | None" = None
    battery: str = ""
    counters: tuple[str, str] = ("misses", "power")
    payload_port: str = ""  # Of a block that sends or receives.

    def __copy__(self) -> "KernelSpec":
        parts = {name: copy.copy(value) for name, value in vars(self).items() if name != "policy"}
        return KernelSpec(policy=self.policy, **parts)
