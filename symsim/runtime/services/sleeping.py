"""Services that let a task wait for a time."""

from codegen.native.routine import compiled
from symsim import codes
from symsim.codes import NOBODY
from symsim.runtime.kernel import basics, gates, jobs
from symsim.runtime.kernel.requests import own_kernel, require
from symsim.runtime.kernel.state import World


@compiled
def _wake_at(world: World, tick: int, rank: int) -> None:
    timer = jobs.timer_of(world.tasks[world.current], codes.WAKE_TIMER)
    gates.block(world, world.current, NOBODY)
    world.timers[timer].rank = rank
    basics.arm(world, timer, tick)


@compiled
def _sleep(world: World, until: int) -> None:
    if until > world.now:
        _wake_at(world, until, codes.TIMELY)
    world.result = until <= world.now


@compiled
def serve_sleep(world: World) -> None:
    if require(world, world.value >= 0.0, codes.BAD_TIME):
        _sleep(world, basics.after(world, own_kernel(world), world.value))


@compiled
def serve_sleep_until(world: World) -> None:
    if require(world, world.value == world.value, codes.BAD_TIME):
        _sleep(world, basics.tick_of(world, own_kernel(world), world.value))


@compiled
def serve_settle(world: World) -> None:
    """Wait until all else in this instant has happened."""
    _wake_at(world, world.now, codes.SETTLED)
