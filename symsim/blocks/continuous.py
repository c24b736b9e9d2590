"""Blocks with continuous states."""

import math
from typing import Any

import sympy as sp

from symsim.blocks.nonlinear import Limited, clip
from symsim.blocks.realisation import Matrices, Rational, balancing_scales
from symsim.errors import mistake, unknown
from symsim.model.block import Block, Input, Output, Parameter, State
from symsim.model.expressions import Bounded, Expression, Join, der, expression
from symsim.model.triggers import crosses, falls, rises

DERIVATIVE_FILTER = (
    "Add a derivative filter: multiply the denominator by (tau s + 1) with a small tau, "
    "or use blocks.PID or blocks.Derivative."
)
_EDGES = {"rises": rises, "falls": falls, "crosses": crosses}
_ANTIWINDUP = ("tracking", "clamp")


class Integrator(Block):
    """``x' = u`` from ``x(0) = x0``. It stops at its limits, and leaves them at once.

    The limits may be signals: the state then follows the one that it is pushed against.
    With ``reset="rises"``, ``"falls"`` or ``"crosses"`` it has an input `reset`, and returns to
    `x0` on that edge of it.

    Examples
    --------
    >>> m = ss.Model()
    >>> x = m.add("x", blocks.Integrator(x0=1, upper=4))
    >>> m.connect(2, x)
    >>> m.compile().run(2, every=1)[x]
    array([1., 3., 4.])
    """

    x0 = Parameter()
    u = Input()
    x = State(x0)

    def __init__(
        self,
        x0: Expression = 0.0,
        lower: Expression = None,
        upper: Expression = None,
        reset: str | None = None,
    ) -> None:
        super().__init__(x0=x0)
        self.lower = None if lower is None else Parameter(lower)
        self.upper = None if upper is None else Parameter(upper)
        if reset is not None and reset not in _EDGES:
            raise unknown("edge", reset, _EDGES)
        self._edge = reset
        if reset:
            self.reset = Input()

    def equations(self) -> dict[Any, Any]:
        x, u = self.x, self.u
        events: dict[Any, Any] = {}
        lower = -math.inf if self.lower is None else self.lower
        upper = math.inf if self.upper is None else self.upper
        if self.lower is not None:
            events[rises(x < lower)] = {x: lower}
        if self.upper is not None:
            events[rises(x > upper)] = {x: upper}
        rate = Bounded(u, x, lower, upper) if events else u
        if self._edge:
            events[_EDGES[self._edge](self.reset)] = {x: self.x0}
        return {der(x): rate, **events}

    def requirements(self) -> dict[str, Any]:
        lower = {} if self.lower is None else {"x0 must not be below lower": self.x0 >= self.lower}
        upper = {} if self.upper is None else {"x0 must not be above upper": self.x0 <= self.upper}
        return lower | upper


class Derivative(Block):
    """The filtered derivative ``y = s / (tau s + 1) u``. `u0` is the input before time 0.

    Examples
    --------
    >>> m = ss.Model()
    >>> y = m.add("y", blocks.Derivative(tau=0.01))
    >>> m.connect(3 * ss.t, y)
    >>> m.compile().run(1, every=1)[y]
    array([0., 3.])
    """

    tau = Parameter()
    u0 = Parameter()
    u = Input()
    y = Output()
    x = State(u0)

    def __init__(self, tau: Expression, u0: Expression = 0.0) -> None:
        super().__init__(tau=tau, u0=u0)

    def equations(self) -> dict[Any, Any]:
        return {self.y: (self.u - self.x) / self.tau, der(self.x): self.y}

    def requirements(self) -> dict[str, Any]:
        return {"tau must be positive": self.tau > 0}


class StateSpace(Matrices):
    """``x' = A x + B u`` and ``y = C x + D u``, from ``x(0) = x0``.

    Examples
    --------
    >>> m = ss.Model()
    >>> y = m.add("y", blocks.StateSpace([[0, 1], [0, 0]], [[0], [1]], [[1, 0]]))
    >>> m.connect(2, y)
    >>> m.compile().run(2, every=1)[y]
    array([0., 1., 4.])
    """

    def __init__(
        self, A: Expression, B: Expression, C: Expression, D: Expression = 0.0, x0: Expression = 0.0
    ) -> None:
        super().__init__(x0=x0)
        self._set_matrices(A, B, C, D)

    def equations(self) -> dict[Any, Any]:
        rate, output = self._next_and_output()
        return {der(self.x): rate, self.y: output}


class TransferFunction(Rational):
    """``y = num(s) / den(s) u``, with the highest powers first.

    With no input, the output starts at `y0` with all its derivatives zero.

    Examples
    --------
    >>> m = ss.Model()
    >>> y = m.add("y", blocks.TransferFunction([2], [1, 1]))
    >>> m.connect(1, y)
    >>> m.compile().run(1, every=1)[y].round(5)
    array([0.     , 1.26424])
    """

    def __init__(self, num: Expression, den: Expression, y0: Expression = 0.0) -> None:
        scales = balancing_scales(self._set_polynomials(num, den, DERIVATIVE_FILTER))
        if scales:
            self.y0 = Parameter(y0)
        elif not expression(y0).is_zero:
            raise mistake(
                "A transfer function with no poles has no initial output", "Leave y0 out."
            )
        sizes = zip(self._den, scales, strict=False)
        self._realise([self.y0 * a / (self._den[0] * scale) for a, scale in sizes], scales)

    def equations(self) -> dict[Any, Any]:
        rates = {der(self.x): Join(*self._rates)} if self._rates else {}
        return {self.y: self._output, **rates}


class LeadLag(Block):
    """``y = gain (lead s + 1) / (lag s + 1) u``.

    Examples
    --------
    >>> m = ss.Model()
    >>> y = m.add("y", blocks.LeadLag(lead=3, lag=1))
    >>> m.connect(1, y)
    >>> m.compile().run(50, every=50)[y]
    array([3., 1.])
    """

    lead = Parameter()
    lag = Parameter()
    gain = Parameter()
    u = Input()
    y = Output()
    x = State()

    def __init__(self, lead: Expression, lag: Expression, gain: Expression = 1.0) -> None:
        super().__init__(lead=lead, lag=lag, gain=gain)

    def equations(self) -> dict[Any, Any]:
        rate = (self.u - self.x) / self.lag
        return {der(self.x): rate, self.y: self.gain * (self.x + self.lead * rate)}

    def requirements(self) -> dict[str, Any]:
        return {"lag must be positive": self.lag > 0}


class PID(Limited):
    """``v = (kp + ki / s + kd s / (tau s + 1)) u``, and `y` is `v` within the limits.

    Against windup, the integral also receives ``(y - v) / tracking``. With ``antiwindup="clamp"``
    it stops instead, while `v` is past a limit and ``ki u`` would take it further. By default the
    filter `tau` is a tenth of the derivative time ``kd / kp``, and `tracking` is the integral time
    ``kp / ki``; with no `kp` they are 0.01 s and 1 s.

    Examples
    --------
    >>> m = ss.Model()
    >>> y = m.add("y", blocks.PID(kp=2, ki=1, upper=3.5))
    >>> m.connect(1, y)
    >>> m.compile().run(2, every=1)[y]
    array([2. , 3. , 3.5])
    """

    kp = Parameter()
    ki = Parameter()
    kd = Parameter()
    tau = Parameter(sp.Piecewise((0.01, sp.Eq(kp * kd, 0)), (abs(kd / kp) / 10, True)))
    tracking = Parameter(
        sp.Piecewise((sp.oo, sp.Eq(ki, 0)), (1, sp.Eq(kp, 0)), (abs(kp / ki), True))
    )
    u = Input()
    y = Output()
    integral = State()
    derivative_lag = State()

    def __init__(
        self,
        kp: Expression,
        ki: Expression = 0.0,
        kd: Expression = 0.0,
        tau: Expression = None,
        lower: Expression = -math.inf,
        upper: Expression = math.inf,
        tracking: Expression = None,
        antiwindup: str = "tracking",
    ) -> None:
        super().__init__(kp=kp, ki=ki, kd=kd, lower=lower, upper=upper)
        self._configure(tau, tracking, antiwindup)

    def _configure(self, tau: Expression, tracking: Expression, antiwindup: str) -> None:
        if antiwindup not in _ANTIWINDUP:
            raise unknown("antiwindup", antiwindup, _ANTIWINDUP)
        self._clamps = antiwindup == "clamp"
        if self._clamps and tracking is not None:
            raise mistake("A PID that clamps has no tracking time", "Leave tracking= out.")
        self._assign(tau=tau, tracking=tracking)

    def _clamped(self, wanted: Expression) -> sp.Expr:
        """The rate of the integral."""
        rate = self.ki * self.u
        stops = ((wanted > self.upper) & (rate > 0)) | ((wanted < self.lower) & (rate < 0))
        return sp.Piecewise((0, stops), (rate, True), evaluate=False)

    def equations(self) -> dict[Any, Any]:
        # The state lags kd u rather than u, so that it stays at rest in a controller with no kd.
        derivative = (self.kd * self.u - self.derivative_lag) / self.tau
        wanted = self.kp * self.u + self.integral + derivative
        limited = clip(wanted, self.lower, self.upper)
        tracked = self.ki * self.u + (limited - wanted) / self.tracking
        if self._clamps:
            # With the clamp's own comparisons, so that both slide along one switch.
            past = (self.upper, wanted > self.upper), (self.lower, wanted < self.lower)
            limited = sp.Piecewise(*past, (wanted, True), evaluate=False)
        return {
            self.y: limited,
            der(self.integral): self._clamped(wanted) if self._clamps else tracked,
            der(self.derivative_lag): sp.Piecewise((0, sp.Eq(self.kd, 0)), (derivative, True)),
        }

    def requirements(self) -> dict[str, Any]:
        times = {
            "tau must be positive": self.tau > 0,
            "tracking must be positive": self.tracking > 0,
        }
        return super().requirements() | times
