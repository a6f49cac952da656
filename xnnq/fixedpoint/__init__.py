"""The fixed-point arithmetic of gemmlowp, NNAPI and TFLite, bit for bit, on whole arrays."""

from .multipliers import multiply_by_quantized_multiplier, quantize_multiplier

__all__ = ["multiply_by_quantized_multiplier", "quantize_multiplier"]
