"""One schedule for several runs of a sweep, while their timing is the same.

Only the leader's kernels and networks run. After each step of a task there, every follower runs
the same step on its own data. Its requests are answered from the leader's tape, and if it asks
for anything else, the runs have parted and their batch starts again with a schedule for each.
"""

from codegen.native.routine import compiled
from symsim import codes
from symsim.codes import NOBODY
from symsim.runtime.kernel.basics import copy_words
from symsim.runtime.kernel.listening import turn
from symsim.runtime.kernel.state import Call, World


@compiled
def _is_same(call: Call, world: World) -> bool:
    if call.request != world.request or call.reference != world.reference:
        return False
    if call.value != world.value or call.priority != world.priority or call.slot != world.slot:
        return False
    return call.extra == world.extra or (call.extra != call.extra and world.extra != world.extra)


@compiled
def follow(world: World) -> None:
    """In place of `serve`. The tape has the moves of data that a request made, then the request."""
    leader = world.lanes[world.leader]
    tape, at, end = leader.tape, world.tape_used, leader.tape_used
    while at < end and tape[at].request == codes.MOVE:
        copy_words(world, tape[at].reference, tape[at].target, tape[at].slot)
        at += 1
    world.tape_used = at + 1
    if at < end and not world.failure and _is_same(tape[at], world):
        call = tape[at]
        world.result, world.fresh = call.result, world.fresh & call.fresh
        world.stamp, world.bits, world.urgency = call.stamp, call.bits, call.urgency
        return
    # The task goes on to its next yield, with no more answers.
    world.result = 0.0
    if not world.failure:
        world.failure = leader.has_parted = codes.PARTED


@compiled
def lead(world: World, resume: int, fresh: int) -> None:
    """Have the followers take the step that the current task has just taken from `resume`."""
    task, lane = world.tasks[world.current], world.next_follower
    program, base, parcel, stack = (
        world.programs[task.program],
        task.variables,
        task.parcel,
        task.stack,
    )
    now, current, has_request = world.now, world.current, world.outcome > codes.SYNC
    outcome, reached, calls, is_fresh = world.outcome, world.resume, world.tape_used, world.fresh
    written, reference, value = world.written, world.reference, world.value
    while lane != NOBODY:
        other = world.lanes[lane]
        lane = other.next_follower
        if other.failure or turn(other):
            continue
        other.now, other.fresh, other.current, other.resume = now, fresh, current, resume
        other.base, other.parcel, other.top, other.stack_start = base, parcel, stack, stack
        other.outcome = other.pause = codes.RAISED
        other.turns = other.tape_used = 0
        program(other)
        if other.failure or other.outcome == codes.RAISED:
            other.failure, other.wanted = other.failure or codes.EXCEPTION, now
            continue
        differences = other.outcome ^ outcome | other.resume ^ reached | other.tape_used ^ calls
        differences |= other.fresh ^ is_fresh | other.written ^ written
        if differences or (has_request and (other.reference != reference or other.value != value)):
            world.has_parted = 1
