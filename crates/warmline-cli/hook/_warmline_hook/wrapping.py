"""Watches functions before Python 3.12, by putting stand-ins in their places."""

import sys

from .errors import ignore
from .watching import REST, Call, own_code

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Generator
    from typing import Any

    from .watching import Arguments, Begin, Returned


class _Watched:
    def __init__(self, function: "Any", names: "tuple[str, ...]", begin: "Begin") -> None:
        self.function, self.names, self.begin = function, names, begin


_Method: "Any" = type(_Watched(None, (), lambda _: None).__init__)  # type: ignore[misc]


def watch(owner: "Any", name: str, begin: "Begin") -> None:
    member = vars(owner)[name]
    code = own_code(member, name)
    function = getattr(member, "__func__", member)
    if type(function) is not type(watch):
        return
    stand_in: Any = _StandIn(_Watched(function, code.co_varnames[: code.co_argcount], begin))
    if isinstance(member, (classmethod, staticmethod)):
        setattr(owner, name, type(member)(stand_in))
    elif member is function:
        setattr(owner, name, stand_in)
    else:
        setattr(owner, name, _Method(stand_in, member.__self__))


def watch_after(owner: "Any", name: str, returned: "Returned") -> None:
    """For a method that takes no keywords and never raises. It gives ``self`` and ``args``."""
    method = vars(owner)[name]

    def stand_in(self: object, *args: object) -> "Any":
        result = method(self, *args)
        try:
            returned({"self": self, "args": args}, result)
        except Exception as error:
            ignore(error)
        return result

    stand_in.__code__ = stand_in.__code__.replace(co_filename=watch_after.__code__.co_filename)
    setattr(owner, name, stand_in)


def watch_result(owner: "Any", name: str, returned: "Returned") -> None:
    """For any function, as it leaves no frame in a traceback."""
    watch(owner, name, lambda arguments: _Returning(arguments, returned))


class _Returning(Call):
    def __init__(self, arguments: "Arguments", returned: "Returned") -> None:
        self._arguments, self._returned = arguments, returned

    def end(self, result: "Any", error: "BaseException | None") -> None:
        if error is None:
            self._returned(self._arguments, result)


class _StandIn:
    """Has the function's own class, code and other attributes. Only ``type()`` tells them apart."""

    __slots__ = ("__call__", "__weakref__", "_function")
    # `pydoc` reads this without asking `__getattribute__`.
    __doc__ = property(lambda self: _function(self).__doc__)

    def __init__(self, watched: _Watched) -> None:
        object.__setattr__(self, "_function", watched.function)
        object.__setattr__(self, "__call__", _Method(_WatchedCall, watched))

    def __getattribute__(self, name: str) -> "Any":
        if name in ("__get__", "__reduce_ex__"):
            return object.__getattribute__(self, name)
        return getattr(_function(self), name)

    def __setattr__(self, name: str, value: object) -> None:
        setattr(_function(self), name, value)

    def __delattr__(self, name: str) -> None:
        delattr(_function(self), name)

    def __get__(self, instance: object, owner: object = None) -> "Any":
        return self if instance is None else _Method(self, instance)

    def __eq__(self, other: object) -> bool:
        return other is self or other is _function(self)

    def __hash__(self) -> int:
        return hash(_function(self))

    def __repr__(self) -> str:
        return repr(_function(self))

    def __dir__(self) -> "list[str]":
        return dir(_function(self))

    def __reduce_ex__(self, protocol: object) -> "Any":
        """By name, as a function is pickled. If the name leads elsewhere, the function itself."""
        function = _function(self)
        found: object = sys.modules.get(function.__module__)
        for name in function.__qualname__.split("."):
            found = getattr(found, name, None)
        return function.__qualname__ if found is self else (next, (iter([function]),))


def _function(stand_in: _StandIn) -> "Any":
    return object.__getattribute__(stand_in, "_function")


def _finished_generator() -> "Generator[None, None, None]":
    generator = (nothing for nothing in [None])
    generator.close()
    return generator


class _WatchedCall(map):  # type: ignore[type-arg]
    """Calling this class calls the watched function, and leaves no frame of ours in a traceback.

    ``__new__`` returns the function's result. For an exception it returns an instance, so Python
    goes on to ``__init__``, and looking that up throws the exception again, all in C.
    """

    __init__ = property(next)
    _throw = _finished_generator().throw

    def __new__(cls, watched: _Watched, /, *args: "Any", **kwargs: "Any") -> "Any":
        try:
            arguments = dict(zip(watched.names, args), **kwargs)
            arguments[REST] = args[len(watched.names) :]
            call = watched.begin(arguments)
        except Exception as error:
            ignore(error)
            call = None
        try:
            result, raised = watched.function(*args, **kwargs), []
        except BaseException as error:
            entry = error.__traceback__
            result, raised = None, [BaseException.with_traceback(error, entry and entry.tb_next)]
            del entry
        try:
            if call is not None:
                call.end(result, raised[0] if raised else None)
        except Exception as error:
            ignore(error)
        # Popped, as the traceback leads back to this frame, and a cycle would delay its freeing.
        return map.__new__(cls, cls._throw, [raised.pop()]) if raised else result
