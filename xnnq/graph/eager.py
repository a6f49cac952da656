"""Runs one operator at once, as a graph of one node, and remembers the plan."""

from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np

from .. import _kernels
from ..arrays import Array, aligned_empty, deliver, destination
from ..ops.base import Operator
from ..targets import Rules
from ..tensor import Tensor, TensorType, data_of, tensor_from, type_of
from .planner import Plan, Planner
from .values import Node, Value, operands_of

MAX_PLANS = 256
MAX_CACHED_NBYTES = 256 * 2**20

_NO_WORKSPACE = np.empty(0, np.uint8)


class _Entry(NamedTuple):
    plan: Plan
    constants: list[bytes]  # as they were when the plan was made
    nbytes: int


# Oldest first. Only single dict operations touch it, so threads and forks need no lock.
_cache: dict[Hashable, _Entry] = {}


def compute(
    operator: Operator, tensors: Sequence[Tensor], rules: Rules, out: Array | None = None
) -> list[Tensor]:
    """The operator's outputs. `out` takes the first one's elements."""
    arrays = list(map(data_of, tensors))
    plan = _plan_for(operator, tuple(map(type_of, tensors)), arrays, rules)
    types = plan.output_types
    results = [destination(operator.name, out, types[0].shape, types[0].storage, arrays)]
    if len(types) > 1:
        results += [np.empty(type.shape, type.storage) for type in types[1:]]
    nbytes = plan.workspace_nbytes
    plan.run([*arrays, *results, aligned_empty((nbytes,)) if nbytes else _NO_WORKSPACE])
    results[0] = deliver(results[0], out)
    return list(map(tensor_from, results, types))


def _plan_for(
    operator: Operator, types: tuple[TensorType, ...], arrays: list[Array], rules: Rules
) -> Plan:
    key: Hashable = (operator, types, rules, _kernels.variant)
    prepared = {i: arrays[i] for i in operator.prepared_inputs if i < len(arrays)}
    if prepared:  # layers of one shape should not evict each other
        key = key, *(array.reshape(-1)[:16].tobytes() for array in prepared.values())
    entry = _cache.get(key)
    if entry is None or not all(map(_is_unchanged, entry.constants, prepared.values())):
        entry = _make_entry(operator, types, prepared, rules)
        _remember(key, entry)
    return entry.plan


def _is_unchanged(snapshot: bytes, array: Any) -> bool:
    # The caller may write to weights between calls. startswith compares without a copy.
    return snapshot.startswith(array)


def _make_entry(
    operator: Operator, types: tuple[TensorType, ...], prepared: dict[int, Array], rules: Rules
) -> _Entry:
    snapshots = {index: array.tobytes() for index, array in prepared.items()}
    arguments = [Value(None, "", type, "external") for type in types]
    inputs = list(arguments)
    for index, snapshot in snapshots.items():
        data = np.frombuffer(snapshot, types[index].storage).reshape(types[index].shape)
        inputs[index] = Value(None, "", types[index], "static", data)
    operator.validate(operands_of(inputs))
    outputs = tuple(Value(None, "", type) for type in operator.infer(types))
    planner = Planner([Node(operator, tuple(inputs), outputs)], arguments, outputs, rules)
    constants = list(snapshots.values())
    nbytes = 2 * sum(map(len, constants))  # the snapshot, and its packed form
    return _Entry(planner.plan([type.shape for type in types]), constants, nbytes)


def _remember(key: Hashable, entry: _Entry) -> None:
    if entry.nbytes > MAX_CACHED_NBYTES:
        return
    _cache[key] = entry
    entries = list(_cache.copy().items())
    count, nbytes = len(entries), sum(kept.nbytes for _, kept in entries)
    for oldest_key, oldest in entries:
        if count <= MAX_PLANS and nbytes <= MAX_CACHED_NBYTES:
            break
        _cache.pop(oldest_key, None)
        count, nbytes = count - 1, nbytes - oldest.nbytes
