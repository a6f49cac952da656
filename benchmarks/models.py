"""Whole models, one case a call, timed end to end from Python on both sides."""

from collections.abc import Callable
from functools import partial
from itertools import pairwise

import numpy as np

import xnnq
from tests.support.corpus import CORPUS
from tests.support.models import ModelBuilder

from .elementwise import random_codes
from .harness import Contender, Race
from .peers import LITERT_MODES, litert_end_to_end

AUTOENCODER = CORPUS / "models" / "anomaly_autoencoder" / "model.tflite"


def random_autoencoder() -> bytes:
    """The layers of MLPerf Tiny's anomaly detector, for where its file is not at hand."""
    builder = ModelBuilder()
    first = x = builder.tensor(np.int8, (1, 640), 0.05)
    widths = [640, 128, 128, 128, 128, 8, 128, 128, 128, 128, 640]
    for seed, (depth, channels) in enumerate(pairwise(widths)):
        scale = 0.02 / depth**0.5
        weights = builder.constant(np.maximum(random_codes(seed, (channels, depth)), -127), scale)
        bias = builder.constant(np.zeros(channels, np.int32), 0.05 * scale)
        y = builder.tensor(np.int8, (1, channels), 0.05)
        builder.fully_connected(x, weights, bias, y, "relu")
        x = y
    return builder.finish([first], [x])


def autoencoder(target: str) -> Race:
    model = AUTOENCODER.read_bytes() if AUTOENCODER.exists() else random_autoencoder()
    graph = xnnq.load(model)
    runtime, x, (name,) = graph.compile(target), random_codes(0, (1, 640)), graph.outputs
    return Race(
        Contender(lambda: runtime.run(x)[name]),
        {
            label: litert_end_to_end(mode, model, x, 0 if mode == target else None)
            for mode, label in LITERT_MODES.items()
        },
    )


_NAME = "anomaly_autoencoder" if AUTOENCODER.exists() else "autoencoder with random weights"
RACES: dict[str, Callable[[], Race]] = {
    f"{_NAME}, {target}": partial(autoencoder, target) for target in ("tflite", "xnnpack")
}
