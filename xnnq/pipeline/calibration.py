"""Finds the range of every value of a float graph on sample data."""

from __future__ import annotations

import hashlib
from collections.abc import Iterable, Mapping
from concurrent.futures import Executor
from typing import Any

import numpy as np

from ..errors import InvalidParameterError, UnsupportedError
from ..graph import Graph
from ..tensor.choosing import data_range
from .batches import each_batch, live_nodes, naming_batch, observer, require_graph, runs_of

Range = tuple[float, float]


class Calibration:
    """What `calibrate` saw. `a + b` is the calibration of both sets of data."""

    def __init__(self, fingerprint: str, ranges: Mapping[str, Range]) -> None:
        self._fingerprint = fingerprint
        self._ranges = dict(ranges)

    @property
    def ranges(self) -> dict[str, Range]:
        """Each value's (low, high) by name, widened to hold zero."""
        return dict(self._ranges)

    def __add__(self, other: Calibration) -> Calibration:
        if not isinstance(other, Calibration):
            return NotImplemented
        if self._fingerprint != other._fingerprint:
            raise InvalidParameterError("Calibration: both sides of + must be of the same graph")
        ranges = {name: union(seen, other._ranges[name]) for name, seen in self._ranges.items()}
        return Calibration(self._fingerprint, ranges)

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Calibration):
            return NotImplemented
        return (self._fingerprint, self._ranges) == (other._fingerprint, other._ranges)

    def __repr__(self) -> str:
        return f"<Calibration of {len(self._ranges)} values>"


def calibrate(
    graph: Graph, batches: Any, *, executor: Executor | None = None, progress: bool | None = None
) -> Calibration:
    """Run a float graph on `batches`, and keep the range of each of its values.

    `batches` is an iterable of what `Runtime.run` takes, or one array of cases. Each case starts
    from the initial state. By default, a progress bar shows on a terminal after a second.
    """
    op = "calibrate"
    require_graph(op, "graph", graph)
    if executor is not None:
        raise UnsupportedError(
            f"{op}: executor is {executor!r}, and must be None; calibrate parts, and merge with +"
        )
    require_float(op, graph)
    runtime = observer(graph)
    ranges: dict[str, Range] = {}
    for index, batch in enumerate(_with_progress(each_batch(op, batches), progress)):
        with naming_batch(op, index):
            for arguments in runs_of([graph], batch, batch is batches):
                runtime.reset()
                for name, reals in runtime.run(*arguments).items():
                    low, high = data_range("run", repr(name), np.asarray(reals, np.float32))
                    ranges[name] = union(ranges.get(name, (0.0, 0.0)), (float(low), float(high)))
    if not ranges:
        raise InvalidParameterError(f"{op}: batches holds 0 cases, and needs at least 1")
    return Calibration(fingerprint(graph), ranges)


def union(a: Range, b: Range) -> Range:
    return min(a[0], b[0]), max(a[1], b[1])


def require_float(op: str, graph: Graph) -> None:
    for value in graph._values.values():
        if value.type.is_quantized:
            raise InvalidParameterError(
                f"{op}: {value.name!r} is {value.dtype}, and the graph must be a float one"
            )


def fingerprint(graph: Graph) -> str:
    """Equal for graphs that compute the same values under the same names."""
    digest = hashlib.sha256(repr([*graph.inputs, *(s.name for s in graph._states)]).encode())
    for node in live_nodes(graph):
        digest.update(repr((node.operator, node)).encode())
        for value in node.inputs:
            if value._data is not None:
                digest.update(value._data.reshape(-1).view(np.uint8).data)
    return digest.hexdigest()


def _with_progress(batches: Iterable[Any], progress: bool | None) -> Iterable[Any]:
    if progress is False:
        return batches
    from tqdm import tqdm  # slow to import

    if progress is None:
        return tqdm(batches, "calibrating", unit="batch", disable=None, delay=1, leave=False)
    return tqdm(batches, "calibrating", unit="batch")
