"""What both wireless media do once a node may send: the frame, its acknowledgement, and retries.

An acknowledgement takes air time and energy, and is never lost. The sender's timer drives it, and
its peer is the node that acknowledges. A medium passes in `sense(world, station, is_busy)`, which
hears of each change in what a node senses.
"""

from typing import Any

from codegen.native.routine import compiled
from symsim import codes
from symsim.codes import NOBODY
from symsim.runtime.kernel.basics import disarm, later
from symsim.runtime.kernel.state import World
from symsim.runtime.network import frames, radio, restoring
from symsim.runtime.network.state import Network, Radio

CONTENDING, SENDING, TURNING, ACKNOWLEDGING, TIMING_OUT = range(5)
# What comes of a timer.
GOES_ON, DONE, RETRY = range(3)


@compiled
def contend_until(world: World, at: int, tick: int) -> None:
    """A start needs the positions of this moment."""
    station = world.stations[at]
    frames.set_timer(world, station, tick, codes.LATE + world.networks[station.network].moves)


@compiled
def _hear(world: World, at: int, change: int, sense: Any) -> None:
    node = world.radios[at]
    node.heard += change
    if node.heard == 0:
        sense(world, at, False)
    elif node.heard == change:
        node.busy_since = world.now
        sense(world, at, True)


@compiled
def _tell_hearers(world: World, at: int, change: int, sense: Any) -> None:
    sender = world.radios[at]
    for k in range(sender.row, sender.row + sender.receptions):
        _hear(world, world.receptions[k].station, change, sense)
    _hear(world, at, change, sense)


@compiled
def seems_idle(world: World, at: int) -> bool:
    """Those that start in one instant miss each other."""
    node = world.radios[at]
    return not node.heard or (node.busy_since == world.now and not world.stations[at].until)


@compiled
def begin(world: World, at: int, sense: Any) -> None:
    station = world.stations[at]
    network, frame = world.networks[station.network], world.frames[station.current]
    if network.moves:
        radio.locate(world, network)
    station.phase = SENDING
    radio.key_up(world, network, at, frame.dst)
    _tell_hearers(world, at, 1, sense)
    preamble = radio.settings(world, network).preamble * world.ticks_per_second
    length = preamble + frames.length(network, frame)
    frames.transmit(world, at, max(length, 1.0), codes.TIMELY)


@compiled
def _enter_phase(world: World, at: int, phase: int, length: float) -> int:
    world.stations[at].phase = phase
    frames.set_timer(world, world.stations[at], later(world, length), codes.TIMELY)
    return GOES_ON


@compiled
def _end_broadcast(world: World, network: Network, at: int) -> None:
    sender, index = world.radios[at], world.stations[at].current
    for k in range(sender.row, sender.row + sender.wanted):
        reception = world.receptions[k]
        copy = frames.copy_for(world, index, reception.station - network.hub)
        if copy != NOBODY:
            world.frames[copy].strength = radio.as_dbm(reception.watts)
            failure = radio.verdict(world, network, at, reception)
            if failure:
                frames.discard(world, copy, failure)
            else:
                frames.hand_over(world, copy, 0.0)
    if sender.wanted:
        frames.free_frame(world, frames.let_go(world, at))
    else:
        frames.discard(world, frames.let_go(world, at), codes.OUT_OF_REACH)


@compiled
def _end_frame(world: World, network: Network, at: int, sense: Any) -> int:
    station, sender, own = world.stations[at], world.radios[at], radio.settings(world, network)
    frame, reception = world.frames[station.current], world.receptions[sender.row]
    radio.key_down(world, network, at)
    if frame.dst == codes.BROADCAST:
        _tell_hearers(world, at, -1, sense)
        _end_broadcast(world, network, at)
        return DONE
    station.failure = (
        radio.verdict(world, network, at, reception) if sender.wanted else codes.OUT_OF_REACH
    )
    if sender.wanted:
        frame.strength = radio.as_dbm(reception.watts)
    if station.failure:
        _tell_hearers(world, at, -1, sense)
        frames.fall_silent(world, at)
        return _enter_phase(world, at, TIMING_OUT, own.ack_timeout * world.ticks_per_second)
    # Those that heard the frame keep quiet until its acknowledgement has ended.
    station.peer = reception.station
    world.stations[station.peer].until += 1
    frames.hand_over(world, frames.let_go(world, at), 0.0)
    return _enter_phase(world, at, TURNING, own.sifs * world.ticks_per_second)


@compiled
def _acknowledge(world: World, network: Network, at: int, sense: Any) -> int:
    peer, own = world.stations[at].peer, radio.settings(world, network)
    is_free = not world.radios[peer].on_air and world.stations[peer].phase != TURNING
    if not (own.ack_bits and is_free and world.stations[peer].phase != ACKNOWLEDGING):
        return _close(world, at, sense)
    radio.key_up(world, network, peer, NOBODY)
    _tell_hearers(world, peer, 1, sense)
    length = own.preamble * world.ticks_per_second + own.ack_bits * network.ticks_per_bit
    return _enter_phase(world, at, ACKNOWLEDGING, length)


@compiled
def _close(world: World, at: int, sense: Any) -> int:
    station = world.stations[at]
    world.stations[station.peer].until -= 1
    if station.phase == ACKNOWLEDGING:
        radio.key_down(world, world.networks[station.network], station.peer)
        _tell_hearers(world, station.peer, -1, sense)
    _tell_hearers(world, at, -1, sense)
    station.peer = NOBODY
    return DONE


@compiled
def give_up(world: World, at: int, reason: int) -> None:
    """A frame for one node goes back to its sender, if a task there asks for those."""
    index, network = frames.let_go(world, at), world.networks[world.stations[at].network]
    returns, frame = world.stations[at + network.nodes], world.frames[index]
    frames.account(world, frame, reason)
    if (
        returns.takes_returns
        and frame.dst != codes.BROADCAST
        and returns.letters < network.capacity
    ):
        frames.file_letter(world, returns, index)
    else:
        frames.free_frame(world, index)


@compiled
def carry_on(world: World, at: int, sense: Any) -> int:
    """The timer of a node that is past contending has run out."""
    station = world.stations[at]
    network = world.networks[station.network]
    if station.phase == SENDING:
        return _end_frame(world, network, at, sense)
    if station.phase == TURNING:
        return _acknowledge(world, network, at, sense)
    if station.phase == ACKNOWLEDGING:
        return _close(world, at, sense)
    if world.frames[station.current].tries <= radio.settings(world, network).retry_limit:
        return RETRY
    give_up(world, at, station.failure)
    return DONE


@compiled
def is_dead(world: World, at: int, sense: Any) -> bool:
    """A node whose battery is empty breaks off its frame, and drops those that it has."""
    station = world.stations[at]
    if not world.kernels[station.kernel].is_off:
        return False
    if station.phase != TURNING and station.phase != ACKNOWLEDGING:
        disarm(world, station.timer)
        if station.phase == SENDING:
            radio.key_down(world, world.networks[station.network], at)
            _tell_hearers(world, at, -1, sense)
        station.phase = CONTENDING
    while frames.has_frame(world, station) and not world.failure:
        frames.discard(world, frames.let_go(world, at), codes.BATTERY_EMPTY)
    return True


def restore(world: World, at: int) -> bool:
    network, nodes = world.networks[world.stations[at].network], restoring.nodes(world, at)
    stations, radios = world.stations, world.radios
    for place, node in enumerate(sorted(nodes, key=lambda node: radios[node].x), nodes.start):
        world.order[place], radios[node].place = node, place
    on_air, node = [], network.first_on_air
    while node != NOBODY:
        on_air.append(node)
        radios[node].on_air, node = 1, radios[node].next_on_air
    closing = [node for node in nodes if stations[node].phase in (TURNING, ACKNOWLEDGING)]
    senders = [node for node in nodes if stations[node].phase == SENDING]
    senders += [stations[node].peer for node in closing if stations[node].phase == ACKNOWLEDGING]
    return (
        sorted(on_air) == sorted(senders)
        and all(stations[node].peer != NOBODY for node in closing)
        and all(_has_hearers(world, radios[node], nodes) for node in nodes)
        and not restoring.timed(world, restoring.ports(world, at))
        and restoring.timers_have_frames(world, at, closing)
    )


def _has_hearers(world: World, sender: Radio, nodes: range) -> bool:
    hearers = (world.receptions[sender.row + k].station for k in range(sender.receptions))
    fit = 0 <= sender.wanted <= sender.receptions <= len(nodes)
    return fit and all(hearer in nodes for hearer in hearers)
