"""The state of networks, by the names of their nodes. As for kernels, it holds no index."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from symsim import codes
from symsim.codes import NOBODY
from symsim.compiler.realtime.layout import Realtime
from symsim.documents import as_array, numbers, require
from symsim.host import worlds
from symsim.runs.file.names import Names, chain, fields, heap_up, link_up, set_fields
from symsim.runtime.kernel.state import World
from symsim.runtime.network import exchanges, profinet

FRAME = "message dst bits priority slot sent started tries strength outcome is_void"
_STATION = (
    "state since draws loss_draws was_lost phase until count held failure rank key tie "
    "busy sent delivered lost dropped total_latency min_latency max_latency"
)
_RADIO = "x y z dbm watts heard busy_since backoff counting_from air_watts wanted"
_RECEPTION = "watts interference worst failure"


def station_names(realtime: Realtime) -> Names:
    return Names(
        f"{n.name}: {name}" for n in realtime.networks for name in ("hub", *n.nodes, *n.ports)
    )


class NetworkState:
    def __init__(self, realtime: Realtime, world: World) -> None:
        self._realtime, self._world, self._names = realtime, world, station_names(realtime)

    def _network(self, at: int) -> Any:
        return self._world.networks[self._world.stations[at].network]

    def _medium(self, at: int) -> str:
        return self._realtime.media[self._world.stations[at].medium // (codes.EXPIRE + 1)]

    def _is_radio(self, at: int) -> bool:
        return bool(self._network(at).has_radios and self._world.stations[at].kernel != NOBODY)

    def _payload(self, index: int, at: int) -> np.ndarray:
        return self._world.payloads[index * self._world.payload_words :][: self._network(at).words]

    def describe(self) -> dict[str, Any]:
        world = self._world
        transit = [
            self._frame(index)
            | fields(world.frames[index], "key tie")
            | {"for": self._names.of(world.frames[index].bound_for)}
            for index in world.transit[: world.transit_size]
        ]
        stations = {name: self._station(at) for at, name in enumerate(self._names)}
        return {"stations": stations, "in transit": sorted(transit, key=lambda frame: frame["tie"])}

    def _frame(self, index: int) -> dict[str, Any]:
        frame = self._world.frames[index]
        data = numbers(self._payload(index, frame.source))
        return {"from": self._names[frame.source], **fields(frame, FRAME), "data": data}

    def _station(self, at: int) -> dict[str, Any]:
        world, station, names = self._world, self._world.stations[at], self._names
        lists = {
            "queue": (station.first, station.queued),
            "inbox": (station.first_letter, station.letters),
        }
        content = fields(station, _STATION) | {
            name: [
                self._frame(index)
                for index in chain(world.frames, first if count else NOBODY, "next")
            ]
            for name, (first, count) in lists.items()
        }
        content["current"] = None if station.current == NOBODY else self._frame(station.current)
        content["peer"] = names.of(station.peer)
        if station.node == 0 and self._medium(at) == "ethernet":
            content["deferring"] = [names[k] for k in world.order[at : at + station.count]]
        if station.node == 0 and self._network(at).has_radios:
            content["on air"] = [names[k] for k in chain(world.radios, station.peer, "next_on_air")]
        if self._is_radio(at):
            radio, has_function = world.radios[at], self._network(at).function != NOBODY
            heard = (world.receptions[radio.row + k] for k in range(radio.receptions))
            content["radio"] = fields(radio, _RADIO) | {
                "heard by": {names[each.station]: fields(each, _RECEPTION) for each in heard},
                "strengths": numbers(
                    world.strengths[radio.row :][
                        : self._network(at).nodes * radio.on_air * has_function
                    ]
                ),
            }
        return content

    def rebuild(self, saved: Mapping[str, Any]) -> None:
        world, stations = self._world, self._names.entries(saved["stations"])
        count = sum(len(own["queue"]) + len(own["inbox"]) + 1 for own in stations)
        worlds.reserve([world], "frames", count + len(saved["in transit"]))
        for at, own in enumerate(stations):
            self._rebuild_station(at, own)
        transit = []
        for own in saved["in transit"]:
            transit.append(index := self._new_frame(own, self._names.each([own["from"]])[0]))
            frame = world.frames[index]
            set_fields(frame, "key tie", own)
            frame.rank, frame.bound_for = 0, self._names.number(own["for"])
            queues = (NOBODY,) if frame.dst else ()
            has_ports = self._network(frame.source).slot_sign < 0
            queues += (frame.source, frame.source + has_ports * self._network(frame.source).nodes)  # type: ignore[assignment]
            require(frame.bound_for in queues, "a frame is bound for nowhere")
        world.transit_size = heap_up(world.frames, transit, "key tie", world.transit)
        require(
            transit or world.timers[world.transit_timer].position == NOBODY, "a timer has no cause"
        )
        for at, own in enumerate(stations):
            if world.stations[at].node == 0:
                self._rebuild_medium(at, own)

    def _node(self, name: str, at: int) -> int:
        """One of the same network as the station."""
        number, network = self._names.number(name), self._network(at)
        require(network.hub < number <= network.hub + network.nodes, f"{name!r} is no node there")
        return number

    def _new_frame(self, saved: Mapping[str, Any], at: int) -> int:
        world, index = self._world, self._world.frames_made
        world.frames_made = world.frames_in_use = index + 1
        frame = world.frames[index]
        set_fields(frame, FRAME, saved)
        frame.source, frame.position = self._node(saved["from"], at), NOBODY
        # Only nodes, and FlexRay's ports, hold a frame that is still for everyone.
        is_split = world.stations[at].kernel == NOBODY and self._medium(at) != "flexray"
        require(is_split <= frame.dst <= self._network(at).nodes, "a frame is for no node")
        self._payload(index, at)[:] = as_array(saved["data"], float, (self._network(at).words,))
        return index

    def _rebuild_station(self, at: int, saved: Mapping[str, Any]) -> None:
        world, station = self._world, self._world.stations[at]
        set_fields(station, _STATION, saved)
        queue, inbox = (
            [self._new_frame(own, at) for own in saved[key]] for key in ("queue", "inbox")
        )
        station.first, station.last = link_up(world.frames, queue, "next")
        station.first_letter, station.last_letter = link_up(world.frames, inbox, "next")
        station.queued, station.letters = len(queue), len(inbox)
        station.current = (
            NOBODY if saved["current"] is None else self._new_frame(saved["current"], at)
        )
        station.peer = NOBODY if saved["peer"] is None else self._node(saved["peer"], at)
        if self._is_radio(at):
            radio, own = world.radios[at], saved["radio"]
            set_fields(radio, _RADIO, own)
            radio.receptions = len(own["heard by"])
            require(0 <= radio.wanted <= radio.receptions, "a radio has too few hearers")
            for k, (name, reception) in enumerate(own["heard by"].items()):
                world.receptions[radio.row + k].station = self._node(name, at)
                set_fields(world.receptions[radio.row + k], _RECEPTION, reception)
            strengths = as_array(own["strengths"], float, (-1,))
            world.strengths[radio.row :][: self._network(at).nodes][: len(strengths)] = strengths

    def _is_timed(self, at: int) -> bool:
        return bool(self._world.timers[self._world.stations[at].timer].position != NOBODY)

    def _rebuild_medium(self, first: int, saved: Mapping[str, Any]) -> None:
        """Whoever has a timer must have what its medium will then look for."""
        world, network, medium = self._world, self._network(first), self._medium(first)
        hub, nodes = world.stations[first], range(first + 1, first + 1 + network.nodes)
        is_hub_ready, may_be_empty = False, []
        if medium == "can":
            bidding = [at for at in nodes if world.stations[at].queued]
            hub.count = heap_up(world.stations, bidding, "key tie", world.order, first)
            is_hub_ready = bool(bidding) and hub.peer == NOBODY
            require(
                all(at == hub.peer for at in nodes if self._is_timed(at)), "two nodes send at once"
            )
        elif medium == "round_robin":
            is_hub_ready = hub.peer != NOBODY and world.stations[hub.peer].queued > 0
            require(
                all(at == hub.peer for at in nodes if self._is_timed(at)), "two nodes send at once"
            )
        elif medium == "ethernet":
            deferring = [self._node(name, first) for name in saved["deferring"]]
            hub.count, waiting = len(self._names.each(saved["deferring"])), [*deferring, hub.peer]
            world.order[first : first + hub.count] = deferring
            require(
                all(at == NOBODY or world.stations[at].current != NOBODY for at in waiting),
                "an idle node waits",
            )
            require(
                not any(self._is_timed(at) or at == hub.peer for at in deferring),
                "a node defers wrongly",
            )
        elif medium == "profinet":
            links = range(
                nodes.stop + int(world.memory[network.own + profinet.ENTRIES]),
                first + network.stations,
            )
            may_be_empty = [at for at in links if world.stations[at].phase == profinet.REST]
            require(not any(map(self._is_timed, nodes)), "a timer has no cause")
        elif network.has_radios:
            may_be_empty = self._rebuild_air(network, saved)
        require(is_hub_ready or not self._is_timed(first), "a timer has no cause")
        for at in set(range(first + 1, first + network.stations)).difference(may_be_empty):
            require(
                world.stations[at].current != NOBODY or not self._is_timed(at),
                "a timer has no frame",
            )

    def _rebuild_air(self, network: Any, saved: Mapping[str, Any]) -> list[int]:
        """Gives the nodes whose frame is being acknowledged."""
        world, nodes = self._world, range(network.hub + 1, network.hub + 1 + network.nodes)
        phases = {at: world.stations[at].phase for at in nodes}
        closing = [at for at in nodes if phases[at] in (exchanges.TURNING, exchanges.ACKNOWLEDGING)]
        require(all(world.stations[at].peer != NOBODY for at in closing), "nobody acknowledges")
        on_air = [self._node(name, network.hub) for name in saved["on air"]]
        expected = [at for at in nodes if phases[at] == exchanges.SENDING]
        expected += [
            world.stations[at].peer for at in closing if phases[at] == exchanges.ACKNOWLEDGING
        ]
        require(
            sorted(on_air) == sorted(expected) == sorted(set(expected)),
            "the wrong nodes are on the air",
        )
        require(
            not any(map(self._is_timed, range(nodes.stop, network.hub + network.stations))),
            "a timer has no cause",
        )
        world.stations[network.hub].peer = link_up(world.radios, on_air, "next_on_air")[0]
        for at in on_air:
            world.radios[at].on_air = 1
        for place, at in enumerate(sorted(nodes, key=lambda at: world.radios[at].x), nodes.start):
            world.order[place], world.radios[at].place = at, place
        return closing
