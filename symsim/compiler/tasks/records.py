"""Source for the payloads that a program uses: their classes, and moving them to and from memory.

A mailbox or network is of a class of its own for each payload, by which `_pack` and `_unpack`
choose. Of the users' text only the names of fields appear, and those are identifiers.
"""

import math
from collections.abc import Iterable, Iterator

from symsim.model.payloads import NUMBER, Part, Payload

CARRIER = "_Carrier_"
_CASTS = {"float64": "float({})", "int64": "int({})", "bool_": "bool({} != 0)"}


def carrier(payload: Payload) -> str:
    return "Reference" if payload == NUMBER else CARRIER + payload.key


def prelude(payloads: Iterable[Payload]) -> str:
    own = [payload for payload in dict.fromkeys(payloads) if payload != NUMBER]
    lines = [line for payload in own for line in _definitions(payload)]
    if not own:
        return "_pack, _unpack = api.pack, api.unpack\n\n\n"
    for verb in ("pack", "unpack"):
        choices = [f"{carrier(payload)}: _{verb}_{payload.key}" for payload in own]
        lines.append(
            f"_{verb} = by_type({{{', '.join([f'Reference: api.{verb}_number', *choices])}}})"
        )
    return "\n".join(lines) + "\n\n\n"


def _definitions(payload: Payload) -> Iterator[str]:
    key = payload.key
    placed = [(part, payload.spans[part.name].start) for part in payload.parts]
    loads = ", ".join(_load(part, offset) for part, offset in placed)
    yield f"{carrier(payload)} = namedtuple('{carrier(payload)}', ['code'])"
    if payload.name:
        names = [f"field_{i}" for i in range(len(placed))]
        fields = ", ".join(map(_coerced, payload.parts, names))
        yield f"Record_{key} = namedtuple('Record_{key}', {[part.name for part in payload.parts]})"
        yield from _function(f"_make_{key}", ", ".join(names), f"return Record_{key}({fields})")
        stores = (_store(part, offset, f"value[{i}]") for i, (part, offset) in enumerate(placed))
        yield from _function(f"_store_{key}", "value, at", *stores)
        yield f"_put_{key} = by_type({{Record_{key}: _store_{key}, None: api.refuse_payload}})"
        loads = f"Record_{key}({loads})"
    else:
        yield from _function(f"_put_{key}", "value, at", _store(*placed[0], "value"))
    yield from _function(f"_get_{key}", "at", f"return {loads}")
    yield from _function(
        f"_pack_{key}",
        "carrier, value",
        "rt.reference = carrier.code",
        f"_put_{key}(rt, value, rt.parcel)",
        "return carrier.code",
    )
    yield from _function(f"_unpack_{key}", "carrier", f"return _get_{key}(rt, rt.parcel)")


def _function(name: str, parameters: str, *body: str) -> Iterator[str]:
    yield from ("@general", f"def {name}(rt, {parameters}):")
    yield from (f"    {line}" for line in body)


def _coerced(part: Part, value: str) -> str:
    if part.shape:
        value = f"api.integral(rt, np.asarray({value}))" if part.dtype == "int64" else value
        return f"api.as_array(rt, {value}, {part.shape}, np.{part.dtype})"
    return _CASTS[part.dtype].format(
        f"api.integral(rt, {value})" if part.dtype == "int64" else value
    )


def _store(part: Part, offset: int, value: str) -> str:
    if part.shape:
        return f"api.put_array(rt, {value}, at + {offset}, {math.prod(part.shape)})"
    return f"rt.memory[at + {offset}] = {value}"


def _load(part: Part, offset: int) -> str:
    if part.shape:
        return f"view(rt.memory, at + {offset}, {part.shape}, np.float64).astype(np.{part.dtype})"
    return _CASTS[part.dtype].format(f"rt.memory[at + {offset}]")
