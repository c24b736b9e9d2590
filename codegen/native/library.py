"""From routines to callable machine code, by way of the cache."""

import ctypes
import functools
import hashlib
import importlib.metadata
import json
import sys
import threading
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import llvmlite.binding as llvm

from codegen.garbage import uncollected
from codegen.native import cache
from codegen.native.target import checks_bounds, this_machine

_lock = threading.RLock()


class Entry:
    """A routine in machine code. Python can call one that takes a single struct."""

    def __init__(self, address: int, engine: llvm.ExecutionEngine, notes: Any) -> None:
        self.address, self.notes = address, notes
        self._engine = engine  # Owns the code.
        self._call = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_void_p)(address)

    def __call__(self, struct: Any) -> None:
        if self._call(struct.address):
            raise IndexError("compiled code used an index that is out of bounds")


@functools.cache
def folder_digest(folder: Path) -> str:
    """A digest of all the Python source below a folder."""
    digest = hashlib.sha256()
    for path in sorted(folder.rglob("*.py")):
        digest.update(path.relative_to(folder).as_posix().encode() + b"\0" + path.read_bytes())
    return digest.hexdigest()


def load(
    routines: Sequence[Any], width: int, content: str, announce: Callable[[], None] | None = None
) -> list[Entry]:
    """Machine code for routines whose arguments are annotated, compiled if it is not cached.

    Parameters
    ----------
    content
        Text that changes whenever the routines, or anything that they call, change.
    announce
        Called before compiling starts.
    """
    names = [f"{routine.__module__}.{routine.__name__}" for routine in routines]
    key = hashlib.sha256(repr((_toolchain(), content, names, width)).encode()).hexdigest()
    with _lock:
        stored = cache.read(key)
        if stored is None:
            if announce:
                announce()
            with uncollected():
                from codegen.native.backend import linker

                imports, code = linker.object_code(routines, width, this_machine())
            notes = [routine.notes for routine in routines]
            stored = json.dumps([imports, notes]).encode() + b"\n" + code
            cache.write(key, stored)
        header, _, code = stored.partition(b"\n")
        imports, notes = json.loads(header)
        _provide(imports)
        engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), this_machine().machine())
        engine.add_object_file(llvm.ObjectFileRef.from_data(code))
        engine.finalize_object()
        addresses = [engine.get_function_address(f"entry_{i}") for i in range(len(routines))]
    return [Entry(address, engine, own) for address, own in zip(addresses, notes, strict=True)]


@functools.cache
def _toolchain() -> tuple[object, ...]:
    return (
        [importlib.metadata.version(package) for package in ("numba", "llvmlite")],
        sys.version,
        this_machine(),
        checks_bounds(),
        folder_digest(Path(__file__).parents[1]),
    )


def _provide(symbols: list[str]) -> None:
    """Make sure that LLVM will find what the code calls: it aborts the process if it cannot."""
    c_library = ctypes.CDLL("ucrtbase" if sys.platform == "win32" else None)
    for symbol in symbols:
        if llvm.address_of_symbol(symbol):
            continue
        if function := getattr(c_library, symbol, None):
            llvm.add_symbol(symbol, ctypes.cast(function, ctypes.c_void_p).value)
            continue
        from codegen.native.backend import linker

        linker.install_numba_helpers()
        if not llvm.address_of_symbol(symbol):
            raise RuntimeError(f"compiled code needs {symbol}, which this process lacks")
