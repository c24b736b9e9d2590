"""What a new process costs: time to the first result, and memory."""

import compileall
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.measure import installed

ROOT = Path(__file__).parents[1]
OURS = """
from benchmarks.workloads import PENDULUM, model
workload = PENDULUM._replace(start=({start}, 0.0))
model(workload).compile("dop853").sweep(10.0, grid={{"p": workload.values}}, threads=1)
"""
DIFFRAX = """
from benchmarks.workloads import PENDULUM, diffrax_solver
diffrax_solver(PENDULUM)(PENDULUM.values, 1e-8).block_until_ready()
"""
# Other constants make other code, for the plant and for each task.
NETWORKED = """
import pathlib, runpy, tempfile
import numpy as np
text = pathlib.Path("benchmarks/servo.py").read_text()
with tempfile.TemporaryDirectory() as folder:
    path = pathlib.Path(folder, "servo.py")
    path.write_text(text.replace("0.0005", "0.0005{mark}").replace("[1000]", "[1000.0{mark}]"))
    sim = runpy.run_path(str(path))["servo_model"]().compile()
    sim.{call}
"""
ONE_RUN, STUDY = "run(1.0)", 'sweep(1.0, grid={"K": np.linspace(0.5, 2, 600)}, threads=1)'
SIMPY_STUDY = """
from benchmarks.simpy_servo import simpy_servo
ends = [simpy_servo(0.5 + k / 400) for k in range(600)]
"""
EXAMPLE = """
import os, runpy, tempfile
path = os.path.abspath("examples/networked_servo.py")
with tempfile.TemporaryDirectory() as folder:
    os.chdir(folder)
    runpy.run_path(path)
"""
MEMORY = """
import resource, sys
import numba, numpy as np, symsim, xarray
from benchmarks.workloads import PENDULUM, model
def peak():
    unit = 2**20 if sys.platform == "darwin" else 2**10
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / unit
before = peak()
model(PENDULUM).compile().sweep(10.0, grid={"p": np.linspace(0.1, 1, 1_000_000)}, progress=False)
print(f"  {peak() - before:.0f} MB beyond the imports")
"""


def _seconds(code, cache):
    """As after a plain installation: with bytecode, and without Dask, which xarray would import."""
    for package in ("symsim", "codegen", "benchmarks"):
        compileall.compile_dir(ROOT / package, quiet=1)
    code, start = f"import sys; sys.modules['dask'] = None\n{code}", time.perf_counter()
    environment = {**os.environ, "SYMSIM_CACHE": cache, "MPLBACKEND": "Agg"}
    subprocess.run(
        [sys.executable, "-c", code], cwd=ROOT, env=environment, check=True, capture_output=True
    )
    return time.perf_counter() - start


def first_results():
    print("\nFrom the start of a process to a pendulum sweep's result")
    with tempfile.TemporaryDirectory() as cache:
        rows = {
            "symsim, empty cache": _seconds(OURS.format(start=1.0), cache),
            "symsim, new model": min(
                _seconds(OURS.format(start=s), cache) for s in (1.1, 1.2, 1.3)
            ),
            "symsim, cached model": min(_seconds(OURS.format(start=1.0), cache) for _ in range(3)),
            "import of numba and sympy alone": min(
                _seconds("import numba, sympy", cache) for _ in range(3)
            ),
        }
        if installed("diffrax"):
            rows["Diffrax"] = min(_seconds(DIFFRAX, cache) for _ in range(3))
    for name, seconds in rows.items():
        print(f"  {name:42}{seconds:10.2f} s")


def first_networked_results():
    print("\nFrom the start of a process, for the networked servo")

    def new_model(call, marks):
        return min(_seconds(NETWORKED.format(mark=mark, call=call), cache) for mark in marks)

    with tempfile.TemporaryDirectory() as cache:
        rows = {"the README's example, empty cache": _seconds(EXAMPLE, cache)}
        rows["one run of a new model"] = new_model(ONE_RUN, ("01", "02", "03"))
        rows["one run of a cached model"] = new_model(ONE_RUN, ["01"] * 3)
        rows["600 runs of a new model"] = new_model(STUDY, ("04", "05", "06"))
        if installed("simpy"):
            rows["600 runs in SimPy"] = min(_seconds(SIMPY_STUDY, cache) for _ in range(3))
    for name, seconds in rows.items():
        print(f"  {name:42}{seconds:10.2f} s")


def memory():
    print("\nPeak memory of a sweep of a million runs", flush=True)
    # By way of a shell, since a forked child would inherit this process's peak.
    subprocess.run(["sh", "-c", '"$0" -c "$1"; :', sys.executable, MEMORY], cwd=ROOT, check=True)
