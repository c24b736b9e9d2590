"""Which runs of a study meet the model's requirements, and which is the worst."""

import json
import urllib.parse
from typing import TYPE_CHECKING, Any

import numpy as np

from symsim.codes import FAILED_AT
from symsim.errors import refusal, unknown
from symsim.results.runs import outcomes, variable

if TYPE_CHECKING:
    import xarray


def requirements_of(study: Any) -> list[str]:
    return list(json.loads(study.attrs.get("requirements", "[]")))


def _column(study: Any, name: str) -> Any:
    """By its true name, also in a store that xarray has opened."""
    stored = {urllib.parse.unquote(str(key)): key for key in study.data_vars}
    values = variable(study, name if name in study.data_vars else stored.get(name, name))
    if not set(values.dims) <= set(study["status"].dims):
        raise refusal(f"{name!r} is a signal", "Give a metric, or select a time: ds.sel(t=1).")
    return values.broadcast_like(study["status"]).transpose(*study["status"].dims)


def _margins(study: Any, names: Any) -> list[Any]:
    known = requirements_of(study)
    chosen = known if names is None else list(names) if isinstance(names, list | tuple) else [names]
    for name in chosen:
        if not isinstance(name, str) or name not in known:
            raise unknown("requirement", name, known)
        if name not in {*study.data_vars, *map(urllib.parse.unquote, study.data_vars)}:
            mend = "Give the whole dataset, or name the requirements that are left in it."
            raise refusal(f"The study has lost the margin of {name!r}", mend)
    return [_column(study, name) for name in chosen]


def passed(study: "xarray.Dataset", name: Any = None) -> "xarray.DataArray":
    """Whether each run met all the requirements, or those named.

    A run that failed or was not done never passes, nor does a margin that is NaN. In a study with
    no requirements, a run passes if none of its metrics is NaN. `summarise` gives the share.
    """
    done, lost = outcomes(study)
    verdict = done & ~lost
    for margin in _margins(study, name):
        verdict = verdict & (margin >= 0)
    if not requirements_of(study):
        for each in study.data_vars.values():
            if each.dtype.kind == "f" and each.dims == verdict.dims:
                verdict = verdict & each.compute().notnull()
    result: xarray.DataArray = verdict.rename("passed")
    return result


def worst(study: "xarray.Dataset", name: Any = None) -> "xarray.Dataset":
    """The part of a study that is its worst run, for `Simulator.replay`.

    A run that failed, or whose figure is NaN, is worse than any other.

    Parameters
    ----------
    name
        A requirement, for its least margin, or a metric, for its largest value. By default all
        requirements count, each margin as a share of the largest size that it has in the study.
    """
    done, lost = outcomes(study)
    if not done.any():
        raise refusal("No run of the study has been done", "Finish the sweep.")
    if name is None and not requirements_of(study):
        raise refusal("The study has no requirements", "Give the name of a metric.")
    if name is None or isinstance(name, list | tuple) or name in requirements_of(study):
        margins = [np.asarray(each, float) for each in _margins(study, name)]
        scores = np.min([_as_shares(each) for each in margins], axis=0)
    else:
        is_time = isinstance(name, str) and name.removesuffix(FAILED_AT) in requirements_of(study)
        values = np.asarray(_column(study, name), float)
        scores = np.where(np.isnan(values), np.inf, values) if is_time else -values
    scores = np.where(np.isnan(scores) | np.asarray(lost), -np.inf, scores)
    scores = np.where(done, np.minimum(scores, np.finfo(float).max), np.inf)
    place = np.unravel_index(np.argmin(scores), scores.shape)
    return study.isel(dict(zip(done.dims, place, strict=True)))


def _as_shares(margins: np.ndarray) -> np.ndarray:
    largest = np.abs(margins[np.isfinite(margins)]).max(initial=0.0)
    return margins / largest if largest else margins
