"""Graphs, and running them."""

from .graph import Graph
from .runtime import Runtime
from .trace import Trace
from .values import Node, Value

__all__ = ["Graph", "Node", "Runtime", "Trace", "Value"]
