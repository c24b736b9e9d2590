"""Compiling side by side: in workers, and in processes that share a cache."""

import os
import signal
import sys
import threading
import time

import llvmlite.binding as llvm
import pytest

from codegen.native import cache, library, worker, workers
from codegen.native.memory import Struct
from codegen.native.routine import compiled
from codegen.native.target import this_machine
from tests.codegen.test_cache import start

# With no guard against being imported. It ends when it is killed.
PARENT = """
import subprocess, time
from codegen.native import cache, workers
workers.spare_cores, workers.IDLE_SECONDS = lambda: 1, 300
class Watched(subprocess.Popen):
    def __init__(self, *args, stderr, **options):
        super().__init__(*args, **options)
        print("started", flush=True)
subprocess.Popen = Watched
cache.claim("part")
workers.Pool().submit(workers.Job(open({request!r}, "rb").read(), lambda main: main.code))
time.sleep(300)
"""


class Box(Struct):
    value: float


@compiled
def fill(box: Box):
    box.value = 42.0


def request(number):
    module = llvm.parse_assembly(f"define i32 @entry_0() {{ ret i32 {number} }}")
    return worker.request(module.as_bitcode(), 1, this_machine())


def eventually(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


@pytest.fixture
def pool(monkeypatch, tmp_path):
    monkeypatch.setenv("SYMSIM_CACHE", str(tmp_path))
    monkeypatch.setattr(workers, "spare_cores", lambda: 1)
    monkeypatch.setattr(workers, "IDLE_SECONDS", 0.1)
    monkeypatch.setattr(library, "_pool", workers.Pool())
    return library._pool


def test_a_worker_makes_the_code_that_this_process_would_and_then_goes(pool):
    jobs = [workers.Job(request(number), lambda main: main.code) for number in (1, 2)]
    for job in jobs:
        pool.submit(job)
    eventually(lambda: all(job.result for job in jobs))
    assert [job.result for job in jobs] == [worker.answer(job.request).code for job in jobs]
    eventually(lambda: pool._workers == 0)


DIES_AT_WORK = (
    "import os; os.write(1, (5).to_bytes(8, 'little') + b'ready'); os.read(0, 1); os._exit(1)"
)


@pytest.mark.parametrize("program", ["", "print('usage: not Python at all')", DIES_AT_WORK])
def test_what_a_worker_fails_at_is_done_here(pool, monkeypatch, program):
    monkeypatch.setattr(workers, "_START", program)
    assert library.load([fill], 1, program, wait=False) == []
    eventually(lambda: not pool.has_workers)
    library.load([fill], 1, program)[0](box := Box(1))
    assert box.value == 42.0


def test_one_core_or_a_frozen_program_starts_no_worker(monkeypatch):
    monkeypatch.setattr(workers, "spare_cores", lambda: 0)
    assert not workers.Pool().has_workers
    monkeypatch.setattr(workers, "spare_cores", lambda: 8)
    monkeypatch.setattr(sys, "frozen", True, raising=False)
    assert not workers.Pool().has_workers


@pytest.mark.skipif(os.name == "nt", reason="Windows has no claims")
def test_a_killed_process_leaves_no_worker_and_no_claim(pool, tmp_path):
    (tmp_path / "request").write_bytes(request(1))
    with start(PARENT.format(request=str(tmp_path / "request"))) as parent:
        try:
            assert parent.stdout.readline() == "started\n"
            assert not cache.claim("part")
        finally:
            parent.kill()
        # The worker has the same pipe for its errors, which closes when both have ended.
        assert parent.communicate(timeout=120) == ("", "")
    assert cache.claim("part")
    cache.release("part")


def test_waiting_for_another_process_hears_ctrl_c_and_has_an_end(pool, monkeypatch, ctrl_c):
    monkeypatch.setattr(cache, "claim", lambda key: False)
    compiles = []
    with pytest.raises(KeyboardInterrupt):
        threading.Timer(0.1, signal.raise_signal, [signal.SIGINT]).start()
        library.load([fill], 1, "", lambda: compiles.append("too soon"))
    monkeypatch.setattr(library, "LONGEST_WAIT", 0.05)
    library.load([fill], 1, "", lambda: compiles.append("in the end"))
    assert compiles == ["in the end"]
