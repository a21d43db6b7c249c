"""Watches functions before Python 3.12, by putting stand-ins in their places."""

import sys

from .errors import ignore
from .watching import FILE_LOADER, LOCK_MANAGER, REST, Call, own_code

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Generator
    from typing import Any

    from .watching import Begin, BeginImport, IsWanted, OnCode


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


_make_manager, _leave_manager = LOCK_MANAGER.__init__, LOCK_MANAGER.__exit__
_begin_import: "BeginImport"


def watch_imports(begin: "BeginImport") -> None:
    global _begin_import
    _begin_import = begin
    LOCK_MANAGER.__init__ = _before_lock


def _before_lock(self: "Any", name: str) -> None:
    _make_manager(self, name)
    try:
        call = _begin_import(name)
        if call is not None:
            # So the end of any other import runs none of our code.
            self.__class__, self.call = _WatchedManager, call
    except Exception as error:
        ignore(error)


class _WatchedManager(LOCK_MANAGER):  # type: ignore[misc]
    def __exit__(self, *raised: "Any") -> None:
        _leave_manager(self, *raised)
        try:
            self.call.end(None, raised[1])
        except Exception as error:
            ignore(error)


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


_get_data = FILE_LOADER.get_data
_is_wanted: "IsWanted"


def watch_code(is_wanted: "IsWanted", on_code: "OnCode") -> None:
    global _is_wanted
    _is_wanted = is_wanted
    FILE_LOADER.get_data = _GetData(_Watched(_get_data, (), lambda _: _Reading(on_code)))


class _GetData(_StandIn):
    """Gives most loaders the function itself, as a call through a stand-in takes 10 µs."""

    __slots__ = ()
    __doc__ = vars(_StandIn)["__doc__"]

    def __get__(self, instance: "Any", owner: object = None) -> "Any":
        try:
            # Not `instance.path`, which could run a subclass's code.
            if instance is not None and not _is_wanted(vars(instance)["path"]):
                return _Method(_get_data, instance)
        except Exception as error:
            ignore(error)
        return _StandIn.__get__(self, instance)


class _Reading(Call):
    def __init__(self, on_code: "OnCode") -> None:
        self._on_code = on_code

    def end(self, result: "Any", error: "BaseException | None") -> None:
        if error is None:
            self._on_code(result)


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
