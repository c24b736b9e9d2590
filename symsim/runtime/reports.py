"""Signals at the times that the user asked for. Reporting never changes the solution."""

from codegen.native.lanes import Lanes, Mask, any_lane, inf, lane_count, maximum, pick, where
from codegen.native.memory import Rows
from codegen.native.routine import compiled
from symsim.runtime import status
from symsim.runtime.common import set_time, slack, states_at
from symsim.runtime.state import Run


@compiled
def _evaluate(run: Run, t: Lanes, x: Rows) -> None:
    set_time(run, t)
    run.model.signals(run.frame, x, run.output.signals)


@compiled
def _store(run: Run, due: Mask) -> None:
    output = run.output
    times, columns = len(output.times), len(output.selected)
    for lane in range(lane_count(run.t)):
        if pick(due, lane):
            k = output.reported[lane]
            first = run.cases.in_lane[lane] * columns * times + k
            for column in range(columns):
                output.traces[first + column * times] = output.signals[
                    output.selected[column], lane
                ]
            output.reported[lane] = k + 1
            output.next_time[0, lane] = output.times[k + 1] if k + 1 < times else inf


@compiled
def reports_due(run: Run) -> Mask:
    """A time at the very end of the step waits, and so gets the value after any jump there."""
    return run.moving & (run.output.next_time[0] < run.t_end - slack(run, run.t_end))


@compiled
def report(run: Run) -> None:
    due = reports_due(run)
    while any_lane(due):
        t = where(due, maximum(run.output.next_time[0], run.t), run.t)
        states_at(run, (t - run.t) / run.dt, run.stage)
        _evaluate(run, t, run.stage)
        _store(run, due)
        due = reports_due(run)


@compiled
def report_now(run: Run) -> None:
    """Report the times at the end of each run that has not failed."""
    _evaluate(run, run.t, run.x)
    while True:
        due = (run.status == status.OK) & (run.output.next_time[0] <= run.t + slack(run, run.t))
        if not any_lane(due):
            break
        _store(run, due)


@compiled
def report_jump(run: Run) -> None:
    output = run.output
    _evaluate(run, run.t, run.x)
    output.jumps[output.jumps_used] = pick(run.t, 0)
    for column in range(len(output.selected)):
        output.jumps[output.jumps_used + 1 + column] = output.signals[output.selected[column], 0]
    output.jumps_used += 1 + len(output.selected)
