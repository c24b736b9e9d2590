"""When a run changes to the stiff solver, and when it goes back."""

from codegen.native.lanes import Lanes, Mask, any_lane, maximum, where
from codegen.native.routine import compiled
from symsim.runtime import status
from symsim.runtime.state import Run

STIFF_AFTER = 100  # Steps limited by stability.
WORTH_SWITCHING = 3000  # Steps left at that size.
CALM_AFTER = 400  # Steps that an explicit solver could have taken too.


@compiled
def is_all_stiff(run: Run) -> Mask:
    """Whether the stiff solver has the linear part too."""
    return run.is_stiff & ~run.keeps_exact


@compiled
def switch_hangs_on_stop(run: Run, left: Lanes, h: Lanes) -> Mask:
    """Whether a later stop might change the choice of solver after a step of `h`."""
    may_switch = ~is_all_stiff(run) & (run.stiffness > STIFF_AFTER - 1)
    return may_switch & (run.detects_stiffness != 0) & ~(left > 2 * WORTH_SWITCHING * h)


@compiled
def _turn_stiff(run: Run, turning: Mask) -> None:
    """The linear part stays exact unless it is what keeps the steps short."""
    keeps_exact = ~run.is_stiff & ~run.linear_limited & (0 < run.linear_count < len(run.x))
    run.keeps_exact = (turning & keeps_exact) | (~turning & run.keeps_exact)
    run.is_stiff |= turning
    run.stiffness, run.calm = where(turning, 0.0, run.stiffness), where(turning, 0.0, run.calm)
    if not run.has_stiff_solver:
        run.request = status.STIFF_SOLVER


@compiled
def _go_back_if_calm(run: Run) -> None:
    """A stiff step counts against it by the number of explicit steps that it has saved."""
    stepped = run.moving & run.is_stiff
    calm = run.calm + 1.0 - 0.5 * run.dt * run.fastest_mode
    run.calm = where(stepped, where(calm > 0.0, calm, 0.0), run.calm)
    leaving = stepped & (run.calm > CALM_AFTER)
    run.stiffness = where(leaving, 0.0, run.stiffness)
    run.was_stiff |= leaving
    run.is_stiff &= ~leaving


@compiled
def choose_solver(run: Run) -> None:
    """After a step, for the next one."""
    if not any_lane(run.limited | run.linear_limited | run.is_stiff | (run.stiffness > 0.0)):
        return
    counting = run.moving & ~is_all_stiff(run)
    change = where(run.linear_limited | (run.limited & ~run.is_stiff), 1.0, -0.25)
    run.stiffness = where(counting, maximum(run.stiffness + change, 0.0), run.stiffness)
    if any_lane(run.is_stiff):
        _go_back_if_calm(run)
    far = run.stop - run.t > WORTH_SWITCHING * run.dt
    turning = counting & far & (run.stiffness > STIFF_AFTER)
    if any_lane(turning):
        _turn_stiff(run, turning)
