"""Runs one operator at once, as a graph of one node, and remembers the plan."""

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np

from .. import _kernels
from .._kernels.engine.float_control import StandardFloats
from .._kernels.engine.launcher import Calls, Entry
from .._support.arrays import Array, deliver, destination
from .._support.errors import InvalidParameterError
from ..graph.values import Node, Value, operands_of
from ..ops.base import Operator
from ..targets import Rules, Target
from ..tensor import Tensor, TensorType, data_of, tensor_from, type_of
from .planner import Planner

MAX_PLANS = 512
MAX_CACHED_NBYTES = 512 * 2**20

# A call as its user made it: the function's name and options, and the tensors.
RawCall = tuple[tuple[Any, ...], tuple[Any, ...]]


# Oldest first. Only single dict operations touch it, so threads and forks need no lock.
_cache: dict[Hashable, Entry] = {}
_kernels.on_change.append(_cache.clear)
_calls = Calls(_cache, Target)
replay = _calls.replay


def compute(
    operator: Operator,
    tensors: Sequence[Tensor],
    rules: Rules,
    out: Array | None = None,
    call: RawCall | None = None,
    is_one_off: bool = False,
) -> list[Tensor]:
    """The operator's outputs. `out` takes the first one's elements.

    Give `call` if it alone decides the operator, so that `replay` can repeat it. The plan of a
    one-off is not kept.
    """
    types, arrays = tuple(map(type_of, tensors)), tuple(map(data_of, tensors))
    prepared = {i: arrays[i] for i in operator.prepared_inputs if i < len(arrays)}
    # Layers of one shape should not evict each other.
    key = operator, types, rules, *(a.reshape(-1)[:16].tobytes() for a in prepared.values())
    entry = _cache.get(key)
    results = None if entry is None else _run(operator, entry, arrays, out)
    if entry is None or results is None:  # new, or its weights were written to since
        with StandardFloats():
            entry = _make_entry(operator, types, prepared, rules)
        _remember(None if is_one_off else key, entry)
        results = _run(operator, entry, arrays, out)
    if results is None:
        raise InvalidParameterError(f"{operator.name}: the weights changed during the call")
    if call is not None and list(map(id, call[1])) == list(map(id, tensors)):
        _remember(_calls.key(*call), entry)
    return results


def _run(
    operator: Operator, entry: Entry, arrays: tuple[Array, ...], out: Array | None
) -> list[Tensor] | None:
    type = entry.first_output
    written = destination(operator.name, out, type.buffer_shape, type.storage, arrays)
    results = entry.launch(arrays, written)
    if results is not None:
        first = deliver(written, out)
        if type.is_quantized and out is not None:  # codes are a plain view in the machine's order
            first = np.asarray(out, type.storage).view()
        results[0] = tensor_from(first, type)
    return results


def _make_entry(
    operator: Operator, types: tuple[TensorType, ...], prepared: dict[int, Array], rules: Rules
) -> Entry:
    # Packed bytes that own their memory were made by xnnq, and nobody else can write to them.
    snapshots: dict[int, Any] = {
        index: array if types[index].is_packed and array.base is None else array.tobytes()
        for index, array in prepared.items()
    }
    arguments = [Value(None, "", type, "external") for type in types]
    inputs = list(arguments)
    for index, snapshot in snapshots.items():
        data = np.frombuffer(snapshot, types[index].storage).reshape(types[index].buffer_shape)
        inputs[index] = Value(None, "", types[index], "static", data)
    operator.validate(operands_of(inputs))
    outputs = tuple(Value(None, "", type) for type in operator.infer(types))
    planner = Planner([Node(operator, tuple(inputs), outputs)], arguments, outputs, rules)
    plan = planner.plan([type.shape for type in types])
    nbytes = operator.held_nbytes + 2 * sum(map(len, snapshots.values()))  # they are packed too
    nbytes += 4 * sum(t.scale.nbytes for t in (*types, outputs[0].type) if t.axis is not None)
    return Entry(plan.launcher(snapshots), outputs[0].type, plan.workspace_nbytes, nbytes)


def _remember(key: Hashable | None, entry: Entry) -> None:
    if key is None or entry.nbytes > MAX_CACHED_NBYTES:
        return
    _cache[key] = entry
    if len(_cache) <= MAX_PLANS and not entry.nbytes:
        return
    entries = _cache.copy()
    count, nbytes = len(entries), sum(kept.nbytes for kept in entries.values())
    for oldest_key, oldest in entries.items():
        if count <= MAX_PLANS * 3 // 4 and nbytes <= MAX_CACHED_NBYTES:
            break
        _cache.pop(oldest_key, None)
        count, nbytes = count - 1, nbytes - oldest.nbytes
