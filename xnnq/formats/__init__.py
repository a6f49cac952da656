"""Model files."""

from .tflite_import import load

__all__ = ["load"]
