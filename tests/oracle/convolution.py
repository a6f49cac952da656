"""Convolutions by their definitions, on NumPy arrays of int64 or float64."""

import numpy as np


def convolve(x, weights, stride=(1, 1), widths=((0, 0), (0, 0)), dilation=(1, 1)):
    """x is NHWC and weights are OHWI. There are as many groups as x has times I channels."""
    padded = np.pad(x, [(0, 0), *widths, (0, 0)])
    outputs, height, width, depth = weights.shape
    groups = x.shape[3] // depth
    rows = (padded.shape[1] - (height - 1) * dilation[0] - 1) // stride[0] + 1
    columns = (padded.shape[2] - (width - 1) * dilation[1] - 1) // stride[1] + 1
    y = np.zeros((len(x), rows, columns, groups, outputs // groups), x.dtype)
    for i, j in np.ndindex(height, width):
        seen = padded[:, i * dilation[0] :: stride[0], j * dilation[1] :: stride[1]]
        seen = seen[:, :rows, :columns].reshape(*y.shape[:4], depth)
        y += np.einsum("nhwgi,goi->nhwgo", seen, weights[:, i, j].reshape(groups, -1, depth))
    return y.reshape(*y.shape[:3], outputs)


def scatter(x, weights, stride, dilation):
    """The transposed convolution, with nothing cut off."""
    sides = [
        (x.shape[1 + k] - 1) * stride[k] + (weights.shape[1 + k] - 1) * dilation[k] + 1
        for k in (0, 1)
    ]
    y = np.zeros((len(x), *sides, len(weights)), x.dtype)
    for row, column, i, j in np.ndindex(*x.shape[1:3], *weights.shape[1:3]):
        place = row * stride[0] + i * dilation[0], column * stride[1] + j * dilation[1]
        y[:, place[0], place[1]] += x[:, row, column] @ weights[:, i, j].T
    return y
