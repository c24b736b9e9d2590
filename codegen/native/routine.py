"""Functions that compiled code may call."""

import functools
from collections.abc import Callable
from typing import Any, TypeVar, cast

F = TypeVar("F", bound=Callable[..., Any])


class Routine:
    """A Python function that is compiled along with the compiled code that calls it."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self.function = function
        functools.update_wrapper(self, function)

    def __call__(self, *args: Any) -> Any:
        return self.function(*args)


class Primitive(Routine):
    """An operation whose machine code the backend supplies. Its body defines its meaning."""


def compiled(function: F) -> F:
    """Mark a function for numba, with reference counting off and positional arguments only."""
    return cast(F, Routine(function))


def primitive(function: F) -> F:
    return cast(F, Primitive(function))
