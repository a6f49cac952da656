"""Operators with weights."""

from typing import Any

from ..arrays import Array, as_floats
from ..errors import InvalidParameterError
from ..graph import Value
from ..graph.eager import replay
from ..ops.dynamic_product import DynamicProduct, is_dynamic_product
from ..ops.fully_connected import FullyConnected
from ..ops.lstm import Lstm
from ..ops.lstm_weights import LSTMWeights
from ..ops.output import Activation, output_options
from ..targets import TargetLike
from ..tensor import QTensor
from .dispatch import TensorLike, apply, as_argument, is_untyped, type_of_argument


def fully_connected(
    x: TensorLike,
    weights: TensorLike,
    bias: TensorLike | None = None,
    *,
    scale: float | None = None,
    zero_point: int | None = None,
    activation: Activation = None,
    target: TargetLike = None,
    out: Array | None = None,
    name: str | None = None,
) -> Any:
    """Return x @ weights.T + bias, for x [..., in] and weights [out, in].

    A quantized x gives a result of its own dtype, and needs the output's `scale`. Its bias is real
    values, or int32 codes at input scale * weight scale. A float or dynamically quantized x with
    qcint8, qcint4 or qbint4 weights gives float32.
    """
    op = "fully_connected"
    tensors = (x, weights) if bias is None else (x, weights, bias)
    call = (op, scale, zero_point, activation, target), tensors
    if results := replay(*call, out):
        return results[0]
    first = as_argument(op, "x", as_floats(op, "x", x) if is_untyped(x) else x)
    arguments = [first, as_argument(op, "weights", weights, first)]
    is_dynamic = is_dynamic_product(*(type_of_argument(given).dtype for given in arguments))
    if bias is not None:
        is_real = is_dynamic and is_untyped(bias)
        arguments.append(
            as_argument(op, "bias", as_floats(op, "bias", bias) if is_real else bias, first)
        )
    output = output_options(op, scale, zero_point, activation)
    operator = DynamicProduct(output) if is_dynamic else FullyConnected(output)
    return apply(operator, arguments, target, out, name, call)[0]


def lstm(
    x: QTensor | Value,
    hidden: QTensor | Value,
    cell: QTensor | Value,
    weights: LSTMWeights,
    *,
    time_major: bool = False,
    target: TargetLike = None,
    name: str | None = None,
) -> tuple[Any, Any, Any]:
    """Run an integer LSTM over a sequence. Return every step's output, the last one, and the cell.

    x is qint8 [batch, steps, input], or [steps, batch, input] if `time_major`. `hidden` is qint8
    [batch, output], and also gives the outputs their parameters. `cell` is qint16 [batch, units],
    with a power of two from 2**-15 to 2**-9 as its scale.
    """
    if not isinstance(weights, LSTMWeights):
        raise InvalidParameterError(
            f"lstm: weights is a {type(weights).__name__}, and must be LSTMWeights"
        )
    given = {"x": x, "hidden": hidden, "cell": cell}
    arguments = [as_argument("lstm", label, tensor) for label, tensor in given.items()]
    outputs, hidden, cell = apply(Lstm(weights, bool(time_major)), arguments, target, None, name)
    return outputs, hidden, cell
