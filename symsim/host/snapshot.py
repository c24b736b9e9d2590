"""The state of a single run as a copy in memory, which can be put into all lanes of a workspace.

What follows from the parameters is not in it, and neither are the logs.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from symsim.host import worlds
from symsim.host.workspace import Workspace
from symsim.results.messages import copied
from symsim.runtime import status
from symsim.runtime.kernel.state import World
from symsim.runtime.state import Run

# For each part of a run, its fields of lanes.
LANES = {
    "": (
        *("t", "h", "last_ideal", "next_instant", "next_of_blocks", "stiffness", "steps"),
        *("dt", "t_end", "due", "stale", "rejected", "is_stiff"),
    ),
    "frame": ("horizon",),
    "watch": ("stride", "last_progress"),
    "history": ("stride", "retries"),
    "link": ("halted",),
}
_ROWS = {
    "": ("x", "f"),
    "frame": ("held", "memory", "peaks", "arrived", "before", "noise"),
    "watch": ("origin", "pending", "crossed", "excursion", "stalls", "left"),
    "history": ("spans", "pieces"),
    "timeline": ("tick_time",),
    "link": ("times",),
}
_BY_LANE = {
    "history": ("oldest", "newest", "step_start", "taps"),
    "timeline": ("next_tick", "clocks"),
}
_WORLD_NUMBERS = (
    *(
        "now",
        "wanted",
        "fresh",
        "written",
        "first_written",
        "budget",
        "rounds",
        "agenda_size",
        "serial",
        "halts",
    ),
    *("first_marked", "last_marked", "resuming", "current", "previous", "has_news"),
    *("free_job", "jobs_made", "jobs_in_use", "event_count", "event_tick", "events_added"),
    *("transit_size", "free_frame", "frames_made", "frames_in_use", "sends"),
)
_WORLD_ARRAYS = (
    *("kernels", "cpus", "tasks", "servers", "gates", "timers", "agenda", "ready", "memory"),
    *("inputs", "outputs", "networks", "stations", "radios", "order", "components", "tags"),
)


class WorldCopy(NamedTuple):
    numbers: dict[str, int]
    arrays: dict[str, np.ndarray]  # Of a pool, the part that is in use.
    pieces: dict[str, tuple[np.ndarray, np.ndarray]]  # Indices and values.


class Snapshot(NamedTuple):
    arrays: list[np.ndarray]
    capacity: int  # Of the delays' history.
    is_running: bool
    resumes: int
    world: WorldCopy | None


def part_of(run: Run, name: str) -> Any:
    return getattr(run, name) if name else run


def _arrays(run: Run, width: int) -> Iterator[np.ndarray]:
    """Each with the lanes as its last axis."""
    for name, fields in LANES.items():
        yield from map(part_of(run, name).words, fields)
    for name, fields in _ROWS.items():
        if name != "link" or run.link.worlds:
            yield from (getattr(part_of(run, name), field).values for field in fields)
    for name, fields in _BY_LANE.items():
        yield from (getattr(part_of(run, name), field).reshape(-1, width) for field in fields)


def _ranges(starts: np.ndarray, counts: np.ndarray) -> np.ndarray:
    return np.repeat(starts - np.cumsum(counts) + counts, counts) + np.arange(counts.sum())


def _copy_world(world: World) -> WorldCopy:
    counts = {"jobs": world.jobs_made, "events": world.event_count, "frames": world.frames_made}
    counts |= {"payloads": world.frames_made * world.payload_words, "transit": world.transit_size}
    arrays = {
        name: copied(getattr(world, name), counts.get(name)) for name in (*_WORLD_ARRAYS, *counts)
    }
    tasks, radios, stations = arrays["tasks"], arrays["radios"], arrays["stations"]
    nodes = arrays["networks"]["nodes"][stations["network"]]
    places = {
        "stack_words": _ranges(tasks["stack"], tasks["kept"] * (tasks["resume"] != 0)),
        "receptions": _ranges(radios["row"], radios["receptions"]),
        "strengths": _ranges(radios["row"], nodes * radios["on_air"]),
    }
    pieces = {name: (at, getattr(world, name)[at]) for name, at in places.items()}
    return WorldCopy({name: getattr(world, name) for name in _WORLD_NUMBERS}, arrays, pieces)


def capture(run: Run) -> Snapshot:
    arrays = [array.copy() for array in _arrays(run, 1)]
    world = _copy_world(run.link.worlds[0]) if run.link.worlds else None
    return Snapshot(arrays, run.history.capacity, bool(run.running), run.resumes, world)


def install(snapshot: Snapshot, workspace: Workspace) -> None:
    """Lanes that have failed at their start stay so."""
    run, width = workspace.run, workspace.width
    while run.history.capacity < snapshot.capacity:
        workspace.lengthen_history()
    for target, source in zip(_arrays(run, width), snapshot.arrays, strict=True):
        # A longer ring holds the shorter one several times over.
        target.reshape(-1 if target.size else 0, *source.shape[:-1], width)[:] = source
    run.words("running")[:] &= -int(snapshot.is_running)
    run.words("due")[:] &= run.words("running")
    run.resumes = snapshot.resumes
    if len(rows := run.output.event_rows):
        run.output.event_counts[:] = run.frame.held.values[rows, 0]
    if copy := snapshot.world:
        for pool in ("jobs", "frames"):
            worlds.reserve(run.link.worlds, pool, len(copy.arrays[pool]))
        for world in run.link.worlds:
            _install_world(copy, world)
            world.former = copy.arrays["memory"]


def _install_world(copy: WorldCopy, world: World) -> None:
    if len(world.events):
        worlds.reserve_events(world, len(copy.arrays["events"]))
    for name, number in copy.numbers.items():
        setattr(world, name, number)
    for name, array in copy.arrays.items():
        getattr(world, name).view(np.uint8)[: array.nbytes] = array.view(np.uint8)
    for name, (at, values) in copy.pieces.items():
        getattr(world, name)[at] = values


def retuned(snapshot: Snapshot) -> Snapshot:
    return snapshot._replace(resumes=status.NEW_PARAMETERS)
