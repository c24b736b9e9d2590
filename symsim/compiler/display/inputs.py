"""A subsystem's open inputs as symbols, so that its equations can be derived alone."""

import sympy as sp

from symsim.model import expressions as ex
from symsim.model.definition import Definition, Equation, Port, Role

RATES = 3  # How many derivatives of an input have symbols.


def with_symbolic_inputs(model: Definition) -> tuple[Definition, list[str]]:
    """The model, and the names of the ports that stand for the inputs.

    An input u becomes a state with the rate ``u'`` that starts at the parameter ``u(0)``, so
    nothing that is derived takes it for a constant, or for 0.
    """
    names = [name for name in model.names(Role.INPUT) if model.ports[name].value is None]
    if not names:
        return model, []
    new, added, owner = model.copy(), [], model.owner or 0

    def unused(name: str) -> str:
        return unused(f"{name} ") if name in new.ports or name in new.children else name

    for name in names:
        given = model.ports[name]
        zeros = ex.Numbers([0] * given.size) if given.size else sp.S.Zero
        for order in range(RATES + 1):
            start, rate = unused(f"{name}(0)"), unused(f"{name}'")
            new.ports[start] = Port(Role.PARAMETER, zeros, given.line)
            new.ports[name] = given._replace(role=Role.STATE, value=ex.Signal(start, owner))
            added += [name, start]
            if order < RATES:
                new.derivatives[name] = Equation(name, ex.Signal(rate, owner), given.line)
            name = rate
    return new, added
