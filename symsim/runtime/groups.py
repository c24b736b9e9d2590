"""Lanes that share a schedule: who leads whom, and keeping them together. See `following`."""

from codegen.native.lanes import any_lane, lane_count, pick, where
from codegen.native.memory import scratch
from codegen.native.routine import compiled
from symsim import codes
from symsim.codes import NOBODY
from symsim.runtime import status
from symsim.runtime.common import slack
from symsim.runtime.state import Run

MOST_PARTINGS = 6  # After n in a row, 2 ** n batches are run apart.


@compiled
def _are_alike(run: Run, lane: int, other: int) -> bool:
    link = run.link
    for k in range(len(link.timing_settings)):
        row = link.first_setting + link.timing_settings[k]
        if run.setup[row, lane] != run.setup[row, other]:
            return False
    return not link.draws or link.worlds[lane].seed == link.worlds[other].seed


@compiled
def form_groups(run: Run) -> None:
    """Like cases are next to one another."""
    link, leader, last = run.link, NOBODY, NOBODY
    for lane in range(lane_count(run.t)):
        if not pick(run.running, lane):
            link.worlds[lane].leader = link.worlds[lane].next_follower = NOBODY
        elif leader != NOBODY and _are_alike(run, lane, leader):
            link.worlds[lane].leader, link.worlds[last].next_follower = leader, lane
            link.is_shared, last = 1, lane
        else:
            leader = last = lane
    link.has_parted, link.live = 0, run.running


@compiled
def _drop_failed(run: Run) -> None:
    link = run.link
    for lane in range(lane_count(run.t)):
        world = link.worlds[lane]
        if pick(link.live & (run.status != status.OK), lane):
            world.failure = world.failure or codes.PLANT_FAILED
            link.has_parted |= world.leader == NOBODY and world.next_follower != NOBODY
    link.live &= run.status == status.OK


@compiled
def hold_back(run: Run) -> None:
    """Lanes that have come to their schedule's next instant wait there for their whole group."""
    link, column = run.link, scratch(3, run.t)
    if any_lane(link.live & (run.status != status.OK)):
        _drop_failed(run)
    arrived = run.due & (link.times[0] <= run.t + slack(run, run.t))
    link.waiting = False
    if any_lane(run.running & ~arrived) and any_lane(arrived):
        column[0], column[1], column[2] = where(run.running & ~arrived, 1.0, 0.0), 0.0, 0.0
        for turn in range(2):
            for lane in range(lane_count(run.t)):
                world = link.worlds[lane]
                group = lane if world.leader == NOBODY or world.failure else world.leader
                if turn:
                    column[2, lane] = column[1, group]
                else:
                    column[1, group] += column[0, lane]
        link.waiting = arrived & (column[2] > 0.0)


@compiled
def part_ways(run: Run) -> None:
    """Have the batch start again if its lanes can no longer share."""
    link = run.link
    if any_lane(link.live & (run.status != status.OK)):
        _drop_failed(run)
    if link.has_parted:
        link.batches_apart = 1 << link.partings
        link.partings = min(link.partings + 1, MOST_PARTINGS)
        run.cases.loaded = 0
