"""numba's types as JSON, so that the cache needs no pickles."""

from collections.abc import Callable
from typing import Any

from numba.core import types

from codegen.native.backend.kinds import StructType

_SINGLE = {
    str(kind): kind
    for kind in (
        *(*types.number_domain, types.boolean, types.none, types.ellipsis),
        *(types.slice2_type, types.slice3_type, types.unicode_type),
    )
}
# By the first word of a spelling. A type of ours that has a method `spelled` adds itself.
PARSERS: dict[str, Callable[..., Any]] = {
    "single": _SINGLE.__getitem__,
    "literal": types.literal,
    "array": lambda dtype, *rest: types.Array(parsed(dtype), *rest),
    "tuple": lambda *items: types.Tuple([parsed(item) for item in items]),
    "optional": lambda kind: types.Optional(parsed(kind)),
    "list": lambda dtype: types.List(parsed(dtype)),
}


class UnspellableError(Exception):
    pass


def spelled(kind: Any) -> list[Any]:
    """Types differ if their spellings do. Those that only arguments have cannot be parsed."""
    match kind:
        case types.IntegerLiteral() | types.BooleanLiteral() | types.StringLiteral():
            return ["literal", kind.literal_value]
        case _ if _SINGLE.get(str(kind)) == kind:
            return ["single", str(kind)]
        case types.Array() if type(kind) is types.Array and kind.aligned:
            return ["array", spelled(kind.dtype), kind.ndim, kind.layout, not kind.mutable]
        case types.BaseAnonymousTuple():
            return ["tuple", *map(spelled, kind)]
        case types.Optional():
            return ["optional", spelled(kind.type)]
        case types.List() if kind == types.List(kind.dtype):
            return ["list", spelled(kind.dtype)]
        case types.BaseNamedTuple():
            return ["named", _name(kind.instance_class), kind.fields, *map(spelled, kind)]
        case types.NumberClass() | types.DType():
            return [type(kind).__name__, spelled(kind.dtype)]
        case types.Function() if kind.typing_key in (bool, int, float, complex):
            return ["class", _name(kind.typing_key)]
        case StructType():
            return ["struct", _name(kind.detail), kind.width]
        case _ if hasattr(kind, "spelled"):
            return list(kind.spelled())
    raise UnspellableError(kind)


def parsed(spelling: list[Any]) -> Any:
    word, *rest = spelling
    if word not in PARSERS:
        raise UnspellableError(word)
    return PARSERS[word](*rest)


def _name(kind: type) -> str:
    return f"{kind.__module__}.{kind.__qualname__}"
