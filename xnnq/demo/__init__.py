"""Quantizes a small residual network that reads handwritten digits, and reports the cost."""

from .job import run_demo

__all__ = ["run_demo"]
