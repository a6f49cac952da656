"""Outputs of gemmlowp's, NNAPI's and TFLite's own code."""

import re

import numpy as np
import pytest

from xnnq import fixedpoint

from ..support.checks import same


def check_groups(data, pattern, function, inputs, output="y"):
    groups = {key.split(".")[0] for key in data if re.fullmatch(rf"{pattern}\.\w+", key)}
    assert groups
    for group in groups:
        same(
            function(*(data[f"{group}.{name}"] for name in inputs.split())),
            data[f"{group}.{output}"],
        )


@pytest.mark.parametrize(
    ("file", "pattern", "function", "inputs"),
    [
        ("fixedpoint", r"srdhm\d+", "saturating_rounding_doubling_high_mul", "a b"),
        ("fixedpoint", r"half_sum\d+", "rounding_half_sum", "a b"),
        ("fixedpoint", r"rdbp\d+", "rounding_divide_by_pot", "x exponent"),
        ("fixedpoint", r"srmbp\d+", "saturating_rounding_multiply_by_pot", "x exponent"),
        ("fixedpoint", "clz32", "count_leading_zeros", "x"),
        ("layer_norm", r"c\d+", "layer_norm", "x weights bias multiplier shift variance_limit"),
        ("matmul", r"c\d+", "matmul_accumulate", "acc x weights bias multiplier shift zero_point"),
        ("matmul", r"rowsum\d+", "row_sum_accumulate", "bias weights scalar"),
        ("cwise", r"vbv\d+", "cwise_product_accumulate", "acc vector x multiplier shift"),
    ],
)
def test_groups(kernels, golden, file, pattern, function, inputs):
    check_groups(golden(file), pattern, getattr(fixedpoint, function), inputs)


def test_row_sums_without_a_bias(kernels, golden):
    def row_sums(weights, scalar):
        return fixedpoint.row_sum_accumulate(None, weights, scalar)

    check_groups(golden("matmul"), r"rowsum\d+", row_sums, "weights scalar", "y_no_bias")


def test_pairs(kernels, golden):
    data = golden("fixedpoint")
    actual = fixedpoint.inv_sqrt_quantized_multiplier(data["inv_sqrt.x"])
    same(actual, [data["inv_sqrt.multiplier"], data["inv_sqrt.shift"]])
    same(
        fixedpoint.checked_log2(data["checked_log2.x"]),
        [data["checked_log2.y"], data["checked_log2.ok"]],
    )


def test_activations(kernels, golden):
    data, bits = golden("activations"), np.arange(8)[:, None]
    same(fixedpoint.tanh(data["x"], bits[:7]), data["tanh"])
    same(fixedpoint.sigmoid(data["x"], bits[:7]), data["logistic"])
    same(fixedpoint.sigmoid(data["x"]), data["sigmoid"])
    same(fixedpoint.exp_on_negative_values(data["exp_x"], bits), data["exp"])


def test_elementwise_helpers(kernels, golden):
    data = golden("cwise")
    a, b = data["a"], data["b"]
    same(fixedpoint.cwise_add(a, b), data["add.y"])
    same(fixedpoint.one_minus(a), data["sub1.y"])
    same(fixedpoint.cwise_mul(a, b, data["mul16.shift"][:, None]), data["mul16.y"])
    *pair, zero_point = (data[f"mul8.{k}"][:, None] for k in ("multiplier", "shift", "zero_point"))
    same(fixedpoint.cwise_mul_requantize(a, b, *pair, -zero_point), data["mul8.y"])
    same(fixedpoint.cwise_mul_requantize(a, b, *pair, zero_point), data["mul8.y_tflite"])
    for group in ("clip8", "clip16"):
        same(
            fixedpoint.cwise_clip(data[f"{group}.x"], data[f"{group}.limit"][:, None]),
            data[f"{group}.y"],
        )
