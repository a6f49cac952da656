"""The model builder and the live runtimes. A test that imports this skips without them."""

import pytest

pytest.importorskip("ai_edge_litert", reason="ai-edge-litert has no wheel for this platform")

from . import models, peers, random_models
from .corpus import RUNTIMES


def live_outputs(target, model, *inputs):
    if target == "tflite_micro":
        pytest.importorskip("tflite_micro", reason="tflite-micro has no wheel for this platform")
    return peers.all_outputs(target, model, inputs)


def run_live(target, model, *inputs):
    return live_outputs(target, model, *inputs)[0]


__all__ = ["RUNTIMES", "live_outputs", "models", "random_models", "run_live"]
