"""Small calls of awkward sizes that between them reach every kernel. Each yields its results."""

from functools import partial
from itertools import cycle, product

import numpy as np

import xnnq
from xnnq import fixedpoint
from xnnq._support.arrays import bfloat16
from xnnq.functional.dispatch import apply, apply_to_one
from xnnq.ops.movement.gathering import ScatterNd
from xnnq.ops.nn.lstm_float import DynamicLstm
from xnnq.ops.nn.pooling import Pool
from xnnq.ops.output import OutputOptions
from xnnq.quantization.checkpoints.gguf import rounded_blocks
from xnnq.tensor import gptq

from ..support.checks import TARGETS, random_integers
from ..support.computed import PARTS, with_inputs
from ..support.lstm import GATES, random_layer, run_layer, tensor_of, weights_of
from ..support.networks import image_network, images

WORKLOADS = {}  # each with the kernel classes that it must reach

LENGTHS = (1, 63, 65, 8257)
DTYPES = ("fp32", "qint8", "quint8", "qint16")


def reaches(names):
    def register(workload):
        WORKLOADS[workload] = set(names.split())
        return workload

    return register


def data(rng, shape, dtype="fp32", **options):
    reals = rng.standard_normal(shape, np.float32)
    return reals if dtype == "fp32" else xnnq.quantize(reals, dtype, **options)


def layer(function, rng, x, shape, axis=0, computed="", **options):
    bias = data(rng, shape[axis])
    if computed:
        function = partial(with_inputs, function, computed)
        if not isinstance(x, np.ndarray):
            bias = (bias * 999).astype(np.int64 if x.dtype == "qint16" else np.int32)
    if isinstance(x, np.ndarray):
        return function(x, data(rng, shape), bias, **options)
    # Unsigned weights have a zero point, which takes other paths.
    is_unsigned = x.dtype == "quint8"
    weights = data(rng, shape, "quint8") if is_unsigned else data(rng, shape, "qcint8", axis=axis)
    return function(x, weights, bias, scale=0.2, **options)


@reaches(
    "quantize.convert.Quantize quantize.convert.Dequantize quantize.convert.Requantize "
    "quantize.nibbles.Nibbles"
)
def conversions(rng):
    for length in LENGTHS:
        x = data(rng, (3, length))
        for dtype in (*DTYPES[1:], "qint32"):
            q = xnnq.quantize(x, dtype, scale=0.1)
            yield from (q.dequantize(), xnnq.quantize(q, scale=0.3, target="tflite"))
        for axis, dtype in product((0, 1), ("qcint8", "qcint4")):
            yield xnnq.quantize(x.astype(np.float16), dtype, axis=axis).dequantize()


@reaches(
    "quantize.convert.QuantizeInFloat64 quantize.convert.DequantizeOffsetLast "
    "output_stage.rescale.ByChannel"
)
def leftovers(rng):
    target = {"target": "tflite_optimized"}
    for length, dtype in product(LENGTHS, DTYPES[1:]):
        q = xnnq.quantize(data(rng, (3, length)), dtype, **target)
        yield from (xnnq.dequantize(q, **target), xnnq.add(q, q, **target))
        yield xnnq.quantize(q, scale=0.3, **target)
    for channels, dtype in product((9, 20, 70), DTYPES[1:]):
        x = data(rng, (2, 5, 4, channels), dtype)
        yield layer(xnnq.depthwise_conv2d, rng, x, (1, 3, 3, channels), 3, **target)
        yield layer(xnnq.transpose_conv2d, rng, x, (channels, 3, 3, channels), stride=2, **target)
        yield xnnq.mean(x, (1, 2), keepdims=True, **target)


@reaches("quantize.convert.DequantizeFused")
def arm64_roundings(rng):
    for target, dtype in product(("tflite_optimized_arm64", "xnnpack_arm64_a53"), DTYPES[1:3]):
        for channels in (1, 8, 67):
            x, options = data(rng, (2, 3, 5, channels), dtype), {"target": target}
            yield from (xnnq.dequantize(x, **options), xnnq.hard_swish(x, **options))
            yield from (xnnq.softmax(x, **options), xnnq.log_softmax(x, **options))
            yield from (xnnq.mean(x, 1, **options), xnnq.resize_bilinear(x, (4, 7), **options))
            yield layer(xnnq.conv2d, rng, x, (channels, 1, 1, channels), **options)
    for sizes in LSTM_SIZES:
        yield from run_layer(random_layer(1, sizes, projection=True, norm=True), "tflite_arm64")


@reaches(
    "elementwise.elementary.Elementary elementwise.quotients.AtLeast "
    "elementwise.quotients.IntegerQuotients elementwise.quotients.FloatQuotients "
    "elementwise.quotients.CodeQuotients reduce.softmax.LogSoftmax reduce.softmax.L2Normalize"
)
def elementary_functions(rng):
    for length in LENGTHS:
        x, counts = data(rng, (3, length)), rng.integers(1, 100, length)
        yield from (xnnq.exp(x), xnnq.sin(x.astype(np.float16)), xnnq.remainder(x, 0.3))
        yield from (xnnq.floor_divide(n[::-1], n) for n in (counts, counts.astype(np.int32)))
        for storage in (np.int8, np.uint8, np.int16):
            q = xnnq.QTensor(counts.astype(storage), 0.1, int(storage is np.uint8))
            yield xnnq.sqrt(q)
            yield xnnq.divide(q, xnnq.QTensor(q.codes, 0.1), scale=0.01, target="tflite")
        for rows in (x, data(rng, (3, length), "qint8")):
            yield xnnq.l2_normalize(rows)
            yield from (xnnq.log_softmax(rows, target=name) for name in ("tflite", "xnnpack"))


@reaches("movement.gather.Scatter")
def scattering(rng):
    for width in LENGTHS:
        tensors = data(rng, (4, width)), np.int64([[-1], [0]]), data(rng, (2, width))
        yield apply(ScatterNd(), tensors, None, None, None)[0]


@reaches("reduce.layer_norm.LayerNorm")
def layer_norms(rng):
    for length in LENGTHS:
        x, row = data(rng, (3, length)), data(rng, (length,))
        yield from (xnnq.layer_norm(x), xnnq.layer_norm(x, row, row.copy()), xnnq.erf(x))


@reaches("quantize.ranges.Ranges quantize.ranges.ScaleSearch")
def choosing_scales(rng):
    for length, storage in product((1, 17, 261), (np.float32, np.float16, bfloat16())):
        x = data(rng, (3, length)).astype(storage)
        yield xnnq.quantize(x, "qcint8", axis=0, method="mse").scale
    yield xnnq.quantize(data(rng, (3, 96)), "qbint4", method="mse").dequantize()


@reaches("quantize.blocks.WeightedSearch quantize.blocks.RoundBlocks")
def weighing_columns(rng):
    for width in 1, 17, 96:
        x = data(rng, (3, width))
        yield xnnq.quantize(x, "qcint4", axis=0, hessian=rng.random(width)).scale
    yield rounded_blocks(x, np.float32(rng.random((3, 3)) - 0.5), (-8, 7), None)


@reaches("quantize.gptq.RoundColumns")
def rounding_with_feedback(rng):
    for rows, columns, blocks in (1, 1, 1), (17, 9, 1), (5, 64, 2):
        x = rng.integers(-3, 4, (2, 80, columns)).astype(float)
        factors = gptq.factored(x.swapaxes(1, 2) @ x + np.eye(columns))
        scales = 0.1 + rng.random((2, rows, blocks))
        yield from gptq.rounded(data(rng, (2, rows, columns)), factors, scales, 0, 15, 8)


@reaches(
    "quantize.dynamic.QuantizeRows quantize.dynamic.DequantizeRows quantize.dynamic.Interleave"
)
def dynamic_rows(rng):
    for shape in (1, 1), (3, 33), (8, 65), (5, 131):
        for dtype in ("qdint8", "qduint8", "qpint8"):
            yield data(rng, shape, dtype).dequantize()
        yield xnnq.quantize(data(rng, shape).astype(np.float16), "qdint8")
        yield data(rng, shape, "qpint8", packing=(4, 16, 2)).dequantize()


@reaches("quantize.dynamic.RoundBlocks")
def rows_as_onnx_runtime_rounds_them(rng):
    for rows, depth in (1, 1), (3, 33), (5, 131):
        for dtype in ("qcint4", "qcint8"):
            weights = xnnq.quantize(data(rng, (7, depth)), dtype, axis=0, symmetric=True)
            yield xnnq.fully_connected(data(rng, (rows, depth)), weights, target="onnxruntime")


@reaches(
    "elementwise.binary_float.OnFloats elementwise.binary_float.ThroughFloat "
    "elementwise.binary_codes.OnCodes elementwise.binary_int32.OnInt32 "
    "elementwise.binary_fast.FastAdd elementwise.binary_fast.FastMultiply "
    "elementwise.binary_fast.ShortAdd elementwise.tables.Extreme elementwise.lookup.Lookup "
    "elementwise.binary_fast.TiedAdd elementwise.binary_codes.FloatAdd"
)
def binary_operators(rng):
    for length in LENGTHS:
        q, wide = data(rng, (3, length), "qint8"), data(rng, length, "qint16")
        x, words = data(rng, (3, length)), random_integers(rng, np.int32, length)
        for target, function in product(TARGETS[::2], (xnnq.add, xnnq.multiply)):
            yield function(q, q[::-1], scale=0.03141, target=target)
        yield xnnq.add(q, q[::-1], scale=2 * q.scale)
        round_scales = xnnq.QTensor(q.codes, 0.05, 3), xnnq.QTensor(q.codes[::-1], 0.04, -7)
        yield from (xnnq.add(*round_scales, scale=0.08, target=t) for t in ("reference", "tflite"))
        for other in (x[0], x[:, :1], x[0, 0]):
            yield xnnq.add(x, other)
        for tensor in (x.astype(np.float16), x.astype(bfloat16()), words, q):
            yield xnnq.modulus(tensor, tensor[::-1])
        for tensor in (q, wide):
            yield xnnq.maximum(tensor, tensor, scale=tensor.scale, zero_point=tensor.zero_point)
        yield xnnq.add(wide, wide)
    # Rows that are spread out in scratch memory, of every width that has a way of its own.
    for width in (1, 3, 7, 13, 31, 63, 67, 131, 2047, 2049):
        x = data(rng, (3, 4200 // width, width))
        yield from (xnnq.add(x, x[:, :1]), xnnq.add(x[..., :1], x[0, 0]))
    codes = xnnq.QTensor(random_integers(rng, np.int8, 2**17 + 1), 0.1)
    yield xnnq.atan2(codes, codes[::-1])


@reaches(
    "elementwise.binary_int64.OnInt64 elementwise.binary_int64.OnBools engine.elementwise.Looped"
)
def integers_and_states(rng):
    for length in LENGTHS:
        wide = random_integers(rng, np.int64, (3, length))
        yield from (xnnq.add(wide, wide[0]), xnnq.modulus(wide, wide[::-1]))
        yield xnnq.bitwise_xor(wide > 0, wide[0] > 0)
        graph = xnnq.Graph()
        total = graph.state("total", data(rng, length))
        graph.output("before", total)
        graph.update(total, xnnq.add(total, graph.input("x", (length,))))
        runtime = graph.compile()
        yield from (runtime.run(data(rng, length))["before"] for _ in range(2))


@reaches("elementwise.unary_float.UnaryFloat elementwise.tables.Table")
def unary_operators(rng):
    for length, dtype in product((1, 65, 4163), DTYPES):
        yield xnnq.relu(data(rng, length, dtype))
    for length, function in product((1, 65), (xnnq.sigmoid, xnnq.tanh, xnnq.hard_swish, xnnq.gelu)):
        yield function(data(rng, length))
    for storage in (np.int8, np.int16):  # both ends of a table
        yield xnnq.relu(xnnq.QTensor(np.array([0, -1], storage), 0.1))


@reaches(
    "fixedpoint.activation.Activation fixedpoint.arithmetic.Arithmetic "
    "fixedpoint.logarithms.LeadingZeros fixedpoint.logarithms.CheckedLog2 "
    "fixedpoint.logarithms.InverseSquareRoot fixedpoint.multiplier.QuantizeMultiplier "
    "fixedpoint.multiplier.Multiply fixedpoint.multiplier.MultiplyWide "
    "fixedpoint.normalization.LayerNorm fixedpoint.row_sums.RowSums"
)
def fixed_point(rng):
    for length in LENGTHS:
        x, words = random_integers(rng, np.int16, (3, length)), rng.integers(1, 2**31, length)
        words, reals = words.astype(np.int32), rng.uniform(0.01, 9, length)
        yield from (fixedpoint.tanh(x), fixedpoint.sigmoid(x), fixedpoint.one_minus(x))
        yield fixedpoint.exp_on_negative_values(np.minimum(x, 0), 4)
        yield fixedpoint.saturating_rounding_doubling_high_mul(x, x[0])
        yield fixedpoint.cwise_product_accumulate(x, x[0], x, 2**30, -15)
        yield fixedpoint.cwise_mul_requantize(x, x, 2**30, -20)
        for storage in (np.int8, np.int16, np.int32, np.int64):
            yield fixedpoint.count_leading_zeros(words.astype(storage))
        yield from fixedpoint.inv_sqrt_quantized_multiplier(words)
        yield from (*fixedpoint.checked_log2(reals), *fixedpoint.quantize_multiplier(reals))
        yield fixedpoint.multiply_by_quantized_multiplier(words, words, words % 8)
        yield fixedpoint.multiply_by_quantized_multiplier(
            words.astype(np.int64), 2**30, -3, rounding="q15"
        )
        for multiplier in (2**30, words):
            yield fixedpoint.layer_norm(np.tile(x, (6, 1)), x[0], 7, multiplier, -14)
        yield fixedpoint.row_sum_accumulate(None, x.astype(np.int8), 3)


@reaches("engine.scheduler.Fill movement.strided.CopyRows movement.shuffle.Shuffle")
def copies(rng):
    for width in (1, 2, 3, 5, 8, 15, 16, 31, 70, 200):
        x = xnnq.QTensor(random_integers(rng, np.int8, (2, 515, width + 1)), 1.0)
        yield from (x[..., 1:], x[::-1, ::-1, :width], x[:, ::2])
        yield xnnq.concatenate([x, x[..., :width], x[..., :1]], -1)
        yield xnnq.pad(x, [(0, 1), (1, 0), (2, 1)])


@reaches("movement.transpose.Transpose")
def transpositions(rng):
    for shape, dtype in product([(2, 17, 35), (1, 16, 16), (3, 3, 601), (2, 67, 5)], DTYPES):
        x = data(rng, shape, dtype)
        yield from (xnnq.transpose(x, (0, 2, 1)), xnnq.transpose(x, (2, 1, 0)))


@reaches(
    "gemm.float32.Pack gemm.float32.Gemm gemm.int8.Pack gemm.int8.Gemm "
    "output_stage.rescale.Rescale output_stage.sums.KeepSums output_stage.sums.JoinSums"
)
def products(rng):
    shapes = (1, 1, 1), (7, 33, 5), (50, 64, 65), (2, 131, 24), (301, 3, 47), (4, 2, 64)
    for (rows, depth, channels), dtype in product(shapes, DTYPES):
        x = data(rng, (rows, depth), dtype)
        yield layer(xnnq.fully_connected, rng, x, (channels, depth), target=TARGETS[rows % 5])
    # Sums that pass int32.
    x, weights = (np.full((n, 140_001), 127, np.int8) for n in (2, 3))
    yield fixedpoint.matmul_accumulate(np.zeros((2, 3), np.int16), x, weights, None, 2**30, -20)
    yield xnnq.fully_connected(xnnq.QTensor(x, 1.0), xnnq.QTensor(weights, 1.0), scale=1e8)


@reaches("one_row.int8.RowGemm one_row.int8.RowDepthwise")
def one_row_products(rng):
    for depth, channels in (1, 1), (33, 17), (64, 135), (3, 3100):
        x, image = data(rng, (1, depth), "qint8"), data(rng, (1, 3, 2, channels), "qint8")
        yield layer(xnnq.fully_connected, rng, x, (channels, depth))
        yield layer(xnnq.depthwise_conv2d, rng, image, (1, 3, 2, channels), 3, padding="valid")


@reaches("gemm.dynamic.Int4Gemm gemm.dynamic.FinishSums")
def dynamic_products(rng):
    for rows, depth, channels in (1, 1, 1), (7, 33, 5), (4, 64, 65), (5, 160, 24):
        for rows_dtype, dtype in product(("fp32", "qduint8", "qpint8"), ("qcint8", "qcint4")):
            weights = data(rng, (channels, depth), dtype, axis=0)
            yield xnnq.fully_connected(data(rng, (rows, depth), rows_dtype), weights)
    yield xnnq.fully_connected(data(rng, (3, 96)), data(rng, (67, 96), "qbint4"))


# The image's shape, the window, and the options.
WINDOWS = (
    ((1, 1, 1, 1), (1, 1), {}),
    ((2, 5, 7, 3), (3, 3), {"padding": "same"}),
    ((1, 6, 9, 17), (3, 3), {"stride": 2}),
    ((1, 8, 11, 2), (2, 5), {"stride": (3, 2), "padding": "same"}),
    ((1, 7, 6, 67), (3, 2), {"dilation": 2}),
    ((1, 41, 16, 5), (3, 3), {}),
    ((2, 3, 3, 64), (1, 1), {}),
)


@reaches("gemm.float32.Gemm gemm.int8.Gemm")
def convolutions(rng):
    for (shape, window, options), dtype in product(WINDOWS, DTYPES):
        weights = (shape[1] * 3, *window, shape[3])
        yield layer(xnnq.conv2d, rng, data(rng, shape, dtype), weights, **options)
    for shape, window, options in WINDOWS:  # a float x beside quantized weights
        weights = data(rng, (5, *window, shape[3]), "qcint8", axis=0)
        yield xnnq.conv2d(data(rng, shape), weights, **options)
    for dtype in DTYPES:  # in groups
        yield layer(xnnq.conv2d, rng, data(rng, (1, 4, 5, 9), dtype), (15, 2, 3, 3))


@reaches("shortcuts.small_weights.SmallGemm shortcuts.small_weights.SmallRow")
def products_of_small_weights(rng):
    for image, size in ((1, 1, 1, 35), 1), ((2, 5, 3, 35), 1), ((1, 4, 5, 17), 2):
        for largest in (4, 60):
            codes = rng.integers(-largest, largest, (61, size, size, image[3]), np.int8)
            codes[-1, -1, -1, -3:] = 127
            weights = xnnq.QTensor(codes, 0.01)
            yield xnnq.conv2d(data(rng, image, "qint8"), weights, padding="same", scale=0.3)


@reaches("shortcuts.winograd.Winograd")
def convolutions_by_winograd(rng):
    for shape, padding in ((2, 7, 9, 18), "same"), ((1, 10, 8, 16), "valid"):
        for dtype in ("qint8", "quint8"):
            x = data(rng, shape, dtype)
            yield layer(xnnq.conv2d, rng, x, (13, 3, 3, shape[3]), padding=padding)


@reaches(
    "gemm.depthwise.Depthwise gemm.float32.Gemm gemm.depthwise.PackBytes gemm.depthwise.PackFloats"
)
def depthwise_convolutions(rng):
    for (shape, window, options), dtype in product(WINDOWS, DTYPES):
        weights = (1, *window, shape[3] * (2 if shape[3] == 3 else 1))
        yield layer(xnnq.depthwise_conv2d, rng, data(rng, shape, dtype), weights, 3, **options)


@reaches("gemm.depthwise.Sliding")
def sliding_depthwise_convolutions(rng):
    for shape, stride, padding in (
        ((2, 5, 7, 16), 1, "same"),
        ((1, 9, 11, 48), 2, "valid"),
        ((1, 3, 4, 24), 1, "same"),
    ):
        for dtype in ("qint8", "qint16"):
            x, options = data(rng, shape, dtype), {"stride": stride, "padding": padding}
            yield layer(xnnq.depthwise_conv2d, rng, x, (1, 3, 3, shape[3]), 3, **options)


@reaches("gemm.float32.Gemm gemm.int8.Gemm movement.strided.CopyRows")
def transposed_convolutions(rng):
    for (shape, window, options), dtype in product(WINDOWS[:5], DTYPES):
        weights = (5, *window, shape[3])
        yield layer(xnnq.transpose_conv2d, rng, data(rng, shape, dtype), weights, **options)


@reaches(
    "gemm.float32.Pack gemm.int8.Pack gemm.depthwise.PackBytes gemm.depthwise.PackFloats "
    "output_stage.sums.JoinSums engine.scheduler.Fill"
)
def computed_weights(rng):
    cases = zip(product(WINDOWS[:5], DTYPES), cycle(PARTS))
    for ((shape, window, options), dtype), parts in cases:
        x, depth, options = data(rng, shape, dtype), shape[3], options | {"computed": parts}
        yield layer(xnnq.conv2d, rng, x, (65, *window, depth), **options)
        yield layer(xnnq.conv2d, rng, x, (2 * depth, *window, 1), **options)
        yield layer(xnnq.depthwise_conv2d, rng, x, (1, *window, 3 * depth), 3, **options)
        yield layer(xnnq.transpose_conv2d, rng, x, (5, *window, depth), **options)
    for dtype, parts in product(DTYPES, PARTS):  # in groups
        yield layer(xnnq.conv2d, rng, data(rng, (1, 4, 5, 9), dtype), (15, 2, 3, 3), computed=parts)


@reaches("reduce.pooling.Pool")
def pools(rng):
    for (shape, window, options), dtype in product(WINDOWS, DTYPES):
        x, padding = data(rng, shape, dtype), options.get("padding", "valid")
        for function in (xnnq.max_pool2d, xnnq.average_pool2d):
            yield function(x, window, stride=options.get("stride", 1), padding=padding)
    for is_max, dtype in product((True, False), DTYPES):  # with the options of ONNX
        pool = Pool(is_max, OutputOptions(), (3, 2), (2, 2), ((2, 1), (1, 1)), (2, 3), True, True)
        yield apply_to_one(pool, data(rng, (2, 6, 5, 67), dtype), None, None, None)


@reaches("movement.resize.Nearest movement.resize.Bilinear")
def resizes(rng):
    for shape, dtype in product([(1, 1, 1, 1), (2, 3, 5, 3), (1, 4, 9, 17), (1, 2, 2, 67)], DTYPES):
        x = data(rng, shape, dtype)
        for size, option in ((7, 4), "align_corners"), ((2, 37), "half_pixel_centers"):
            yield xnnq.resize_nearest_neighbor(x, size, **{option: True})
            for target in ("tflite", "xnnpack"):
                yield xnnq.resize_bilinear(x, size, target=target, **{option: True})


@reaches("reduce.reduction.Reduce")
def reductions(rng):
    for shape, dtype in product(
        [(1, 1, 1), (3, 5, 3), (2, 3, 67), (2, 131, 17), (1, 2, 515)], DTYPES
    ):
        x = data(rng, shape, dtype)
        for axis in range(3):
            yield from (xnnq.mean(x, axis), xnnq.argmax(x, axis))
        yield xnnq.mean(x, (0, 2), target="xnnpack")
    for columns, dtype in product((8, 9, 17, 32, 47, 2050), DTYPES):  # the last rows go together
        yield xnnq.mean(data(rng, (16, columns), dtype), 0)


@reaches(
    "reduce.serial.ReduceInt64 reduce.serial.ProductOfCodes reduce.serial.RunningSum "
    "reduce.serial.TopK reduce.byte_extremes.ByteExtremes"
)
def other_reductions(rng):
    for shape, axis in product([(1, 1), (35, 3), (2, 67)], (0, 1)):
        reals = data(rng, shape)
        for x in (reals, xnnq.quantize(reals), reals.astype(np.int16), reals.astype(np.int64)):
            options = {"scale": 1.0} if isinstance(x, xnnq.QTensor) else {}
            yield from (xnnq.min(x, axis), xnnq.prod(x, axis, **options), *xnnq.top_k(x, shape[1]))
        yield xnnq.cumsum(reals, axis, exclusive=True, reverse=bool(axis))


@reaches("elementwise.logic.Cast elementwise.logic.Compare elementwise.logic.Select")
def logic(rng):
    for length in LENGTHS[:3]:
        x = data(rng, length)
        for dtype in ("int64", "fp16", "int16", "bool", "fp32", "uint8"):
            x = xnnq.cast(x, dtype)
            yield xnnq.where(xnnq.less(x, x[::-1]), x, x[:1])
        yield xnnq.equal(data(rng, length, "qint8"), 0, target="tflite")


@reaches("reduce.softmax.Softmax")
def softmaxes(rng):
    for shape, dtype in product([(1, 1), (5, 3), (2, 16), (3, 67)], DTYPES):
        for target in ("tflite", "xnnpack"):
            yield xnnq.softmax(data(rng, shape, dtype), target=target)
    for storage, target in product((np.int8, np.int16), ("tflite", "xnnpack")):  # a table's end
        limits = np.iinfo(storage)
        ends = xnnq.QTensor(np.array([limits.min, limits.max], storage), 1e-6)
        yield xnnq.softmax(ends, target=target)


# Steps, batch, inputs, units and outputs.
LSTM_SIZES = (1, 1, 1, 1, 1), (53, 1, 3, 4, 2), (5, 27, 2, 33, 5), (2, 3, 70, 16, 67)
EXTRAS = {"peephole": True, "projection": True, "norm": True}


@reaches(
    "lstm.recurrence.Recurrence lstm.recurrence.Layer lstm.recurrence.ShortLayer "
    "lstm.integer.IntegerCell"
)
def integer_lstms(rng):
    for sizes in LSTM_SIZES:
        plain = random_layer(0, sizes)
        yield from run_layer(plain, "tflite_micro")
        yield from run_layer(random_layer(1, sizes, cifg=sizes[0] == 5, **EXTRAS))
        x, hidden = (data(rng, plain[name].shape, "qint16") for name in ("x", "h0"))
        yield from xnnq.lstm(x, hidden, tensor_of(plain, "c0"), weights_of(plain), time_major=True)


@reaches("lstm.recurrence.Recurrence lstm.recurrence.DynamicLayer lstm.float32.FloatCell")
def float_lstms(rng):
    for sizes, extras in product(LSTM_SIZES, ({}, EXTRAS)):
        shaped = random_layer(0, sizes, **extras)
        reals = {name: data(rng, np.shape(value)) for name, value in shaped.items()}
        gates = {
            name: xnnq.LSTMGate(
                *(reals[f"{part}_{g}"] for part in "wrb"),
                peephole=reals.get(f"p_{g}"),
                layer_norm=reals.get(f"ln_{g}"),
            )
            for g, name in GATES.items()
        }
        weights = xnnq.LSTMWeights(**gates, projection=reals.get("w_proj"))
        x = reals["x"].swapaxes(0, 1)
        yield from xnnq.lstm(x, reals["h0"], reals["c0"], weights)
        labels = [f"{g}_{part}_weights" for g in gates for part in ("input", "recurrent")]
        dynamic = DynamicLstm(weights, scales=tuple((k, 0.1) for k in (*labels, "projection")))
        yield from apply(
            dynamic, [np.array(x, order="C"), reals["h0"], reals["c0"]], None, None, None
        )
        graph = xnnq.Graph()  # calibration also keeps the values inside the layer
        graph.output(
            "y", xnnq.lstm(graph.input("x", x.shape), reals["h0"], reals["c0"], weights)[0]
        )
        yield from xnnq.calibrate(graph, [x]).ranges.values()


@reaches(
    "gemm.batches.Batched gemm.batches.PackingGemm "
    "one_row.computed.FloatsByColumns one_row.computed.BytesByRows"
)
def matmuls(rng):
    sizes = (1, 1, 1), (7, 19, 17), (3, 67, 65), (2, 16, 64), (1, 67, 65)
    for (rows, depth, columns), dtype, swaps in product(sizes, DTYPES, (False, True)):
        a = data(rng, (2, 1, depth, rows) if swaps else (2, 1, rows, depth), dtype)
        b = data(rng, (3, columns, depth) if swaps else (3, depth, columns), dtype)
        options = {"transpose_a": swaps, "transpose_b": swaps}
        yield xnnq.matmul(a, b, scale=None if dtype == "fp32" else 0.2, **options)
        if dtype == "fp32":
            yield xnnq.matmul(a, xnnq.quantize(b, symmetric=True), **options)


@reaches("lstm.svdf.Remember")
def svdfs(rng):
    for (filters, memory), dtype in product([(2, 1), (18, 7)], ("fp32", "qint8", "qint16")):
        narrow, scale = ("fp32", None) if dtype == "fp32" else ("qint8", 0.2)
        yield from xnnq.svdf(
            data(rng, (3, 5), narrow),
            data(rng, (3, filters * memory), dtype),
            data(rng, (filters, 5), narrow, symmetric=True),
            data(rng, (filters, memory), dtype, symmetric=True),
            rank=2,
            scale=scale,
        )


@reaches("movement.gather.Gather movement.gather.Window")
def picks(rng):
    for width in (1, 3, 4, 7, 9, 17, 33, 65):
        x = data(rng, (2, 70, width), "qint8")
        yield xnnq.take(x, [69, 0, 69], 1)
        yield xnnq.gather_nd(x, [[1, 69], [0, 0]])
        yield xnnq.pad(x, [(1, 1), (3, 69), (0, width - 1)], mode="reflect")
        yield xnnq.tile(x, (2, 1, 17))
        graph = xnnq.Graph()
        source = graph.input("x", x.shape, "qint8", scale=x.scale, zero_point=x.zero_point)
        graph.output("y", xnnq.slice(source, graph.input("at", (3,), "int64"), (1, 67, 1)))
        yield from (graph.compile().run(x, at)["y"] for at in ([0, 0, 0], [1, 3, width - 1]))


@reaches(
    "reduce.detection.DecodeBoxes reduce.detection.Suppress reduce.unpooling.PoolWithArgmax "
    "reduce.unpooling.Unpool"
)
def detections_and_unpooling(rng):
    for count, classes, labels, is_regular in product((1, 37), (1, 5), (1, 7), (False, True)):
        yield from xnnq.detection_postprocess(
            data(rng, (1, count, 5)), data(rng, (1, count, classes), "quint8"),
            1 + rng.random((count, 4)), num_classes=classes, max_detections=3, score_threshold=-9,
            max_classes_per_detection=labels, use_regular_nms=is_regular,
        )  # fmt: skip
    for channels, padding in product((1, 7, 17), ("same", "valid")):
        pooled = xnnq.max_pool2d_with_argmax(
            data(rng, (2, 5, 4, channels)), (2, 3), padding=padding
        )
        yield from (*pooled, xnnq.max_unpool2d(*pooled, (2, 3)))


@reaches("engine.control.Branch engine.control.Loop engine.control.PassOn movement.update.WriteBox")
def control_flow(rng):
    def step(i, x):
        row = xnnq.take(x, xnnq.reshape(i, (1,)), 0)
        starts = xnnq.stack([xnnq.add(i, 1), i])
        return xnnq.add(i, 1), xnnq.dynamic_update_slice(x, row[:, :3], starts)

    for passes in (0, 3, 4):
        yield from xnnq.while_loop(
            lambda i, x, n=passes: xnnq.less(i, n), step, [np.int32(0), data(rng, (4, 65), "qint8")]
        )
        yield xnnq.cond(passes == 3, xnnq.relu, xnnq.tanh, [data(rng, 63)])
        yield xnnq.dynamic_update_slice(data(rng, (3, 4, 5)), data(rng, (2, 3, 5)), [passes] * 3)


@reaches(
    "fused.rational.Rational fused.unsigned_codes.UnsignedCodes gemm.saturating.SaturatingGemm "
    "reduce.scaled_softmax.ScaledSoftmax"
)
def onnx_runtimes_rules(rng):
    target = xnnq.Target("onnxruntime", pairs="saturate")
    for length, dtype in product(LENGTHS, DTYPES[:3]):
        x = data(rng, (2, length), dtype)
        yield from (function(x, target=target) for function in (xnnq.tanh, xnnq.softmax))
        yield from (
            function(x, x, scale=1e-5 if dtype != "fp32" else None, target=target)
            for function in (xnnq.add, xnnq.multiply)
        )
    for depth, channels in product((1, 3, 16), (2, 17, 65)):
        x = data(rng, (2, 5, 4, depth), "qint8")
        yield layer(xnnq.conv2d, rng, x, (channels, 3, 3, depth), padding="same", target=target)
        yield layer(xnnq.fully_connected, rng, x, (channels, depth), target=target)
        centred = rng.integers(-100, 156, (channels, 1, 2, depth), np.int32)  # with zero points
        weights = xnnq.QTensor(centred, np.ones(channels), axis=0)
        yield xnnq.conv2d(x, weights, scale=9.0)


@reaches("engine.cases.Cases engine.scheduler.Copy quantize.histogram.Histogram")
def graphs(rng):
    graph = image_network()
    graph.output("same", graph.inputs["x"])
    for count in (1, 7):
        calibration = xnnq.calibrate(graph, images(count))
        runtime = xnnq.quantize_graph(graph, calibration, method="mse").compile()
        yield from runtime.run_many(images(count)[:, None]).values()
        yield from runtime.run(images(count)).values()
