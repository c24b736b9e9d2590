"""CSMA/CD. The hub's peer is the node that is sending, and `until` ends the time for collisions.

Nodes that defer are listed in `order`. A node counts its collisions in a row.
"""

from codegen.native.routine import compiled
from symsim import codes
from symsim.codes import NOBODY
from symsim.runtime.kernel.basics import later
from symsim.runtime.kernel.state import World
from symsim.runtime.network import frames

COLLISION_SECONDS = 1e-6
LEAST_BACKOFF_SECONDS = 2e-6
MOST_DOUBLINGS = 10


@compiled
def start(world: World, at: int) -> None:
    pass


@compiled
def offer(world: World, at: int) -> None:
    station = world.stations[at]
    if station.current == NOBODY and frames.has_frame(world, station):
        frames.set_timer(world, station, world.now, codes.LATE)


@compiled
def _back_off(world: World, at: int) -> None:
    station = world.stations[at]
    network = world.networks[station.network]
    station.count = min(station.count + 1, MOST_DOUBLINGS)
    slots = int(frames.draw(world, station) * (1 << station.count))
    least = max(LEAST_BACKOFF_SECONDS * world.ticks_per_second, 1.0)
    ticks = max(slots * network.min_bits * network.ticks_per_bit, least)
    frames.fall_silent(world, at)
    frames.set_timer(world, station, later(world, ticks), codes.LATE)


@compiled
def _attempt(world: World, at: int) -> None:
    station = world.stations[at]
    first, frame = at - station.node, world.frames[station.current]
    hub = world.stations[first]
    if world.now < hub.until:
        if hub.peer != NOBODY:
            _back_off(world, hub.peer)
            # A collision takes no time, so only those that start in this instant join it.
            hub.peer, hub.until = NOBODY, world.now + 1
        frame.tries += 1
        _back_off(world, at)
    elif hub.peer != NOBODY:
        world.order[first + hub.count] = at
        hub.count += 1
    else:
        hub.peer = at
        hub.until = later(world, max(COLLISION_SECONDS * world.ticks_per_second, 1.0))
        frames.transmit(world, at, frames.length(world.networks[hub.network], frame), codes.TIMELY)


@compiled
def _release_deferring(world: World, first: int) -> None:
    hub = world.stations[first]
    for k in range(hub.count):
        frames.set_timer(world, world.stations[world.order[first + k]], world.now, codes.LATE)
    hub.count = 0


@compiled
def expire(world: World, at: int) -> None:
    station = world.stations[at]
    hub = world.stations[at - station.node]
    if hub.peer != at:
        _attempt(world, at)
        return
    hub.peer, hub.until, station.count = NOBODY, 0, 0
    frames.deliver(world, frames.let_go(world, at), 0.0)
    _release_deferring(world, at - station.node)
    offer(world, at)
