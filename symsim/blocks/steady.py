"""The arguments of library blocks that do not do what one would expect when they vary.

Periods and offsets of clocks are not listed: the compiler refuses a signal for any of those.
"""

from typing import NamedTuple


class Steady(NamedTuple):
    names: tuple[str, ...]
    may_jump: bool  # Whether a signal that is constant between its jumps is right.
    is_refused: bool  # Else it is warned of, since it may be what was meant.
    why: str


def _phase(*names: str) -> Steady:
    why = "The wave is its formula in the time since 0, so its phase jumps or races. "
    return Steady(names, False, False, f"{why}Integrate a frequency to get a phase.")


def _coefficients(*names: str) -> Steady:
    why = "A transfer function holds for constant coefficients, so the result depends on the "
    return Steady(names, False, False, f"{why}block's own states. Write the state equations.")


_SAMPLE = "It is followed only from step to step. Pass the signal through a SampleHold."

STEADY = {
    "Sine": _phase("frequency"),
    "Chirp": _phase("start", "end", "duration"),
    "Pulse": _phase("period"),
    "Square": _phase("period"),
    "Triangle": _phase("period"),
    "TransferFunction": _coefficients("num", "den"),
    "DiscreteTransferFunction": _coefficients("num", "den"),
    "ZeroPoleGain": _coefficients("zeros", "poles"),
    "RateLimiter": Steady(("rising", "falling"), True, True, _SAMPLE),
    "Backlash": Steady(("width",), True, True, _SAMPLE),
    "Relay": Steady(
        ("high", "low"),
        False,
        False,
        "Between its thresholds it keeps the value that it last had. Let it drive a Switch.",
    ),
    "Battery": Steady(
        ("capacity",), False, False, "A full battery does not follow a capacity that falls."
    ),
}
