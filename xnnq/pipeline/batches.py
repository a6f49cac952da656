"""Cuts users' sample data into the runs that a graph takes."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from ..errors import InvalidParameterError, XnnqError
from ..graph import Graph, Node, Runtime, Value
from ..graph.feeding import in_order
from ..graph.values import nodes_needed_for
from ..targets import TargetLike
from ..tensor import QTensor, Tensor

# Every intermediate value of a run is kept, so a large array is fed in parts.
_CASES_PER_RUN = 256


def require_graph(op: str, name: str, graph: object) -> None:
    if not isinstance(graph, Graph):
        raise InvalidParameterError(
            f"{op}: {name} is a {type(graph).__name__}, and must be a Graph"
        )


def live_nodes(graph: Graph) -> list[Node]:
    return nodes_needed_for(graph.nodes, [*graph.outputs.values(), *graph._updates.values()])


def observer(graph: Graph, target: TargetLike = None) -> Runtime:
    """A runtime that returns, by name, every input and all that the outputs depend on."""
    computed = [value for node in live_nodes(graph) for value in node.outputs]
    values = [*graph.inputs.values(), *graph._states, *computed]
    return Runtime(graph, {value.name: value for value in values}, target)


def each_batch(op: str, batches: Any) -> Iterable[Any]:
    if isinstance(batches, Mapping) or hasattr(batches, "__array__"):
        return [batches]
    if not isinstance(batches, Iterable) or isinstance(batches, str | bytes):
        raise InvalidParameterError(
            f"{op}: batches is a {type(batches).__name__}, and must be an array or an iterable"
        )
    return batches


@contextmanager
def naming_batch(op: str, index: int) -> Iterator[None]:
    try:
        yield
    except XnnqError as error:
        error.args = (f"{op}: batch {index}: {error}",)
        raise


def runs_of(graph: Graph, batch: Any) -> Iterator[Sequence[Tensor]]:
    """The arguments of each run that a batch makes."""
    inputs = list(graph.inputs.values())
    is_in_order = isinstance(batch, tuple) or (isinstance(batch, list) and len(inputs) != 1)
    arguments = in_order("run", inputs, batch if is_in_order else [batch])
    tensors = [_with_batch_axis(value, a) for value, a in zip(inputs, arguments, strict=True)]
    extra_axes = {t.ndim - len(value.shape) for value, t in zip(inputs, tensors, strict=True)}
    lengths = {len(tensor) if tensor.ndim else None for tensor in tensors}
    if len(lengths) != 1 or None in lengths:
        yield tensors
    elif extra_axes == {1}:
        for case in zip(*tensors, strict=True):
            yield from _split(graph, inputs, case)
    else:
        yield from _split(graph, inputs, tensors)


def _with_batch_axis(value: Value, argument: Any) -> Tensor:
    tensor: Tensor
    try:
        tensor = argument if isinstance(argument, QTensor) else np.asarray(argument)
    except (TypeError, ValueError, RuntimeError) as error:
        raise InvalidParameterError(f"input {value.name!r} is not an array: {error}") from error
    return tensor[None] if tensor.ndim == len(value.shape) - 1 else tensor


def _split(
    graph: Graph, inputs: Sequence[Value], tensors: Sequence[Tensor]
) -> Iterator[Sequence[Tensor]]:
    """Along the batch axis. What cannot be split is left whole, for the run to judge."""
    lengths = {len(tensor) if tensor.ndim > 1 else None for tensor in tensors}
    fixed = {value.shape[0] if value.shape else 0 for value in inputs} - {None}
    size = max(fixed) if fixed else 1 if graph._states else _CASES_PER_RUN
    length = lengths.pop() if len(lengths) == 1 else None
    if length is None or len(fixed) > 1 or size == 0 or (fixed and length % size):
        yield tensors
        return
    for start in range(0, length, size):
        yield [tensor[start : start + size] for tensor in tensors]
