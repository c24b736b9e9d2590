"""Seven nodes route with AODV. Node 5 drives off and breaks the route, and node 6 mends it."""

import matplotlib.pyplot as plt

import symsim as ss
from symsim import blocks, networks

STARTS = [(-15, 5), (-10, -5), (-5, 10), (0, -5), (5, 5), (5, -10), (15, 5)]


def drive(rt, velocity, start, end):
    yield rt.sleep_until(start)
    rt.write(velocity, (0.0, 2.0))
    yield rt.sleep_until(end)
    rt.write(velocity, (0.0, 0.0))


def seven_nodes():
    m = ss.Model("seven nodes")
    radio = m.add("radio", networks.WLAN(1e6, tx_power_dbm=-8, threshold_dbm=-48, retry_limit=5))
    nodes, trips = [], {5: (3.0, 8.5), 6: (10.0, 14.5)}
    for number, start in enumerate(STARTS, 1):
        node = m.add(f"node {number}", ss.Kernel())
        position = m.add(f"position {number}", blocks.Integrator(x0=start))
        m.connect(velocity := node.output("velocity", [0.0, 0.0]), position)
        radio.attach(node, positions=[position])
        if number in trips:
            args = {"velocity": velocity, "start": trips[number][0], "end": trips[number][1]}
            node.task(releases=[0], args=args)(drive)
        nodes.append(node)
    aodv = networks.AODV(radio, nodes)
    nodes[6].log("received")

    @nodes[0].task(period=0.5)
    def talk(rt):
        rt.try_post(aodv.outbox, aodv.Datagram(node=7, data=rt.now))

    @nodes[6].task(on=aodv.inbox)
    def listen(rt):
        datagram = yield rt.fetch(aodv.inbox)
        rt.log("received", datagram.data)

    return m


if __name__ == "__main__":
    result = seven_nodes().compile().run(20.0, every=0.25)
    print(networks.AODV.events(result).query("node == 1").to_string(index=False))
    figure, axes = plt.subplots(1, 3, figsize=(13, 4.5), layout="constrained")
    for ax, t in zip(axes, (2.0, 19.0), strict=False):
        print(f"At {t:g} s the route is {networks.AODV.route(result, 1, 7, t)}.")
        result.plot_radios(t, route=(1, 7), ax=ax)
    received = result.logs["node 7.received"]
    axes[2].plot(received.index, received, ".")
    axes[2].set(xlabel="received [s]", ylabel="sent [s]", title="from node 1 to node 7")
    figure.savefig("aodv.png")
    result.animate(route=(1, 7), frames=41).save("aodv.gif")
    print("The pictures are in aodv.png and aodv.gif.")
