"""The state of kernels and components, by name.

Queues are saved as lists, and their pools and heaps are built anew from those. So a file holds no
index that compiled code could follow.
"""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from symsim import codes
from symsim.codes import NOBODY
from symsim.compiler.realtime.layout import Realtime, Span
from symsim.documents import as_array, numbers, require
from symsim.host import worlds
from symsim.runs.file.names import Names, chain, fields, heap_up, link_up, set_fields
from symsim.runs.file.solver import CLOCK
from symsim.runtime.components.events import MOST_TAGS, next_tick
from symsim.runtime.kernel.jobs import timer_of
from symsim.runtime.kernel.stack import STACK_WORDS
from symsim.runtime.kernel.state import World

_WORLD = "now wanted fresh budget rounds serial halts has_news events_added sends"
_KERNEL = "speed power idle_power busy_cpus is_off on_air radio_power"
_CPU = "since done_at switching_until is_busy busy"
_SERVER = "left deadline active is_paused"
_TIMER = f"{CLOCK} key rank tie"
_TASK = (
    "priority period deadline budget triggers_seen draws rank key own_key tie resume line "
    "remaining executed started overran doomed was_late next_segment waits_since "
    "finished misses total_response min_response max_response busy"
)
_STATES = Names(("idle", "ready", "running", "blocked"))
_REASONS = {"start": codes.STARTING, "step": codes.STEPPED, "input": codes.WOKEN}


def _array(world: World, span: Span) -> np.ndarray:
    """Complex numbers are pairs."""
    array: np.ndarray = np.ndarray(
        math.prod(span.shape), span.dtype, world.memory, 8 * span.address
    )
    return array.view(array.real.dtype) if array.dtype.kind == "c" else array.reshape(span.shape)


class KernelState:
    def __init__(self, realtime: Realtime, world: World) -> None:
        self._realtime, self._world, records = realtime, world, realtime.records
        self.tasks = Names(f"{task.kernel}.{task.name}" for task in realtime.tasks)
        self._gates, self._timers = Names(realtime.gates), Names(realtime.timers)
        self._cpus = Names(realtime.timers[: len(world.cpus)])
        self._kernels = Names(
            self._cpus[k["first_cpu"]].rpartition(":")[0] for k in records["kernels"]
        )
        self._servers = Names(
            realtime.timers[server["timer"]] for server in records.get("servers", ())
        )
        self._components = Names(
            realtime.tasks[c["task"]].kernel for c in records.get("components", ())
        )
        self._inputs = Names(variable.name for variable in realtime.inputs)
        self._outputs = Names(variable.name for variable in realtime.outputs)

    def describe(self) -> dict[str, Any]:
        world, tasks = self._world, self.tasks
        marked = chain(world.cpus, world.first_marked, "next_marked")
        return {
            "world": fields(world, _WORLD)
            | {name: tasks.of(getattr(world, name)) for name in ("resuming", "current", "previous")}
            | {"written": bool(world.written), "marked": [self._cpus[cpu] for cpu in marked]},
            "inputs": dict(zip(self._inputs, numbers(world.inputs), strict=True)),
            "outputs": dict(zip(self._outputs, numbers(world.outputs), strict=True)),
            "variables": {
                name: numbers(_array(world, span))
                for name, span in self._realtime.variables.items()
            },
            "kernels": {
                name: fields(world.kernels[k], _KERNEL) for k, name in enumerate(self._kernels)
            },
            "cpus": {
                name: fields(world.cpus[k], _CPU)
                | {key: tasks.of(getattr(world.cpus[k], key)) for key in ("running", "context")}
                for k, name in enumerate(self._cpus)
            },
            "servers": {
                name: fields(world.servers[k], _SERVER) for k, name in enumerate(self._servers)
            },
            "tasks": {name: self._task(world.tasks[k]) for k, name in enumerate(tasks)},
            "waiting places": {
                name: self._gate(world.gates[k]) for k, name in enumerate(self._gates)
            },
            "timers": {
                name: fields(world.timers[k], _TIMER)
                | {"armed": bool(world.timers[k].position != NOBODY)}
                for k, name in enumerate(self._timers)
                if world.timers[k].position != NOBODY
                or world.timers[k].purpose == codes.RELEASE_TIMER
            },
            "components": dict(zip(self._components, self._described_components(), strict=True)),
        }

    def _task(self, task: Any) -> dict[str, Any]:
        world, kept = self._world, task.kept if task.resume else 0
        jobs = chain(world.jobs, task.first_job, "next")
        return fields(task, _TASK) | {
            "state": _STATES[task.state],
            "cpu": self._cpus[task.cpu],
            "jobs": [fields(world.jobs[job], "release deadline") for job in jobs],
            "watched job": None if task.watched_job == NOBODY else jobs.index(task.watched_job),
            "future jobs": [
                int(world.jobs[job].release) for job in chain(world.jobs, task.first_future, "next")
            ],
            "holds": [
                self._gates[gate] for gate in chain(world.gates, task.first_held, "next_held")
            ],
            "locals": world.stack_words[task.stack : task.stack + kept].tolist(),
        }

    def _items(self, gate: Any) -> np.ndarray:
        return self._world.memory[gate.storage :][: gate.limit * gate.item_size].reshape(
            gate.limit, -1
        )

    def _gate(self, gate: Any) -> dict[str, Any]:
        waiters = chain(self._world.tasks, gate.first_waiter, "next_waiter")
        content: dict[str, Any] = {"waiters": [self.tasks[task] for task in waiters]}
        if gate.kind == codes.MAILBOX:
            content["items"] = numbers(
                self._items(gate)[(gate.head + np.arange(gate.count)) % gate.limit]
            )
        return content | (fields(gate, "count") if gate.kind == codes.SEMAPHORE else {})

    def _described_components(self) -> list[dict[str, Any]]:
        world, reasons = self._world, {code: name for name, code in _REASONS.items()}
        described = [
            fields(world.components[k], f"{CLOCK} calls is_woken")
            | {
                "tags": [
                    fields(world.tags[k * MOST_TAGS + i], "value cancelled due_in")
                    for i in range(world.components[k].tag_count)
                ],
                "events": [],
            }
            for k in range(len(self._components))
        ]
        for tick, number, tag, serial in sorted(
            np.asarray(world.events)[: world.event_count].tolist()
        ):
            described[number]["events"].append([tick, reasons.get(tag, tag % MOST_TAGS), serial])
        return described

    def rebuild(self, saved: Mapping[str, Any]) -> None:
        world, tasks = self._world, self.tasks
        set_fields(world, _WORLD, saved["world"])
        require(
            world.now >= 0 and world.budget <= world.allowance and world.events_added >= 0,
            "its budget is wrong",
        )
        for name in ("resuming", "current", "previous"):
            setattr(world, name, tasks.number(saved["world"][name]))
        world.first_written, world.written = 0, len(world.outputs) * bool(saved["world"]["written"])
        world.inputs[:] = as_array(self._inputs.entries(saved["inputs"]), float)
        world.outputs[:] = as_array(self._outputs.entries(saved["outputs"]), float)
        spans = self._realtime.variables
        for span, values in zip(
            spans.values(), Names(spans).entries(saved["variables"]), strict=True
        ):
            target = _array(world, span)
            target[...] = as_array(values, target.dtype, target.shape)
        for k, kernel in enumerate(self._kernels.entries(saved["kernels"])):
            set_fields(world.kernels[k], _KERNEL, kernel)
        for k, server in enumerate(self._servers.entries(saved["servers"])):
            set_fields(world.servers[k], _SERVER, server)
        self._rebuild_tasks(tasks.entries(saved["tasks"]))
        for k, gate in enumerate(self._gates.entries(saved["waiting places"])):
            self._rebuild_gate(k, gate)
        self._rebuild_cpus(
            self._cpus.entries(saved["cpus"]), self._cpus.each(saved["world"]["marked"])
        )
        self._rebuild_timers(saved["timers"])
        self._rebuild_components(self._components.entries(saved["components"]))

    def _rebuild_tasks(self, saved: list[Any]) -> None:
        world = self._world
        count = sum(len(task["jobs"]) + len(task["future jobs"]) for task in saved)
        worlds.reserve([world], "jobs", count)
        world.jobs_made, world.jobs_in_use, world.free_job, free = (
            count,
            count,
            NOBODY,
            iter(range(count)),
        )
        for index, own in enumerate(saved):
            task, info = world.tasks[index], self._realtime.tasks[index]
            set_fields(task, _TASK, own)
            jobs, future = ([next(free) for _ in own[key]] for key in ("jobs", "future jobs"))
            for job, times in zip(jobs, own["jobs"], strict=True):
                set_fields(world.jobs[job], "release deadline", times)
            for job, release in zip(future, own["future jobs"], strict=True):
                set_fields(world.jobs[job], "release", {"release": release})
            task.first_job, task.last_job = link_up(world.jobs, jobs, "next")
            task.first_future, task.last_future = link_up(world.jobs, future, "next")
            task.watched_job = NOBODY if own["watched job"] is None else jobs[own["watched job"]]
            (task.state,), (task.cpu,) = _STATES.each([own["state"]]), self._cpus.each([own["cpu"]])
            require(
                (task.state == codes.IDLE) != bool(jobs),
                f"{self.tasks[index]!r} is {own['state']} with {len(jobs)} jobs",
            )
            require(world.cpus[task.cpu].kernel == task.kernel, "a task is on another kernel's CPU")
            require(
                0 <= task.line <= len(info.code.lines) and task.triggers_seen >= 0,
                "a task is at no line",
            )
            require(task.remaining >= 0, "a task has less than no work left")
            words = as_array(own["locals"], np.int64, (-1,))
            require(
                len(words) <= STACK_WORDS * self._realtime.programs.keeps_locals(task.program),
                "too many locals",
            )
            task.kept, world.stack_words[task.stack : task.stack + len(words)] = len(words), words
            held = self._gates.each(own["holds"])
            task.first_held = link_up(world.gates, held, "next_held")[0]
            for gate in (world.gates[number] for number in held):
                require(
                    jobs and gate.kind == codes.MONITOR and gate.holder == NOBODY,
                    "a monitor is wrongly held",
                )
                gate.holder = index

    def _rebuild_gate(self, number: int, saved: Mapping[str, Any]) -> None:
        world, gate, waiters = (
            self._world,
            self._world.gates[number],
            self.tasks.each(saved["waiters"]),
        )
        gate.first_waiter, gate.last_waiter = link_up(world.tasks, waiters, "next_waiter")
        users = world.users[gate.first_user : gate.first_user + gate.user_count]
        for index in waiters:
            task = world.tasks[index]
            may_wait = {codes.MAILBOX: index in users, codes.MONITOR: gate.holder != NOBODY}.get(
                gate.kind, True
            )
            require(
                may_wait and task.state == codes.BLOCKED and task.waits_for == NOBODY,
                "a task waits wrongly",
            )
            task.waits_for = number
        if gate.kind == codes.MAILBOX:
            items = as_array(saved["items"], float, (-1, gate.item_size))
            require(len(items) <= gate.limit, "a mailbox is too full")
            gate.count, self._items(gate)[: len(items)] = len(items), items
        elif gate.kind == codes.SEMAPHORE:
            set_fields(gate, "count", saved)

    def _rebuild_cpus(self, saved: list[Any], marked: list[int]) -> None:
        world, tasks = self._world, np.asarray(self._world.tasks)
        is_queued = np.isin(tasks["state"], (codes.READY, codes.RUNNING))
        for number, own in enumerate(saved):
            cpu, queued = world.cpus[number], np.flatnonzero(is_queued & (tasks["cpu"] == number))
            set_fields(cpu, _CPU, own)
            cpu.running, cpu.context = (
                self.tasks.number(own[key]) for key in ("running", "context")
            )
            running = queued[tasks["state"][queued] == codes.RUNNING].tolist()
            require(
                running == [cpu.running] * int(cpu.running != NOBODY), "a CPU runs the wrong task"
            )
            cpu.queued = heap_up(world.tasks, queued, "rank key tie", world.ready, cpu.queue)
            cpu.is_marked = number in marked
        world.first_marked, world.last_marked = link_up(world.cpus, marked, "next_marked")
        require(
            world.resuming == NOBODY or tasks["state"][world.resuming] == codes.RUNNING,
            "an idle task resumes",
        )

    def _rebuild_timers(self, saved: Mapping[str, Any]) -> None:
        world, timers = self._world, self._world.timers
        np.asarray(timers)["position"] = NOBODY
        numbered = dict(zip(self._timers.each(list(saved)), saved.values(), strict=True))
        for number, own in numbered.items():
            set_fields(timers[number], _TIMER, own)
        armed = [number for number, own in numbered.items() if own["armed"]]
        world.agenda_size = heap_up(timers, armed, "key rank tie", world.agenda)
        for task in (world.tasks[k] for k in range(len(self.tasks))):
            causes = {
                codes.WAKE_TIMER: task.state == codes.BLOCKED and task.waits_for == NOBODY,
                codes.DEADLINE_TIMER: task.watched_job != NOBODY,
                codes.FUTURE_TIMER: task.first_future != NOBODY,
            }
            for purpose, has_cause in causes.items():
                require(
                    has_cause or timers[timer_of(task, purpose)].position == NOBODY,
                    "a timer has no cause",
                )

    def _rebuild_components(self, saved: list[Any]) -> None:
        world, events = self._world, []
        for number, own in enumerate(saved):
            component, first = world.components[number], number * MOST_TAGS
            set_fields(component, f"{CLOCK} calls is_woken", own)
            component.tag_count = len(own["tags"])
            require(component.tag_count <= MOST_TAGS, "a component has too many tags")
            for i, tag in enumerate(own["tags"]):
                set_fields(world.tags[first + i], "value cancelled due_in", tag)
            tags: dict[Any, int] = _REASONS | {i: first + i for i in range(component.tag_count)}
            events += [(tick, number, tags[tag], serial) for tick, tag, serial in own["events"]]
        if saved:
            worlds.reserve_events(world, len(events))
            np.asarray(world.events)[: len(events)], world.event_count = sorted(events), len(events)
            world.event_tick = next_tick(world)
