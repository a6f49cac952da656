"""Many cases in one call: tensors with a new first axis, and a thread for each share of them."""

from collections.abc import Sequence

import numpy as np

from .._kernels.cases import Cases
from .._kernels.scheduler import run_step
from ..arrays import Array, require_rank
from ..errors import InvalidParameterError
from ..ops.base import require_unpacked
from ..targets import Rules
from ..tensor import Tensor, TensorType, tensor_from
from .feeding import require_shape, stored_elements
from .planner import Plan
from .values import Value


def stacked_elements(op: str, value: Value, argument: object, rules: Rules) -> Array:
    stacked = Value(None, value.name, _stacked(op, value.type, None))
    array = stored_elements(op, stacked, argument, rules)
    require_shape(op, stacked, array.shape)
    return array


def run_cases(
    plan: Plan, inputs: Sequence[Array], state: Sequence[Array], count: int, threads: int
) -> list[Tensor]:
    returned = plan.output_types[: len(plan.output_types) - len(state)]
    types = [_stacked("run_many", type, count) for type in returned]
    results = [np.empty(type.shape, type.storage) for type in types]
    buffers = [
        *((array, True) for array in inputs),
        *((array, False) for array in state),
        *((array, True) for array in results),
        *[None] * (len(state) + 1),  # the updates, and the workspace
    ]
    refused = np.full(count, -1, np.int64)
    if run_step(Cases(plan.program, buffers, count), [], [refused], threads):
        case = int(np.argmax(refused >= 0))
        raise InvalidParameterError(f"run_many: case {case}: {plan.refusals[refused[case]]}")
    return list(map(tensor_from, results, types))


def _stacked(op: str, type: TensorType, count: int | None) -> TensorType:
    require_unpacked(op, type)
    require_rank(op, f"a stack of {type}", len(type.shape) + 1)
    axis = None if type.axis is None else type.axis + 1
    return TensorType(type.dtype, (count, *type.shape), type.scale, type.zero_point, axis=axis)
