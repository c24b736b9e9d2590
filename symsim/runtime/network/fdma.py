"""FDMA. Its own settings are the shares of the nodes."""

from codegen.native.routine import compiled
from symsim import codes
from symsim.codes import NOBODY
from symsim.runtime.kernel.state import World
from symsim.runtime.network import frames


@compiled
def start(world: World, at: int) -> None:
    network = world.networks[world.stations[at].network]
    for k in range(network.nodes):
        world.stations[at + 1 + k].share = world.memory[network.own + k]


@compiled
def offer(world: World, at: int) -> None:
    station = world.stations[at]
    if not station.share:
        frames.fail_for_slot(world, world.frames[station.first])
    elif station.current == NOBODY and frames.has_frame(world, station):
        ticks = frames.length(world.networks[station.network], world.frames[station.current])
        frames.transmit(world, at, ticks / station.share, codes.TIMELY)


@compiled
def expire(world: World, at: int) -> None:
    frames.deliver(world, frames.let_go(world, at), 0.0)
    offer(world, at)
