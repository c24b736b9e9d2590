"""Latency, loss and load, for metrics and for the summary of a run."""

from codegen.native.lanes import nan
from codegen.native.routine import compiled
from symsim import codes
from symsim.runtime.events.clocks import NEVER
from symsim.runtime.kernel.state import World


@compiled
def network_figure(world: World, number: int, node: int, which: int) -> float:
    """One of `codes.NETWORK_FIGURES`, for what one node sent, or all if `node` is NOBODY."""
    network = world.networks[number]
    sent = delivered = lost = dropped = total = busy = longest = 0.0
    shortest = float(NEVER)
    for at in range(network.hub, network.hub + network.stations):
        station = world.stations[at]
        if node == codes.NOBODY or node == station.owner:
            sent, delivered = sent + station.sent, delivered + station.delivered
            lost, dropped = lost + station.lost, dropped + station.dropped
            total += station.total_latency
            shortest = min(shortest, float(station.min_latency))
            longest = max(longest, float(station.max_latency))
            unbooked = world.now - station.since if station.state == codes.RUNNING else 0
            busy += station.share * (station.busy + unbooked)
    ended = delivered + lost + dropped
    if which < codes.MEAN_LATENCY:
        loss = (lost + dropped) / ended if ended else nan
        return (sent, delivered, lost, dropped, loss, busy / max(world.now, 1))[which]
    if not delivered:
        return nan
    ticks = (total / delivered, shortest, longest, longest - shortest)[which - codes.MEAN_LATENCY]
    return ticks / world.ticks_per_second
