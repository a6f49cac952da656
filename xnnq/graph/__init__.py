"""Graphs, and running them."""

from .graph import Graph
from .runtime import Runtime
from .values import Node, Value

__all__ = ["Graph", "Node", "Runtime", "Value"]
