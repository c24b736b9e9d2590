"""What a kernel holds: tasks, timers, and the things that tasks wait at."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple

import sympy as sp

from symsim.errors import Line
from symsim.model.expressions import Signal
from symsim.model.metrics import Figure
from symsim.runtime.kernel.codes import FIGURES

if TYPE_CHECKING:
    from symsim.model.capture import Code


@dataclass(frozen=True)
class KernelObject:
    """What users hold for a semaphore, mailbox, monitor, event, timer, server or log."""

    owner: int
    kernel: str
    kind: str
    name: str

    def __repr__(self) -> str:
        return f"{self.kind} {f'{self.kernel}.{self.name}'!r}"


def _figure(name: str, meaning: str) -> Any:
    def get(task: "Task") -> sp.Expr:
        return Figure(Signal(f"{task.kernel}.misses", task.owner), task.number, FIGURES.index(name))

    return property(get, doc=meaning)


@dataclass(frozen=True, repr=False)
class Task(KernelObject):
    """A task or handler. Its attributes are figures of the whole run, for `Model.metric`."""

    number: int = 0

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
    is_handler: bool
    priority: sp.Expr
    period: sp.Expr  # Infinite if it has none, like the deadline and the budget.
    deadline: sp.Expr
    budget: sp.Expr
    offset: sp.Expr
    releases: tuple[sp.Expr, ...]
    trigger: str | None  # The state that counts its external triggers.
    preemptible: bool
    cpu: int
    server: str | None
    on_miss: Any
    on_overrun: Any


class ObjectSpec(NamedTuple):
    kind: str
    line: Line
    options: dict[str, Any]


@dataclass
class KernelSpec:
    cpus: int
    settings: tuple[sp.Expr, ...]  # Policy, drift, clock offset, speed, switch time and powers.
    policy: "Code | None"
    tasks: list[TaskSpec] = field(default_factory=list)
    objects: dict[str, ObjectSpec] = field(default_factory=dict)
    channels: list[str] = field(default_factory=list)

    def __copy__(self) -> "KernelSpec":
        contents = list(self.tasks), dict(self.objects), list(self.channels)
        return KernelSpec(self.cpus, self.settings, self.policy, *contents)
