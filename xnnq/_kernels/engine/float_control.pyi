from collections.abc import Callable
from typing import Any, TypeVar

_Function = TypeVar("_Function", bound=Callable[..., Any])

class StandardFloats:
    def __enter__(self) -> None: ...
    def __exit__(self, *_: object) -> None: ...

def with_standard_floats(function: _Function) -> _Function: ...
