"""The memory with which the runs of a sweep share schedules, and the parts for long sweeps."""

import contextlib
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from codegen.native.memory import Pointers, Rows
from symsim.codes import NOBODY
from symsim.compiler.world import Realtime
from symsim.runtime.kernel.state import World
from symsim.runtime.network.state import NetworkSettings
from symsim.runtime.sharing.state import WAYS, Instruction, Odds, Rest, Sharing
from symsim.runtime.state import Link

TAPE_WORDS = 500_000  # The system gives a page of it only when that is first used.
MOST_DRAWS = 4096  # For losses, in a piece of tape that is kept.
BUCKETS = 2048
MOST_TASKS = 128  # With more, it takes too long to describe a situation.
PAYLOAD_ROWS = 1024


def filled(kind: Any, rows: list[dict[str, Any]]) -> Any:
    array = kind.zeros(len(rows))
    for name in {name for row in rows for name in row}:
        array[name] = [row.get(name, 0) for row in rows]
    return array


def make_sharing(
    realtime: Realtime, worlds: Pointers[World], first_setting: int, part: Mapping[str, Any]
) -> Sharing:
    """`part` is the code that tapes and follows, which the worlds get too."""
    tape, losses, width = np.zeros(TAPE_WORDS), np.zeros(MOST_DRAWS, np.int64), len(worlds)
    for world in worlds:
        world.tape, world.tape_words, world.losses = tape, tape.view(np.int64), losses
        world.follow, world.run_taped = part["follow"], part["run_taped"]
    rows = {word: first_setting + k for k, word in enumerate(realtime.bound)}
    odds = []
    for network in realtime.records.get("networks", ()):
        odds.append(own := dict[str, Any]())
        for name in ("loss", "burst"):
            word = network["settings"] + NetworkSettings.names().index(name)
            own |= {name: realtime.image[word], f"{name}_row": rows.get(word, NOBODY)}
    timing = first_setting + np.array(realtime.timing_settings, np.int64)
    others = np.setdiff1d(timing, [own[name] for own in odds for name in ("loss_row", "burst_row")])
    return Sharing(
        width,
        timing_rows=timing,
        draws=realtime.draws,
        play_world=part["play_world"],
        rests=Rest.zeros(len(WAYS)),
        instructions=Instruction.zeros(0),
        buckets=np.zeros(BUCKETS, np.int64),
        schedule_rows=others.astype(np.int64),
        settings=np.zeros(len(others)),
        situations=Rows.zeros(1, width),
        odds=filled(Odds, odds),
        **{name: Rows.zeros(len(worlds[0].stations), width) for name in ("loss_draws", "was_lost")},
    )


def forget_schedules(sharing: Sharing) -> None:
    """They hold for one stop time and one choice of options."""
    sharing.kept = sharing.endings = 0


def start_cases(sharing: Sharing) -> None:
    np.asarray(sharing.rests)[:] = 0
    sharing.batch = NOBODY


def speed_up(link: Link, realtime: Realtime, use_part: Callable[[str], None]) -> None:
    """Add what pays in a long sweep. It changes no result, and takes effect with the next batch."""
    # Only here, since most programs never need it.
    from symsim.compiler.tasks.lanes.assembly import UnsuitedError
    from symsim.compiler.tasks.lanes.program import write_for_lanes

    sharing, width = link.sharing, len(link.worlds)
    if len(realtime.tasks) <= MOST_TASKS and not len(link.figures):
        use_part("keeping of schedules")
        sharing.may_recall = True
    with contextlib.suppress(UnsuitedError):
        program, first = write_for_lanes(realtime), len(realtime.image)
        use_part("task code on lanes")
        sharing.rows = Rows.zeros(program.rows, width)
        sharing.outputs = Rows(sharing.rows.values[first : first + len(realtime.outputs)])
        sharing.payloads = Rows.zeros(PAYLOAD_ROWS if realtime.networks else 0, width)
        sharing.first_values = np.array(program.first_values)
        sharing.entries = np.array(program.entries, np.int64)
        sharing.instructions = filled(Instruction, program.instructions)
