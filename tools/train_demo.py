"""Trains the demo's network, and writes it and its data into xnnq/demo/. Needs scikit-learn."""

from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from sklearn.datasets import load_digits

DEMO = Path(__file__).resolve().parents[1] / "xnnq" / "demo"
WIDTH, BLOCKS, HELD_OUT = 96, 2, 500
EPOCHS, BATCH, LEARNING_RATE, WEIGHT_DECAY, NOISE = 150, 32, 2e-3, 1e-2, 0.1

Array = NDArray[np.float64]
Parameters = dict[str, Array]


def initial_parameters(rng: np.random.Generator) -> Parameters:
    shapes = {"stem": (WIDTH, 64), "logits": (10, WIDTH)}
    shapes |= {f"block{n}_{part}": (WIDTH, WIDTH) for n in range(BLOCKS) for part in ("in", "out")}
    parameters = {}
    for layer, (outputs, inputs) in shapes.items():
        parameters[f"{layer}.weights"] = rng.normal(0, inputs**-0.5, (outputs, inputs))
        parameters[f"{layer}.bias"] = np.zeros(outputs)
    return parameters


def forward(parameters: Parameters, x: Array) -> tuple[Array, dict[str, Array]]:
    """The logits, and each layer's input."""
    inputs = {}

    def dense(layer: str, x: Array) -> Array:
        inputs[layer] = x
        return x @ parameters[f"{layer}.weights"].T + parameters[f"{layer}.bias"]

    x = np.maximum(dense("stem", x), 0)
    for n in range(BLOCKS):
        x = np.maximum(x + dense(f"block{n}_out", np.maximum(dense(f"block{n}_in", x), 0)), 0)
    return dense("logits", x), inputs


def gradients(parameters: Parameters, x: Array, labels: NDArray[np.integer]) -> Parameters:
    """Of the mean cross-entropy."""
    logits, inputs = forward(parameters, x)
    result = {}

    def back(layer: str, slope: Array) -> Array:
        result[f"{layer}.weights"], result[f"{layer}.bias"] = slope.T @ inputs[layer], slope.sum(0)
        # Every layer's input but the first comes out of a ReLU.
        return (slope @ parameters[f"{layer}.weights"]) * (inputs[layer] > 0)

    odds = np.exp(logits - logits.max(1, keepdims=True))
    slope = back("logits", (odds / odds.sum(1, keepdims=True) - np.eye(10)[labels]) / len(x))
    for n in reversed(range(BLOCKS)):
        shortcut = slope * (inputs[f"block{n}_in"] > 0)
        slope = shortcut + back(f"block{n}_in", back(f"block{n}_out", slope))
    back("stem", slope)
    return result


def train(x: Array, labels: NDArray[np.integer], rng: np.random.Generator) -> Parameters:
    """AdamW, with a learning rate that falls linearly."""
    parameters = initial_parameters(rng)
    means = {name: np.zeros_like(value) for name, value in parameters.items()}
    squares = {name: np.zeros_like(value) for name, value in parameters.items()}
    step = 0
    for epoch in range(EPOCHS):
        rate = LEARNING_RATE * (1 - epoch / EPOCHS)
        for batch in np.array_split(rng.permutation(len(x)), len(x) // BATCH):
            step += 1
            noisy = x[batch] + rng.normal(0, NOISE, x[batch].shape)
            for name, slope in gradients(parameters, noisy, labels[batch]).items():
                means[name] += 0.1 * (slope - means[name])
                squares[name] += 0.001 * (slope**2 - squares[name])
                size = np.sqrt(squares[name] / (1 - 0.999**step)) + 1e-8
                direction = means[name] / (1 - 0.9**step) / size
                parameters[name] -= rate * (direction + WEIGHT_DECAY * parameters[name])
    return parameters


def main() -> None:
    rng = np.random.default_rng(0)
    pixels, labels = load_digits(return_X_y=True)
    test, training = np.split(rng.permutation(len(labels)), [HELD_OUT])
    parameters = train(pixels[training] / 16, labels[training], rng)
    predictions = forward(parameters, pixels[test] / 16)[0].argmax(1)
    print(f"accuracy on {HELD_OUT} held-out digits: {(predictions == labels[test]).mean():.1%}")
    np.savez_compressed(
        DEMO / "weights.npz",
        **{name: value.astype(np.float32) for name, value in parameters.items()},
    )
    np.savez_compressed(
        DEMO / "digits.npz",
        training_pixels=pixels[training].astype(np.uint8),
        test_pixels=pixels[test].astype(np.uint8),
        test_labels=labels[test].astype(np.uint8),
    )


if __name__ == "__main__":
    main()
