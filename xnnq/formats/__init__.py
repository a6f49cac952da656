"""Model files and checkpoints."""

from .checkpoints import load_tensors, save_tensors
from .tflite_export import save
from .tflite_import import load

__all__ = ["load", "load_tensors", "save", "save_tensors"]
