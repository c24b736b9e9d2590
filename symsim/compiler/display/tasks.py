"""The lines of kernels, components and networks."""

from collections.abc import Iterator

from symsim.compiler.display.forms import Line, words
from symsim.compiler.display.reading import Reading
from symsim.compiler.hierarchy import Scope
from symsim.realtime.specs import kernel_spec


def device_lines(scope: Scope, reading: Reading) -> Iterator[Line]:
    """Called once for each scope that has a kernel, hidden or not. The lines keep their order.

    `reading.expr(expr, where)` gives an expression of handles as it is shown, `reading.symbol`
    the name of a port, and `reading.heading` or `clock` a heading. `folding.tidied` finds ``sat``
    in other expressions, and `folding.sampled` writes ``[k]``. What drives an input of the device
    has its own line already.
    """
    spec, path = kernel_spec(scope.definition), scope.source.block
    assert spec is not None
    for name in dict.fromkeys([*spec.channels, *spec.results]):
        signal = reading.symbol(scope.nodes[scope.prefix + name])
        if spec.role == "kernel":
            yield Line(path, None, words("{} is written by the tasks of {}", signal, path))
        else:
            yield Line(path, None, words("{} is set by a {}", signal, scope.source.kind))
