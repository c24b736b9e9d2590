"""One schedule for several runs of a sweep, while their timing is the same.

Only the leader's kernels and networks run. After each step of a task there, every follower runs
the same step on its own data. Its requests are answered from the leader's tape, and if it asks
for anything else, the runs have parted and their batch starts again with a schedule for each.
"""

from codegen.native.routine import compiled
from symsim.runtime.kernel import codes
from symsim.runtime.kernel.basics import copy_words
from symsim.runtime.kernel.codes import NOBODY
from symsim.runtime.kernel.state import World


@compiled
def follow(world: World) -> None:
    """In place of `serve`. The tape has the moves of data that a request made, then the request."""
    leader = world.lanes[world.leader]
    at = world.tape_used
    while at < leader.tape_used and leader.tape[at].request == codes.MOVE:
        move = leader.tape[at]
        copy_words(world, move.reference, move.target, move.slot)
        at += 1
    world.tape_used = at + 1
    if at < leader.tape_used and not world.failure:
        call = leader.tape[at]
        is_same = (call.request == world.request) & (call.reference == world.reference)
        is_same &= (call.value == world.value) | (call.request == codes.WRITE_LOG)
        is_same &= (call.extra == world.extra) | (call.extra != call.extra) & (
            world.extra != world.extra
        )
        if call.request == codes.SEND:
            is_same &= (call.priority == world.priority) & (call.slot == world.slot)
        if is_same:
            world.result, world.fresh = call.result, world.fresh & call.fresh
            world.stamp, world.bits, world.priority = call.stamp, call.bits, call.priority
            return
    # The task goes on to its next yield, with no more answers.
    world.result = 0.0
    if not world.failure:
        world.failure = leader.has_parted = codes.PARTED


@compiled
def lead(world: World, resume: int, fresh: int) -> None:
    """Have the followers take the step that the current task has just taken from `resume`."""
    task, lane = world.tasks[world.current], world.next_follower
    program, has_request = world.programs[task.program], world.outcome > codes.SYNC
    while lane != NOBODY:
        other = world.lanes[lane]
        lane = other.next_follower
        if other.failure:
            continue
        other.now, other.fresh, other.current = world.now, fresh, world.current
        other.base, other.resume, other.top = task.variables, resume, task.stack
        other.stack_end, other.outcome, other.pause = world.stack_end, codes.RAISED, codes.RAISED
        other.turns = other.tape_used = 0
        program(other)
        if other.failure or other.outcome == codes.RAISED:
            other.failure, other.wanted = other.failure or codes.EXCEPTION, world.now
            continue
        is_same = (other.outcome == world.outcome) & (other.resume == world.resume)
        is_same &= (other.tape_used == world.tape_used) & (other.fresh == world.fresh)
        is_same &= other.written == world.written
        if has_request:
            is_same &= (other.reference == world.reference) & (other.value == world.value)
        if not is_same:
            world.has_parted = 1
