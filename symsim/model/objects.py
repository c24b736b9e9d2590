"""What users hold for a kernel's tasks, its timers, and the things that tasks wait at."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import sympy as sp

from symsim.codes import FIGURES
from symsim.model.expressions import Signal
from symsim.model.metrics import Figure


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
