"""The chain that brings stored states up to date. Entry i takes format i + 1 to the next.

A migration takes the name of a public class and its state. It uses no other part of fastms, so
it never has to change. It gives a new parameter the value that keeps the model's results.
"""

import sys
from types import ModuleType, SimpleNamespace
from typing import Any

import numpy as np

State = dict[str, Any]


def _from_format_1(kind: str, old: State) -> State:
    """Format 1 was a copy of the attributes. What is left of them stays an attribute."""
    del old["format"]
    model: State | None = None
    if kind in ("KernelDensity", "ModalClustering"):
        old |= {"metric": "euclidean", "period": None}
    if kind == "KernelDensity":
        old["bounds"] = None
    if kind == "KernelDensity" and "_field" in old:
        model = _estimate(old.pop("_frame"), old.pop("_field"))
    elif kind == "MeanShift" and "_nearest" in old:
        model = {"centres": old.pop("_nearest")}
    elif kind == "ModalClustering" and "_atlas" in old:
        model = _clustering(old)
    elif kind == "ClusterTree":
        model = _tree(old)
    elif kind == "GradientLines":
        model = {name: old.pop(f"_{name}") for name in ("bounds", "vertices", "times", "clock")}
        model["interpolants"] = old.pop("_bends")
    elif kind == "MixtureDensity":
        for name in "_centres", "_whiteners", "_precisions", "_log_peaks", "_narrowest":
            del old[name]
        model = {}
    if kind == "ModalClustering":
        old["cluster_all"] = True if model else "auto"
    return {"attributes": old, "model": model}


def _estimate(frame: tuple, field: State) -> State:
    rows = field["rows"]
    if isinstance(rows, SimpleNamespace):
        data = rows.dataset
        scan = data.probe, data.probe_weights, data.pivot, tuple(data.tally)
        rows = {"form": "dask", "X": data.source.X, "weights": data.source.weights, "scan": scan}
    elif len(rows) == 2:
        rows = {"form": "rows", "points": rows[0], "weights": rows[1]}
    else:
        if isinstance(rows[0], np.ndarray):  # weighted points with no boxes
            rows = rows[:2], None, *rows[2:]
        names = "points", "weights", "boxes", "survey", "masses"
        rows = {"form": "summary", **dict(zip(names, (*rows[0], *rows[1:4]), strict=True))}
    same = {name: field[name] for name in ("kernel", "exact", "count_unit")}
    return {"kind": "estimate", "frame": frame, "rows": rows, **same}


def _clustering(old: State) -> State:
    names = "modes", "rates", "stalls", "owners", "max_iter"
    index, weights = dict(zip(names, old.pop("_atlas"), strict=True)), old.pop("_weights")
    if members := old.pop("_members", None):
        membership = dict(zip(("landmarks", "sizes", "basins"), members, strict=True))
    else:
        sizes = np.bincount(old["basins_"] + 1, weights, len(index["modes"]) + 1)[1:]
        membership = {"landmarks": None, "sizes": sizes.astype(float), "basins": old["basins_"]}
    return {
        "index": index,
        "membership": membership,
        "table": old.pop("_table"),
        "cut": (None, 0.0, 0.0),
        "with_noise": False,
    }


def _tree(old: State) -> State:
    frame, (kind, field) = old.pop("_frame"), old.pop("_field")
    density = {"kind": "own", "density": field}
    if kind == "kernel":
        density = _estimate(frame, field)
    elif kind == "standard":
        density = {"kind": "mixture", "frame": frame, "mixture": field}
    model = {name: old.pop(f"_{name}") for name in ("standard_modes", "merges", "points", "n_jobs")}
    return {"density": density, **model}


class _Fields(tuple):
    def __new__(cls, *fields: Any) -> _Fields:
        return super().__new__(cls, fields)


# Format 1 named internal classes where it referred to a Dask array. Plain records stand for them.
_RECORDS: dict[str, dict[str, type]] = {
    "blocks": {},
    "blocks.rows": {"BlockRows": SimpleNamespace, "Standardiser": _Fields},
    "blocks.dataset": {"Dataset": SimpleNamespace, "Tally": _Fields},
    "distributed": {},
    "distributed.source": {"DaskSource": SimpleNamespace},
}
for _name, _classes in _RECORDS.items():
    sys.modules[f"fastms.{_name}"] = _module = ModuleType(f"fastms.{_name}")
    vars(_module).update(_classes)

MIGRATIONS = [_from_format_1]
