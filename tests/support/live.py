"""The model builder and the live runtimes. A test that imports this skips without them."""

import pytest

pytest.importorskip("ai_edge_litert", reason="ai-edge-litert has no wheel for this platform")

from . import models, peers

RUNTIMES = ("tflite", "tflite_micro", "xnnpack")


def run_live(target, model, *inputs):
    if target == "tflite_micro":
        pytest.importorskip("tflite_micro", reason="tflite-micro has no wheel for this platform")
    return peers.peer(target, model)(*inputs)


__all__ = ["RUNTIMES", "models", "run_live"]
