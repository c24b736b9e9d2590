"""The memory of the kernels, for each lane of a workspace."""

from typing import Any

import numpy as np

from codegen.native.memory import Pointers, Rows
from symsim.compiler.kernels import Realtime
from symsim.compiler.plan import Plan
from symsim.runtime import state as engine
from symsim.runtime.kernel import codes, state
from symsim.runtime.kernel.basics import BUDGET
from symsim.study.code import Code
from symsim.study.options import check_memory

_RECORDS = {
    "kernels": state.Kernel,
    "cpus": state.Cpu,
    "tasks": state.Task,
    "servers": state.Server,
    "gates": state.Gate,
    "timers": state.Timer,
}


def _filled(kind: Any, rows: list[dict[str, Any]]) -> Any:
    array = kind.zeros(len(rows))
    for name in {name for row in rows for name in row}:
        array[name] = [row.get(name, 0) for row in rows]
    return array


def make_link(
    plan: Plan, code: Code, width: int, ticks_per_second: float, first_setting: int
) -> engine.Link:
    realtime = plan.graph.realtime
    if realtime is None:
        return engine.Link(width, worlds=Pointers(), figures=engine.Figure.zeros(0))
    kernel = code.part("real-time kernel", 1)
    records = {name: _filled(kind, realtime.records[name]) for name, kind in _RECORDS.items()}
    triggered = np.flatnonzero(records["tasks"]["trigger"] != codes.NOBODY)
    shared = {
        "programs": Pointers(code.tasks(realtime.programs)),
        "serve": kernel["serve"],
        "image": np.array(realtime.image),
        "users": np.array(realtime.users, np.int64),
        "triggered": triggered,
        "ticks_per_second": ticks_per_second,
        "in_step": len(triggered) > 0 or plan.graph.stopped is not None,
    }
    rows = {variable: row for row, variable in enumerate(plan.held)}
    figures = []
    for counter, task, which in plan.graph.figures.values():
        number, first_task = realtime.first_tasks[counter]
        figures.append(
            {"kernel": number, "task": first_task + task if task >= 0 else task, "which": which}
        )
    return engine.Link(
        width,
        worlds=Pointers(_world(realtime, records, shared) for _ in range(width)),
        **{name: kernel[name] for name in ("start_world", "run_world", "end_world")},
        first_setting=first_setting,
        bound=np.array(list(realtime.bound), np.int64),
        output_rows=np.array([rows[variable] for variable in realtime.outputs], np.int64),
        inputs=Rows.zeros(len(realtime.inputs), width),
        times=Rows.zeros(1, width),
        figures=_filled(engine.Figure, figures),
        moves_switches=plan.writes_decide,
    )


def _padded(count: int, dtype: type) -> np.ndarray:
    return Rows.zeros(count, 1).values.reshape(-1).view(dtype)


def _world(realtime: Realtime, records: dict[str, Any], shared: dict[str, Any]) -> state.World:
    own = {name: _RECORDS[name].zeros(len(array)) for name, array in records.items()}
    for name, array in records.items():
        own[name][:] = array  # type: ignore[index]
    stack = np.zeros(realtime.stack_words)
    return state.World(
        1,
        **own,
        **shared,
        jobs=state.Job.zeros(4 * BUDGET),
        log=state.Entry.zeros(4 * BUDGET),
        agenda=_padded(len(own["timers"]), np.int64),
        ready=_padded(records["cpus"]["queue"][-1] + len(own["tasks"]), np.int64),
        memory=_padded(len(realtime.image), np.float64),
        stack=stack,
        stack_words=stack.view(np.int64),
        inputs=_padded(len(realtime.inputs), np.float64),
        outputs=_padded(len(realtime.outputs), np.float64),
    )


class Printer:
    """Writes what tasks have printed. A line can be half queued, so one is kept for each world."""

    def __init__(self, realtime: Realtime) -> None:
        self._realtime, self._values = realtime, list[float]()
        self.printed = 0

    def drain(self, world: state.World) -> None:
        log: Any = world.log
        entries = log[self.printed : world.log_used]
        for _, what, task, value in entries[entries["what"] >= codes.TEXT_VALUE].tolist():
            if what == codes.TEXT_VALUE:
                self._values.append(value)
                continue
            texts = self._realtime.tasks[task].code.texts[int(value)]
            print(
                "".join(
                    format(self._next(), spec) if text is None else text for text, spec in texts
                ),
                end="",
            )
        if not world.keeps_log:
            world.log_used = 0
        self.printed = world.log_used

    def _next(self) -> Any:
        kind = int(self._values.pop(0))
        if kind >= 0:
            return (float, int, bool)[kind](self._values.pop(0))
        shape = [int(self._values.pop(0)) for _ in range(-kind)]
        return np.reshape([self._next() for _ in range(np.prod(shape))], shape)


def enlarge(world: state.World) -> None:
    jobs: Any = world.jobs
    log: Any = world.log
    if len(jobs) - world.jobs_in_use < 2 * BUDGET:
        check_memory(
            64 * jobs.size,
            "Jobs arrive faster than they finish. Kill late ones.",
            "The queued jobs",
        )
        world.jobs = np.resize(jobs, 2 * len(jobs))
    if len(log) - world.log_used < 2 * BUDGET:
        check_memory(16 * log.size, "Stop sooner, or pass logs=False.", "The log of the schedule")
        world.log = np.resize(log, 2 * len(log))
