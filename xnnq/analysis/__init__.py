"""Measuring what quantization costs."""

from .comparison import compare
from .report import Report

__all__ = ["Report", "compare"]
