"""Lays out the networks of a model: a hub, the nodes, and the ports that each medium asks for."""

from collections.abc import Sequence

from symsim.compiler.hierarchy import Scope
from symsim.compiler.layout import Layout, NetworkInfo, Place, spec_of, stream
from symsim.errors import mistake
from symsim.model import payloads
from symsim.model.network import Member, MisfitError, NetworkSpec
from symsim.model.objects import TaskSpec
from symsim.runtime.kernel import codes
from symsim.runtime.kernel.codes import NOBODY

ONLY_NETWORK = "network"  # What the task of a block that sends or receives calls it.


def lay_out(layout: Layout, scopes: Sequence[Scope]) -> None:
    by_path = {scope.source.block: scope for scope in scopes}
    for scope in scopes:
        if spec := spec_of(scope).network:
            _add_network(layout, scope, spec, by_path)
    for path, scope in by_path.items():
        if spec_of(scope).role == "node" and (path, ONLY_NETWORK) not in layout.places:
            what = f"{scope.source.kind} {path!r} is not attached to a network"
            raise mistake(what, f"Write network.attach({path}).", scope.source.line)
    if layout.result.networks:
        layout.result.transit_timer = layout.timer(codes.TRANSIT_TIMER, NOBODY)


def _add_network(
    layout: Layout, scope: Scope, spec: NetworkSpec, by_path: dict[str, Scope]
) -> None:
    assert scope.parent
    result, (path, kind, line), declared = layout.result, scope.source, spec.network
    nodes = [scope.parent.prefix + member for member in spec.members]
    try:
        own, ports = declared._arrange(spec.values, nodes)
    except MisfitError as error:
        raise mistake(f"{kind} {path!r} {error.args[0]}", error.args[1], line) from None
    info = NetworkInfo(path, kind, line, nodes, ports, spec.payload or payloads.NUMBER)
    common = [spec.values[key] for key in ("bitrate", "min_frame_bits", "loss", "burst")]
    function = layout.places.get((path, "function"))
    number = layout.add(
        "networks",
        hub=len(layout.records["stations"]),
        nodes=len(nodes),
        stations=1 + len(nodes) + len(ports),
        words=info.payload.words,
        capacity=declared._capacity,
        by_priority=declared._by_priority,
        slot_sign=declared._slot_sign,
        function=function.number if function else NOBODY,
        settings=layout.settings(common, scope, line),
        own=layout.settings(own, scope, line),
    )
    result.networks.append(info)
    layout.records["kernels"][layout.kernel(scope)]["network"] = number
    result.media += [declared._medium] * (declared._medium not in result.media)
    for node, name in enumerate(["", *nodes, *ports]):
        layout.add(
            "stations",
            network=number,
            node=node,
            medium=(codes.EXPIRE + 1) * result.media.index(declared._medium),
            timer=layout.timer(codes.STATION_TIMER, len(layout.records["stations"])),
            stream=stream(path, name),
            **dict.fromkeys(("kernel", "next_of_kernel", "first_listener"), NOBODY),
        )
    hub = layout.records["networks"][number]["hub"]
    for k, member in enumerate(spec.members.values()):
        _attach(layout, scope, info, member, by_path[nodes[k]], hub + 1 + k)


def _attach(
    layout: Layout, scope: Scope, network: NetworkInfo, member: Member, node: Scope, at: int
) -> None:
    path, spec, payload = node.source.block, spec_of(node), network.payload
    kernel = layout.records["kernels"][layout.kernel(node)]
    layout.records["stations"][at] |= {
        "kernel": layout.kernel(node),
        "next_of_kernel": kernel["first_station"],
        "gate": layout.gate(f"{network.name}.{path}", codes.NETWORK),
        "settings": layout.settings(member.settings, scope, member.line),
    }
    kernel["first_station"], name = at, network.name.rpartition(".")[2]
    if spec.role == "node":
        # A block has a record's numbers as one vector.
        size, name = len(layout.signal(node, spec.payload_port)), ONLY_NETWORK
        if (path, name) in layout.places:
            what = f"{node.source.kind} {path!r} is attached to two networks"
            raise mistake(what, "Give each a block of its own.", member.line)
        if size != payload.words:
            what = f"{path!r} has a signal of size {size}, and {network.name!r} carries {payload}"
            raise mistake(what, "Give size= to attach, and to a Receive block.", node.source.line)
        payload = payloads.plain((size,) if size > 1 else ())
    place = layout.places[path, (network.name,)] = Place("network", at, payload)
    layout.places.setdefault((path, name), place)
    layout.result.referents[place.code] = network.name, payload


def add_listener(layout: Layout, task: TaskSpec, scope: Scope, number: int) -> None:
    """Listeners are released in the order in which they were declared."""
    place = layout.find(task.listens, scope, task.line)
    if place.kind != "network":
        raise mistake(f"on= is {task.listens!r}", "Give a trigger or a network.", task.line)
    record, link = layout.records["stations"][place.number], "first_listener"
    while record[link] != NOBODY:
        record, link = layout.records["tasks"][record[link]], "next_listener"
    record[link] = number
