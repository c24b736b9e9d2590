"""Boxes, wires and buses. Lengths are in points, and y grows downwards."""

import functools
from dataclasses import dataclass, field
from typing import NamedTuple

from matplotlib.font_manager import FontProperties, findfont, get_font
from matplotlib.ft2font import FT2Font

FONT = "DejaVu Sans"  # It comes with matplotlib, and is as wide as any that stands in for it.
TITLE, BODY, SMALL = 9.0, 8.0, 7.0
LINE, PADDING, PIN_GAP = 11.5, 7.0, 14.0
RADIUS, ELBOW = 8.0, 26.0  # Of a summing point, and of the wires into its top and bottom.

Point = tuple[float, float]


@functools.cache
def _advance(character: str, is_bold: bool) -> float:
    properties = FontProperties(family=FONT, weight="bold" if is_bold else "normal")
    font: FT2Font = get_font(findfont(properties))
    if not font.get_char_index(ord(character)):
        return 1.0
    font.set_size(100, 72)
    return font.load_char(ord(character)).linearHoriAdvance / 65536 / 100


def width_of(text: str, size: float, is_bold: bool = False) -> float:
    return size * sum(_advance(character, is_bold) for character in text)


@dataclass(eq=False)
class Pin:
    box: "Box"
    label: str = ""
    offset: float = 0.0  # From the middle of its box.
    is_loose: bool = False  # An input that must be connected, and is not.

    @property
    def y(self) -> float:
        return self.box.y + self.offset


@dataclass(eq=False)
class Box:
    """`x` and `y` are its middle. With `is_fraction` its first two lines are one."""

    shape: str
    title: str = ""
    lines: list[str] = field(default_factory=list)
    is_fraction: bool = False
    is_stack: bool = False
    is_mirrored: bool = False
    inputs: list[Pin] = field(default_factory=list)
    outputs: list[Pin] = field(default_factory=list)
    x: float = 0.0
    y: float = 0.0
    width: float = 0.0
    height: float = 0.0
    layer: int = 0

    @property
    def is_round(self) -> bool:
        return self.shape == "sum" and len(self.inputs) <= 3

    def new_input(self, label: str = "") -> Pin:
        self.inputs.append(Pin(self, label))
        return self.inputs[-1]

    def output(self, label: str = "") -> Pin:
        if not any(pin.label == label for pin in self.outputs):
            self.outputs.append(Pin(self, label))
        return next(pin for pin in self.outputs if pin.label == label)

    def margins(self) -> list[float]:
        """The room that the labels of its pins take, on the left and on the right."""
        sides = self.inputs, self.outputs
        widest = [max((width_of(pin.label, SMALL) for pin in side), default=0) for side in sides]
        return [each + 5 if each else 0.0 for each in widest]

    def measure(self) -> None:
        text = max([width_of(self.title, TITLE, True), *(width_of(s, BODY) for s in self.lines)])
        rows = bool(self.title) + len(self.lines) + 0.3 * (self.shape == "kernel")
        pins = max(len(self.inputs), len(self.outputs), 1)
        self.width = max(text, 20 * self.is_fraction) + 2 * PADDING + sum(self.margins())
        self.height = max(rows * LINE + PADDING + 2, pins * PIN_GAP + 4)
        if self.is_round:
            self.width, self.height = 2 * RADIUS, 2 * ELBOW
        elif self.shape == "gain":
            self.width, self.height = max(1.5 * text + 12, 26), 26
        elif self.shape == "bend":
            self.width = self.height = 0.0


class Wire(NamedTuple):
    source: Pin
    target: Pin
    style: str = "signal"  # Or "trigger" or "message".
    colour: int = 0  # For a message, the number of its bus.


class Route(NamedTuple):
    wire: Wire
    points: list[Point]


@dataclass(eq=False)
class Bus:
    title: str
    members: dict[Box, str]  # With their node numbers.
    is_wireless: bool = False
    ends: tuple[Point, Point] = ((0.0, 0.0), (0.0, 0.0))
    drops: list[tuple[str, list[Point]]] = field(default_factory=list)


@dataclass
class Picture:
    title: str
    boxes: list[Box] = field(default_factory=list)
    wires: list[Wire] = field(default_factory=list)
    buses: list[Bus] = field(default_factory=list)
    routes: list[Route] = field(default_factory=list)
