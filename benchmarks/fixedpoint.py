"""The fixed-point library on 2**20 elements, and the LSTM."""

from collections.abc import Callable
from functools import partial

import numpy as np

import xnnq
from tests.support.lstm import random_layer, tensor_of, weights_of
from tests.support.models import ModelBuilder, lstm_model
from xnnq import fixedpoint

from .harness import Contender, Race
from .peers import LITERT_MODES, litert_end_to_end, litert_kernels, pytorch

SIZE = 2**20


def random_integers(dtype: type, shape: int | tuple[int, ...]) -> np.ndarray:
    return np.random.default_rng(0).integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype)


def beside_a_copy(function: Callable[..., object], dtype: type, *parameters: object) -> Race:
    x, out = random_integers(dtype, SIZE), np.empty(SIZE, dtype)
    return Race(
        Contender(lambda: function(x, *parameters, out=out)),
        {"copy": Contender(lambda: np.copyto(out, x), tolerance=None)},
    )


def tanh() -> Race:
    x, out = random_integers(np.int16, SIZE), np.empty(SIZE, np.int16)
    builder = ModelBuilder()
    source, result = (builder.tensor(np.int16, (SIZE,), scale) for scale in (2**-12, 2**-15))
    builder.operator("TANH", [source], [result])
    # LiteRT's optimized kernel is gemmlowp's, and its reference one interpolates a table.
    peers = litert_kernels(builder.finish([source], [result]), [x], "tflite_optimized", 16)
    del peers["XNNPACK"]  # which leaves int16 to LiteRT
    return Race(Contender(lambda: fixedpoint.tanh(x, out=out)), peers)


def layer_norm() -> Race:
    x, out = (
        random_integers(np.int16, (SIZE // 512, 512)) >> 3,
        np.empty((SIZE // 512, 512), np.int16),
    )
    weights, bias = random_integers(np.int16, 512), random_integers(np.int32, 512) >> 8
    # Scaled so that PyTorch's result is in the units of xnnq's codes.
    floats = [np.float32(a) for a in (x, weights / 8, bias / 8 / 1024)]

    def prepare(torch: object) -> Callable[[], object]:
        data, *affine = map(torch.from_numpy, floats)
        return partial(torch.nn.functional.layer_norm, data, (512,), *affine)

    ours = Contender(lambda: fixedpoint.layer_norm(x, weights, bias, 2**30, -14, out=out))
    copy = Contender(lambda: np.copyto(out, x), tolerance=None)
    return Race(ours, pytorch(prepare, 4) | {"copy": copy})


def lstm() -> Race:
    layer = random_layer(0, (100, 1, 128, 128, 128))
    layer["h0"][:], layer["c0"][:] = layer["h0_zero_point"], 0
    x, weights = tensor_of(layer, "x"), weights_of(layer)
    graph = xnnq.Graph("tflite")
    state = [graph.state(name, tensor_of(layer, name)) for name in ("h0", "c0")]
    source = graph.input("x", x.shape, x.dtype, scale=x.scale, zero_point=x.zero_point)
    outputs, *updates = xnnq.lstm(source, *state, weights, time_major=True)
    for old, new in zip(state, updates, strict=True):
        graph.update(old, new)
    graph.output("y", outputs)
    runtime, model = graph.compile(), lstm_model(layer)
    return Race(
        Contender(lambda: runtime.run(x)["y"]),
        {
            LITERT_MODES[m]: litert_end_to_end(m, model, layer["x"], 0)
            for m in ("tflite_optimized", "tflite")
        },
    )


RACES: dict[str, Callable[[], Race]] = {
    "quantized multiplier": partial(
        beside_a_copy, fixedpoint.multiply_by_quantized_multiplier, np.int32, 1518500250, -7
    ),
    "int16 high multiply": partial(
        beside_a_copy, fixedpoint.saturating_rounding_doubling_high_mul, np.int16, 12345
    ),
    "int16 tanh": tanh,
    "int16 layer norm, rows of 512": layer_norm,
    "LSTM, 100 steps of 128 units": lstm,
}
