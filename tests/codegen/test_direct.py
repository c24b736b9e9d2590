"""Routines that are lowered from their syntax trees, against the same functions in Python."""

import linecache

import numpy as np
import pytest
from numba.core.runtime import _nrt_python as runtime

from codegen.native import library
from codegen.native.backend import frontend
from codegen.native.memory import Floats, Struct
from codegen.native.module import import_source
from codegen.native.routine import compiled, general


class Box(Struct):
    n: int
    out: Floats


@compiled
def sign_or_half(n: int):
    return n / 2 if n % 3 else (n > 0) - (n < 0)


@compiled
def flows(box: Box):
    total, older, newer = 0, 0, 1
    for i in range(box.n, -4, -2):
        older, newer = newer, older + newer
        i += 100  # The loop has its own counter.
        if 103 < i <= 106 or not i % 7:
            continue
        if i > 110:
            late = i
        total += sign_or_half(i - 100)
        for step in (-1, 1):
            if total * step > 9:
                break
        else:
            total = total * 1.5
    count = 0
    while True:
        count += 1
        if count * count > box.n:
            break
    box.out[0], box.out[1], box.out[2] = total, newer, (count and box.n) or -1
    box.out[3] = late if box.n > 14 else max(-box.n // 4, -box.n % 4, 0.5) * 10.0**-3


@general
def longer(a, b, is_turned):
    for row in (a, b):
        if len(row) > 4 and is_turned:
            return row[::-1]
    return b if len(b) > len(a) else a


@general
def arrays(box: Box):
    a, b = np.ones(2), np.zeros(3)
    kept = []
    for i in range(box.n):
        a, b = b, np.full(len(a) + 1, 1.0 * i)
        if i % 3 == 1 and 0 < len(a.copy()) < len(b.copy()) + 1:
            unused = a.copy()  # noqa: F841
            continue
        kept.append(longer(a, b, i % 2).copy())
        if i == 8:
            break
    for k, each in enumerate(kept):
        box.out[k % 4] += each.sum() + len(a)


@pytest.fixture
def only_directly(monkeypatch, tmp_path):
    monkeypatch.setenv("SYMSIM_CACHE", str(tmp_path))
    monkeypatch.setattr(frontend, "_GeneralPipeline", None)


@pytest.mark.usefixtures("only_directly")
@pytest.mark.parametrize("routine", [flows, arrays])
def test_it_gives_what_python_gives_and_frees_every_array(routine):
    (entry,) = library.load([routine], 1, "")
    runtime.memsys_enable_stats()
    try:
        before = runtime.memsys_get_stats_alloc() - runtime.memsys_get_stats_free()
        for n in range(-5, 20):
            found, expected = (Box(1, n=n, out=np.zeros(4)) for _ in range(2))
            entry(found)
            routine(expected)
            assert found.out.tolist() == expected.out.tolist(), n
        assert runtime.memsys_get_stats_alloc() - runtime.memsys_get_stats_free() == before
        assert routine is flows or runtime.memsys_get_stats_alloc() > 100
    finally:
        runtime.memsys_disable_stats()


def test_what_a_routine_cannot_contain_is_named_with_its_line():
    head = f"from {__name__} import Box, compiled\n@compiled\ndef bad(box: Box):\n"
    source = head + "    box.n = 1\n    box.n = len({1: 2})\n"
    module = import_source(source)
    del linecache.cache[module.bad.function.__code__.co_filename]  # As any program may do.
    with pytest.raises(TypeError, match=r"cannot contain `\{1: 2\}`.*:5\)"):
        library.load([module.bad], 1, source)
