"""Reads the statuses and the values of the runs in a sweep's dataset."""

from typing import Any

from symsim.checks import check_memory
from symsim.errors import refusal, unknown
from symsim.model.handles import Handle


def outcomes(study: Any, also_failed: Any = None) -> tuple[Any, Any]:
    """Which runs were done, and which of those failed."""
    if not hasattr(study, "data_vars") or "status" not in study:
        what = f"The study is a {type(study).__name__} without the runs' status"
        raise refusal(what, "Give the whole dataset that sweep returned, and a metric's name.")
    status = study["status"].compute()  # It may be in a store that Dask has opened.
    if not status.size:
        raise refusal("The study has no runs", "Select more of it.")
    if status.isnull().any():
        mend = "Select with sel or isel in place of where, or mark runs with also_failed=."
        raise refusal("Some runs of the study have lost their status", mend)
    done = (status != "not run") & (status != "")  # The second is how xarray reads it in a store.
    lost = done & (status != "ok")
    if also_failed is None:
        return done, lost
    sizes = getattr(also_failed, "sizes", None)
    if sizes is None or also_failed.dtype != bool or not sizes.items() <= status.sizes.items():
        mend = 'Give a condition on this study\'s metrics, such as ds["peak"] > 10.'
        raise refusal("The condition on the runs is not true or false for each", mend)
    return done, lost | (done & also_failed.compute())


def variable(study: Any, name: Any) -> Any:
    name = repr(name) if isinstance(name, Handle) else name
    known = [key for key, each in study.data_vars.items() if each.dtype.kind in "biuf"]
    if not isinstance(name, str) or name not in known:
        raise unknown("metric or recorded signal", name, known)
    check_memory(6 * study[name].size, "Select a part of the study.", f"Working on {name!r}")
    return study[name].compute()
