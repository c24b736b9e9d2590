"""Plain memory that Python and compiled code share: rows of lanes, arrays and structs.

Compiled code sees a struct as one pointer and an array as a pointer and a length. Nothing is
reference counted: the Python objects here keep the memory alive.
"""

import collections.abc
import functools
import typing
from typing import Annotated, Any, ClassVar, Generic, NamedTuple, TypeAlias, TypeVar

import numpy as np

from codegen.native.lanes import Lanes, Mask
from codegen.native.routine import primitive

Floats: TypeAlias = Annotated[np.ndarray, np.dtype(np.float64)]
Ints: TypeAlias = Annotated[np.ndarray, np.dtype(np.int64)]

CACHE_LINE = 64


def _aligned_zeros(size: int) -> np.ndarray:
    """Bytes on cache lines of their own, so that threads never share one."""
    raw = np.zeros(size + 2 * CACHE_LINE, np.uint8)
    start = -raw.ctypes.data % CACHE_LINE
    return raw[start : start + size]


class Rows:
    """A row of lanes for each variable: ``rows[i]`` is `Lanes`, ``rows[i, lane]`` a float."""

    def __init__(self, values: np.ndarray) -> None:
        self.values = values

    @classmethod
    def zeros(cls, count: int, width: int) -> "Rows":
        return cls(_aligned_zeros(8 * count * width).view(np.float64).reshape(count, width))

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, index: int | tuple[int, int]) -> Lanes:
        return self.values[index if isinstance(index, tuple) else (index, 0)]

    def __setitem__(self, index: int | tuple[int, int], value: Lanes) -> None:
        self.values[index] = value


@primitive
def block(rows: Rows, number: int, size: int) -> Rows:
    """One of the equal blocks of `size` rows that `rows` is made of."""
    return Rows(rows.values[number * size : (number + 1) * size])


@primitive
def scratch(count: int, like: Lanes) -> Rows:
    """Rows on the stack of the calling function. `count` is a literal."""
    return Rows.zeros(count, 1)


@primitive
def gather(table: Floats, index: Lanes) -> Lanes:
    """``table[index]`` in each lane, with the index kept inside the table."""
    return table[int(min(index, len(table) - 1)) if index >= 0 else 0]


@primitive
def view(memory: Floats, start: int, shape: tuple[int, ...], dtype: Any) -> np.ndarray:
    """An array over the words of `memory` from `start`."""
    return np.ndarray(shape, dtype, memory, 8 * start)


@primitive
def read_only_view(memory: Floats, start: int, shape: tuple[int, ...], dtype: Any) -> np.ndarray:
    array = view(memory, start, shape, dtype)
    array.flags.writeable = False
    return array


@primitive
def number_kind(value: Any) -> int:
    """0 for a float, 1 for an integer, 2 for a truth value."""
    return 2 if isinstance(value, bool | np.bool_) else int(isinstance(value, int | np.integer))


T = TypeVar("T")


class Pointers(tuple[T, ...]):
    """Structs of one lane, or functions, that compiled code can index."""

    @functools.cached_property
    def values(self) -> np.ndarray:
        return np.array([getattr(item, "address", 0) for item in self], np.int64)


R = TypeVar("R", bound="Record", covariant=True)


class Record:
    """Declares the `int` and `float` fields of the elements of a `Records` array."""

    @classmethod
    @functools.cache
    def dtype(cls) -> np.dtype:
        fields = typing.get_type_hints(cls).items()
        if hidden := [name for name, _ in fields if hasattr(np.record, name)]:
            raise TypeError(f"numpy's records have attributes of their own named {hidden}")
        return np.dtype((np.record, [(name, np.dtype(kind)) for name, kind in fields]))

    @classmethod
    def zeros(cls: type[R], count: int) -> "Records[R]":
        return typing.cast(
            Records[R], _aligned_zeros(count * cls.dtype().itemsize).view(cls.dtype())
        )


class Records(Generic[R], typing.Protocol):
    """A numpy array of records. An element is a view, so its fields can be assigned."""

    def __len__(self) -> int: ...

    def __getitem__(self, index: Any) -> R: ...


class Field(NamedTuple):
    """What a struct's field or a compiled function's argument holds, and where it lies."""

    kind: str
    detail: Any = None
    word: int = 0


def classify(annotation: Any) -> Field:
    origin, arguments = typing.get_origin(annotation), typing.get_args(annotation)
    if annotation in (int, float):
        return Field(annotation.__name__)
    if annotation in (Lanes, Mask):
        return Field(arguments[1])
    if annotation is Rows:
        return Field("rows")
    if origin is Annotated:
        return Field("array", arguments[1])
    if origin is Records:
        return Field("array", arguments[0].dtype())
    if origin is Pointers:
        return Field("pointers", classify(arguments[0]))
    if origin is collections.abc.Callable:
        return Field("function")
    if issubclass(annotation, Struct):
        return Field("struct", annotation)
    raise TypeError(f"compiled code cannot hold a {annotation}")


@functools.cache
def layout(struct: Any, width: int) -> tuple[dict[str, Field], int]:
    """The fields of a struct, each at its 8-byte word, and the number of words."""
    hints = typing.get_type_hints(struct, include_extras=True)
    fields = {name: classify(hint) for name, hint in hints.items() if name != "address"}
    words = {"lanes": width, "mask": width, "rows": 2, "array": 2, "pointers": 2}
    placed, word = {}, 0
    # Lanes come first, where they are aligned.
    for name in sorted(fields, key=lambda name: fields[name].kind not in ("lanes", "mask")):
        placed[name] = Field(fields[name].kind, fields[name].detail, word)
        word += words.get(fields[name].kind, 1)
        if fields[name].kind in ("int", "float", "lanes", "mask"):
            setattr(struct, name, _Number(name, fields[name].kind))
    return placed, word


class _Number:
    """A struct's field that lives in its memory alone."""

    def __init__(self, name: str, kind: str) -> None:
        self._name, self._kind = name, kind

    def __get__(self, struct: Any, owner: type) -> Any:
        if struct is None:
            return self
        word = struct._fields[self._name].word
        if self._kind == "int":
            return struct._ints[word]
        if self._kind == "mask":
            return np.True_ if struct._ints[word] else np.False_
        return struct._floats[word]


class Struct:
    """Named fields, declared by annotation, that compiled code reads and writes in place.

    Compiled code may assign numbers, lanes and masks. Only Python assigns the other fields.
    Python writes all lanes of a field, and reads the first.
    """

    address: ClassVar[int]

    def __init__(self, width: int, **values: Any) -> None:
        fields, size = layout(typing.cast(Any, type(self)), width)
        memory = _aligned_zeros(8 * size)
        vars(self).update(
            _width=width,
            _fields=fields,
            _ints=memory.data.cast("q"),
            _floats=memory.view(np.float64),
            address=memory.ctypes.data,
        )
        for name, value in values.items():
            setattr(self, name, value)

    def words(self, name: str) -> np.ndarray:
        """The bits of a field of lanes, a word for each lane."""
        own = vars(self)
        start = own["_fields"][name].word
        return np.asarray(own["_floats"][start : start + own["_width"]].view(np.int64))

    def _assign(self, name: str, value: Any) -> None:
        own = vars(self)
        kind, detail, word = own["_fields"][name]
        words = own["_ints"]
        if kind == "int":
            words[word] = int(value)
        elif kind == "float":
            own["_floats"][word] = value
        elif kind == "lanes":
            own["_floats"][word : word + own["_width"]] = value
        elif kind == "mask":
            own["_floats"].view(np.int64)[word : word + own["_width"]] = -int(value)
        elif own.get(name) is not value:
            if kind in ("function", "struct"):
                # A plain Python function has no address, and then nothing compiled runs.
                words[word] = getattr(value, "address", 0)
            else:
                array = value if kind == "array" else value.values
                if not array.flags.c_contiguous or (kind == "array" and array.dtype != detail):
                    raise TypeError(f"{name} must be a contiguous array of its declared type")
                words[word], words[word + 1] = array.ctypes.data, len(array)
            own[name] = value

    # Hidden from the type checker, which would otherwise allow any name.
    if not typing.TYPE_CHECKING:
        __setattr__ = _assign
