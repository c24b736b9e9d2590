"""Writes the files of the installed release: ``python -m tests.releases.write``.

Run it once for each release that has a new version of a format, and never write a folder again.
"""

from pathlib import Path

import numpy as np

import symsim as ss
from tests.releases import models


def write_case(folder, case):
    folder.mkdir()
    model = case.build()
    model.save(folder / "model.json")
    run = model.compile(case.solver).start(**models.options(case))
    for pause in case.pauses:
        run.advance(pause)
        run.save(folder / f"run at {pause}.json")
    run.advance(case.stop)
    run.result().save(folder / "result.npz")


def write_study(store, sim, **more):
    """The store lacks the blocks of half its runs. The values of all are kept beside it."""
    whole = models.study(sim, store, **more)
    np.savez(store.with_suffix(".npz"), end=whole["end"], x=whole["x"])
    for block in [*store.glob("*/[23].*"), *store.glob("status/seal.[23].*")]:
        block.unlink()


def write(folder):
    folder.mkdir()
    for name, case in models.CASES.items():
        write_case(folder / name, case)
    sim = models.sampled().compile()
    run = models.changed_run(sim)
    run.save(folder / "changed run.json")
    write_study(folder / "study.zarr", sim)
    write_study(folder / "study from a run.zarr", sim, start=run)
    run.advance(1.0)
    run.result().save(folder / "changed result.npz")


if __name__ == "__main__":
    write(Path(__file__).parent / ss.__version__)
