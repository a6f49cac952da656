"""A small float network for the pipeline's tests."""

import numpy as np

import xnnq


def residual_network(batch=None, seed=0):
    rng = np.random.default_rng(seed)
    graph = xnnq.Graph()
    x = graph.input("x", (batch, 8))
    weights, bias = rng.standard_normal((2, 8, 8)), rng.standard_normal((2, 8))
    hidden = xnnq.fully_connected(x, weights[0], bias[0], activation="relu", name="hidden")
    total = xnnq.add(xnnq.add(hidden, x, name="sum"), bias[1], name="shifted")
    graph.output("y", xnnq.fully_connected(total, weights[1], name="last"))
    return graph


def cases(count=300):
    return np.random.default_rng(1).standard_normal((count, 8), np.float32)


def image_network():
    rng = np.random.default_rng(2)
    graph = xnnq.Graph()
    x = graph.input("x", (None, 8, 8, 3))
    x = xnnq.conv2d(x, rng.standard_normal((8, 3, 3, 3)), activation="relu", name="conv")
    x = xnnq.mean(x, (1, 2), name="mean")
    x = xnnq.fully_connected(x, rng.standard_normal((4, 8)) / 8, name="scores")
    graph.output("y", xnnq.softmax(x, name="y"))
    return graph


def images(count=60):
    return np.random.default_rng(3).laplace(size=(count, 8, 8, 3)).astype(np.float32)
