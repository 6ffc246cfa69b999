"""Telling what kind of function a handler is, without the cost of importing `inspect`."""

from __future__ import annotations

from functools import partial
from types import AsyncGeneratorType, CoroutineType, FunctionType, GeneratorType

_CO_COROUTINE = 0x80
_GENERATORS = (GeneratorType, AsyncGeneratorType)


def is_async(function: object) -> bool:
    while isinstance(function, partial):
        function = function.func
    code = getattr(function, "__code__", None) or getattr(type(function).__call__, "__code__", None)
    return bool(code and code.co_flags & _CO_COROUTINE)


def check_takes_one_argument(function: object) -> None:
    if not callable(function):
        raise TypeError(f"A handler must be a function, not {function!r}.")
    if not isinstance(function, FunctionType):
        return
    code = function.__code__
    required = code.co_varnames[: code.co_argcount - len(function.__defaults__ or ())]
    if len(required) > 1:
        raise TypeError(
            f"{function.__name__}({', '.join(required)}) is not a record handler. It is called "
            f"once for each record: write {function.__name__}(record)."
        )


def check_ran(result: object) -> None:
    """Refuse a return value that stands for work not done."""
    if hasattr(result, "__await__") and not getattr(result, "done", bool)():
        if isinstance(result, CoroutineType):
            result.close()
        raise TypeError(
            "The handler returned something that nobody awaited, so its work is not done. "
            "Await it, and make any decorator around an async handler async too."
        )
    if type(result) in _GENERATORS:
        raise TypeError("The handler is a generator, so its body never ran. Remove the yield.")
    kind = result if isinstance(result, type) else type(result)
    if issubclass(kind, BaseException):
        raise TypeError(f"The handler returned {kind.__name__}. Raise it instead.")
