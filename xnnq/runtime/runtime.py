"""Runtime: a compiled graph, with its workspace and its state."""

from __future__ import annotations

import os
from typing import Any
from weakref import WeakSet

import numpy as np

from .._kernels.engine.float_control import StandardFloats
from .._kernels.engine.launcher import Launcher, Lock, Runner
from .._support.arrays import Array, Shape, aligned_empty, as_integer
from .._support.errors import InvalidParameterError
from .._support.report import Report
from ..graph.graph import MAX_WORKSPACE, Graph, ends_of
from ..graph.values import Node
from ..passes import for_planning
from ..settings import as_thread_count
from ..targets import Target, TargetLike, as_target, rules_of
from ..targets.reasons import warn_of_layers
from ..tensor import Tensor
from .feeding import in_order, require_shape, stored_elements
from .plan import Plan
from .planner import Planner
from .profiling import profile_plan
from .rows import BLOCK_CASES
from .saturation import RangeWatch
from .stacking import common_elements, run_cases, stacked_elements
from .trace import Trace
from .tracing import Tracer, run_once

_MAX_PLANS = 32

_Key = tuple[tuple[Shape, ...], tuple[Shape, ...]]  # the inputs' shapes, and shape inputs' elements


class Runtime(Runner):
    """Made by `Graph.compile`. Threads may share one; their runs take turns."""

    def __init__(
        self,
        graph: Graph,
        target: TargetLike = None,
        threads: int | None = None,
        max_workspace: int = MAX_WORKSPACE,
    ) -> None:
        self._target = graph.target if target is None else as_target(target)
        self._rules = rules_of(self._target)
        self._threads = as_thread_count("compile", threads)
        self._max_workspace = as_integer("compile", "max_workspace", max_workspace)
        if self._max_workspace < 0:
            raise InvalidParameterError(
                f"compile: max_workspace is {max_workspace}, and must be at least 0"
            )
        self._tracer = Tracer(graph, self._target)
        with StandardFloats():
            graph = for_planning(graph, self._compute, self._max_workspace)
        self._planner = Planner(graph.nodes, *ends_of(graph), self._rules, len(graph._states))
        self._inputs = list(graph.inputs.values())
        self._aliases, self._ranges = graph._origin.input_aliases, RangeWatch(graph)
        self._output_names = list(graph.outputs)
        self._states = list(graph._states)
        self._plans: dict[_Key, tuple[Plan, Launcher]] = {}
        self._last_block: tuple[Plan | None, Plan | None] = None, None  # a plan, and its block's
        self._workspace = aligned_empty((0,))
        self._lock = Lock()
        self._state = [np.array(data) for data in self._initial_state()]
        self._next_state = list(self._state)  # where a run writes each; see `_use`
        shapes = tuple(value.shape for value in self._inputs)
        if not any(None in shape for shape in shapes) and not self._planner.shape_inputs:
            self._use((shapes, ()))
        if self._ranges.has_float_input:  # a launcher would not look at the first run's values
            self._use_launcher(None)
        _runtimes.add(self)
        self._warn_of_overflows(self._planner)

    @property
    def target(self) -> Target:
        return self._target

    @property
    def workspace_nbytes(self) -> int:
        """The memory held for intermediate values. It grows with the inputs, and never shrinks."""
        return self._workspace.nbytes

    def run(self, *inputs: object) -> dict[str, Any]:
        """Run on the inputs, given in order or as one tuple or dict, and return outputs by name.

        A dict may use the names of the model's signature. A quantized input takes a QTensor with
        its parameters, real values, or codes of exactly its storage dtype. Real values far outside
        its range get one warning.

        >>> graph = xnnq.Graph()
        >>> graph.output("y", xnnq.relu(graph.input("x", (2,)), name="y"))
        >>> graph.compile().run([-1.0, 2.0])["y"].tolist()
        [0.0, 2.0]
        """
        outputs = self._run_again(inputs)
        return self._run_anew(inputs) if outputs is None else outputs

    def run_many(self, *inputs: object) -> dict[str, Any]:
        """Run cases that are stacked on a new first axis, and return outputs stacked likewise.

        Each case starts from the initial state, and the runtime's own is neither read nor changed.
        Threads take different cases.

        >>> graph = xnnq.Graph()
        >>> graph.output("y", xnnq.relu(graph.input("x", (2,)), name="y"))
        >>> graph.compile().run_many([[-1.0, 2.0], [3.0, -4.0]])["y"].tolist()
        [[0.0, 2.0], [3.0, 0.0]]
        """
        op = "run_many"
        given = in_order(op, self._inputs, self._aliases, inputs, extra_axes=1)
        pairs = zip(self._inputs, given, strict=True)
        arrays = [stacked_elements(op, value, x, self._rules, self._ranges) for value, x in pairs]
        counts = {len(array) for array in arrays}
        if len(counts) != 1:
            raise InvalidParameterError(
                f"{op}: the inputs hold {[len(array) for array in arrays]} cases, and there must "
                f"be at least 1 input, and as many cases in each"
            )
        elements = tuple(
            common_elements(self._inputs[k], arrays[k]) for k in self._planner.shape_inputs
        )
        count = counts.pop()
        with self._lock:
            plan, _ = self._prepare(op, (tuple(array.shape[1:] for array in arrays), elements))
            block = self._block_for(plan, elements) if count >= BLOCK_CASES else None
        # Only the main thread can see Ctrl-C, so no other may be left alone in an endless loop.
        threads = 1 if self._planner.has_loop else self._threads
        results = run_cases(plan, block, arrays, self._initial_state(), count, threads)
        return dict(zip(self._output_names, results, strict=True))

    def trace(self, *inputs: object) -> Trace:
        """Run like `run`, and keep every value, with each layer's accumulator and multiplier.

        >>> graph = xnnq.Graph()
        >>> graph.output("y", xnnq.relu(graph.input("x", (2,)), name="y"))
        >>> trace = graph.compile().trace([-1.0, 2.0])
        >>> trace.layers[0].op, trace["y"].tolist()
        ('relu', [0.0, 2.0])
        """
        with self._lock:
            arrays = self._arrays("trace", inputs)
            self._prepare("trace", self._key(arrays))  # for its checks
            with StandardFloats():
                trace, state = self._tracer.run(
                    [*arrays, *self._state], self._threads, self._max_workspace
                )
            self._set_state(state)
        return trace

    def profile(self, *inputs: object, seconds: float = 0.2) -> Report:
        """Time each layer, over as many runs as fit in `seconds`. The state is left alone.

        >>> graph = xnnq.Graph()
        >>> graph.output("y", xnnq.relu(graph.input("x", (2,)), name="y"))
        >>> graph.compile().profile([-1.0, 2.0], seconds=0.01).rows[0]["op"]
        'relu'
        """
        arrays = self._arrays("profile", inputs)
        with self._lock:
            plan, _ = self._prepare("profile", self._key(arrays))
        return profile_plan(plan, [*arrays, *self._initial_state()], self._threads, seconds)

    def reset(self) -> None:
        """Put every state back to its initial value.

        >>> graph = xnnq.Graph()
        >>> total = graph.state("total", np.float32([1.0]))
        >>> graph.update(total, xnnq.add(total, graph.input("x", (1,))))
        >>> graph.output("before", total)
        >>> runtime = graph.compile()
        >>> _ = runtime.run([2.0])
        >>> runtime.reset()
        >>> runtime.run([2.0])["before"].item()
        1.0
        """
        with self._lock:
            self._set_state(self._initial_state())

    def _set_state(self, state: list[Array]) -> None:
        for buffer, content in zip(self._state, state, strict=True):
            buffer[...] = content

    def _compute(self, node: Node) -> list[Tensor]:
        planner = Planner([node], [], node.outputs, self._rules)
        self._warn_of_overflows(planner)
        return run_once(planner, [], self._threads, self._max_workspace)

    def _warn_of_overflows(self, planner: Planner) -> None:
        warn_of_layers(
            f"compile: results may differ from those of {self._target}",
            ((node.name, choice.overflow) for node, choice in planner.choices.items()),
            "xnnq does not overflow there. Give the layer other scales or types",
        )

    def _initial_state(self) -> list[Array]:
        return [np.asarray(state._data) for state in self._states]

    def _arrays(self, op: str, inputs: tuple[object, ...]) -> tuple[Array, ...]:
        pairs = zip(self._inputs, in_order(op, self._inputs, self._aliases, inputs), strict=True)
        return tuple(stored_elements(op, value, x, self._rules, self._ranges) for value, x in pairs)

    def _key(self, arrays: tuple[Array, ...]) -> _Key:
        elements = (tuple(arrays[k].ravel().tolist()) for k in self._planner.shape_inputs)
        return tuple(array.shape for array in arrays), tuple(elements)

    def _run_anew(self, inputs: tuple[object, ...]) -> Any:
        """For inputs that are not quite like the last run's."""
        with self._lock:
            arrays = self._arrays("run", inputs)
            try:
                self._use(self._key(arrays))
                return self._advance(arrays)
            finally:
                if self._planner.shape_inputs:  # a launcher looks at shapes alone
                    self._use_launcher(None)

    def _use(self, key: _Key) -> None:
        plan, launcher = self._prepare("run", key)
        self._use_launcher(None)
        if plan.workspace_nbytes > self._workspace.nbytes:
            self._workspace = aligned_empty((plan.workspace_nbytes,))
        buffers = zip(self._state, self._next_state, plan.is_in_place, strict=True)
        self._next_state = [
            now if is_in_place else np.empty_like(now) if spare is now else spare
            for now, spare, is_in_place in buffers
        ]
        self._use_launcher(launcher)

    def _prepare(self, op: str, key: _Key) -> tuple[Plan, Launcher]:
        if key not in self._plans:
            plan = self._plan_for(op, *key)
            if len(self._plans) == _MAX_PLANS:
                del self._plans[next(iter(self._plans))]
            self._plans[key] = plan, plan.launcher()
        return self._plans[key]

    def _block_for(self, plan: Plan, elements: tuple[Shape, ...]) -> Plan | None:
        if self._last_block[0] is not plan:
            self._last_block = plan, self._planner.plan_block(plan, elements, self._max_workspace)
        return self._last_block[1]

    def _plan_for(self, op: str, shapes: tuple[Shape, ...], elements: tuple[Shape, ...]) -> Plan:
        for value, shape in zip(self._inputs, shapes, strict=True):
            require_shape(op, value, shape)
        shapes += tuple(state.shape for state in self._states)
        plan = self._planner.plan(shapes, elements, self._max_workspace)
        updates = plan.output_types[len(self._output_names) :]
        for state, update in zip(self._states, updates, strict=True):
            if update.shape != state.shape:
                raise InvalidParameterError(
                    f"{op}: the update of state {state.name!r} has shape {update.shape}, "
                    f"and must have shape {state.shape}"
                )
        return plan


_runtimes: WeakSet[Runtime] = WeakSet()


def _abandon_runs() -> None:
    """A forked child lacks the threads that were in a run. The state is as they found it."""
    for runtime in _runtimes:
        runtime._lock = Lock()
        runtime._use_launcher(None)


if hasattr(os, "register_at_fork"):  # Windows has no fork
    os.register_at_fork(after_in_child=_abandon_runs)
