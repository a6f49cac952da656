from collections.abc import Hashable, Sequence
from typing import Any

from numpy.typing import NDArray

from .scheduler import Program

class Codes: ...

class Launcher:
    def __init__(
        self,
        program: Program,
        inputs: Sequence[Any],
        outputs: Sequence[Any],
        refusals: Sequence[str],
        tensor_class: type[Codes],
        snapshots: dict[int, Any],
    ) -> None: ...
    def launch(
        self,
        tensors: tuple[Any, ...],
        out: object,
        state: list[NDArray[Any]],
        rest: list[NDArray[Any]],
        threads: int,
    ) -> list[Any] | None: ...

class Entry:
    first_output: Any
    nbytes: int
    def __init__(
        self, launcher: Launcher, first_output: Any, workspace_nbytes: int, nbytes: int
    ) -> None: ...
    def launch(self, tensors: tuple[Any, ...], out: object) -> list[Any] | None: ...

class Calls:
    def __init__(self, entries: dict[Hashable, Entry], option_class: type) -> None: ...
    def key(self, options: tuple[Any, ...], tensors: tuple[Any, ...]) -> Hashable | None: ...
    def replay(
        self, options: tuple[Any, ...], tensors: tuple[Any, ...], out: object
    ) -> list[Any] | None: ...

class Lock:
    def __enter__(self) -> None: ...
    def __exit__(self, *_: object) -> None: ...

class Runner:
    _output_names: list[str]
    _state: list[Any]
    _next_state: list[Any]
    _workspace: NDArray[Any]
    _lock: Lock
    _threads: int
    def _use_launcher(self, launcher: Launcher | None) -> None: ...
    def _run_again(self, inputs: tuple[object, ...]) -> dict[str, Any] | None: ...
    def _advance(self, inputs: tuple[object, ...]) -> dict[str, Any] | None: ...
