"""802.15.4's unslotted CSMA/CA. A node counts the checks at which the medium was busy."""

from codegen.native.routine import compiled
from symsim import codes
from symsim.codes import NOBODY
from symsim.runtime.kernel.basics import later
from symsim.runtime.kernel.state import World
from symsim.runtime.network import exchanges, frames, radio
from symsim.runtime.network.exchanges import CONTENDING, GOES_ON


class Settings(radio.RadioSettings):
    backoff_unit: float
    min_exponent: float
    max_exponent: float
    max_backoffs: float


restore = exchanges.restore


@compiled
def _settings(world: World, at: int) -> Settings:
    return Settings(world.memory, world.networks[world.stations[at].network].own)


@compiled
def start(world: World, at: int) -> None:
    radio.start(world, world.networks[world.stations[at].network])


@compiled
def _sense(world: World, at: int, is_busy: bool) -> None:
    """It looks only at the end of a wait."""


@compiled
def _back_off(world: World, at: int) -> None:
    station, own = world.stations[at], _settings(world, at)
    exponent = min(own.min_exponent + station.count, own.max_exponent)
    units = int(frames.draw(world, station) * (1 << int(exponent)))
    unit = own.backoff_unit * world.ticks_per_second
    exchanges.contend_until(world, at, later(world, units * unit))


@compiled
def _try_anew(world: World, at: int) -> None:
    station = world.stations[at]
    station.phase, station.count = CONTENDING, 0
    if frames.has_frame(world, station):
        _back_off(world, at)


@compiled
def offer(world: World, at: int) -> None:
    station = world.stations[at]
    is_idle = station.phase == CONTENDING and station.current == NOBODY
    if not exchanges.is_dead(world, at, _sense) and is_idle:
        _try_anew(world, at)


@compiled
def expire(world: World, at: int) -> None:
    station = world.stations[at]
    if station.phase != CONTENDING:
        if exchanges.carry_on(world, at, _sense) != GOES_ON:
            _try_anew(world, at)
    elif exchanges.seems_idle(world, at):
        exchanges.begin(world, at, _sense)
    elif station.count < _settings(world, at).max_backoffs:
        station.count += 1
        _back_off(world, at)
    else:
        exchanges.give_up(world, at, codes.CHANNEL_BUSY)
        _try_anew(world, at)
