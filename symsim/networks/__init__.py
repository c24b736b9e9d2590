"""Networks, and the blocks that send and receive on them with no kernel."""

from symsim.networks.aodv import AODV
from symsim.networks.link import Link
from symsim.networks.nodes import Receive, Send
from symsim.networks.scheduled import TDMA, FlexRay, Profinet
from symsim.networks.wired import CAN, FDMA, Ethernet, RoundRobin, SwitchedEthernet
from symsim.networks.wireless import WLAN, ZigBee

__all__ = [
    "AODV",
    "CAN",
    "FDMA",
    "TDMA",
    "WLAN",
    "Ethernet",
    "FlexRay",
    "Link",
    "Profinet",
    "Receive",
    "RoundRobin",
    "Send",
    "SwitchedEthernet",
    "ZigBee",
]
