"""Many cases in one call: tensors with a new first axis, and a thread for each share of them."""

from collections.abc import Sequence
from functools import lru_cache
from time import perf_counter

import numpy as np

from .._kernels.engine.cases import Cases
from .._kernels.engine.scheduler import Program, run_step
from .._kernels.threads import current as usable_threads
from .._support.arrays import Array, Shape, require_rank
from .._support.errors import InvalidParameterError
from ..graph.values import Value
from ..ops.base import require_unpacked
from ..targets import Rules
from ..tensor import Tensor, TensorType, tensor_from
from .feeding import require_shape, stored_elements
from .plan import Plan
from .rows import BLOCK_CASES
from .saturation import RangeWatch

_BATCH_SECONDS = 0.1
_GUESSED_SLOWNESS = 4


def stacked_elements(
    op: str, value: Value, argument: object, rules: Rules, ranges: RangeWatch
) -> Array:
    stacked = _stacked_input(op, value.name, value.type)
    array = stored_elements(op, stacked, argument, rules, ranges)
    require_shape(op, stacked, array.shape)
    return array


def run_cases(
    plan: Plan,
    block: Plan | None,
    inputs: Sequence[Array],
    state: Sequence[Array],
    count: int,
    threads: int,
) -> list[Tensor]:
    """`block` is the plan for `BLOCK_CASES` cases at once, if there is one."""
    returned = plan.output_types[: len(plan.output_types) - len(state)]
    types = [_stacked("run_many", type, count) for type in returned]
    results = [np.empty(type.shape, type.storage) for type in types]
    refused = np.empty(count, np.int64)
    buffers: list[tuple[Array, bool] | None] = [(array, True) for array in inputs]
    buffers += [(array, False) for array in state]
    buffers += [(array, True) for array in results]
    buffers += [None] * (len(state) + 1)  # the updates, and the workspace

    def run_from(start: int, program: Program, together: int, threads: int) -> int:
        """Returns where it stops: at a batch with a refusal, or where too few cases are left."""
        # Python looks for Ctrl-C between batches, and the scheduler within a long case. A batch's
        # size is first a guess, and then measured.
        each, workers = _GUESSED_SLOWNESS * 1e-9 * program.nanoseconds, usable_threads(threads)
        while left := (count - start) // together:
            size = min(workers * max(int(_BATCH_SECONDS / max(each, 1e-9)), 1), left)
            began, step = perf_counter(), Cases(program, buffers, start, size, together)
            if run_step(step, [], [refused], threads):
                break
            start, each = start + size * together, (perf_counter() - began) / -(-size // workers)
        return start

    start = 0 if block is None else run_from(0, block.program, BLOCK_CASES, threads)
    if (start := run_from(start, plan.program, 1, threads)) < count:
        # Threads all stop at any refusal, so only one thread is sure to meet the first.
        start = run_from(start, plan.program, 1, threads=1)
        tile = int(np.argmax(refused >= 0))
        raise InvalidParameterError(
            f"run_many: case {start + tile}: {plan.refusals[refused[tile]]}"
        )
    return list(map(tensor_from, results, types))


def common_elements(value: Value, stacked: Array) -> Shape:
    """Of an input that gives a shape."""
    if len(stacked) == 0 or (stacked != stacked[0]).any():
        raise InvalidParameterError(
            f"run_many: input {value.name!r} gives a shape, and its {len(stacked)} cases must be "
            f"at least 1, and all the same"
        )
    return tuple(stacked[0].ravel().tolist())


@lru_cache(maxsize=16)
def _stacked_input(op: str, name: str, type: TensorType) -> Value:
    return Value(None, name, _stacked(op, type, None))


@lru_cache(maxsize=16)
def _stacked(op: str, type: TensorType, count: int | None) -> TensorType:
    require_unpacked(op, type)
    require_rank(op, f"a stack of {type}", len(type.shape) + 1)
    shape = (count, *type.shape)
    if type.axis is None:
        return type.with_shape(shape)
    return TensorType(type.dtype, shape, type.scale, type.zero_point, axis=type.axis + 1)
