"""Watches functions through ``sys.monitoring``, from Python 3.12. Nothing is replaced."""

import sys
from os import getpid

from .errors import ignore
from .watching import FILE_LOADER, LOCK_MANAGER, REST, own_code

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from types import CodeType, FrameType
    from typing import Any

    from .watching import Arguments, Begin, BeginImport, Call, IsWanted, OnCode

    #: Gets the variables and the result of a call that has returned.
    Returned = Callable[[Arguments, Any], None]

_NAME = "warmline"
#: Debuggers, coverage and profilers have 0 to 2, and other tools assume that 3 or 4 is theirs.
#: 5 is meant for an optimizer, which hardly any program has.
_TOOL_IDS = (5, 4, 3)
_HAS_REST, _HAS_KEYWORDS = 0x04, 0x08
#: Before this, an exception's way out can be watched only in all functions at once.
_UNWINDS_LOCALLY = sys.version_info >= (3, 15)
_MAX_OPEN_CALLS = 10_000

_monitoring: "Any" = vars(sys)["monitoring"]
_events = _monitoring.events
_get_frame = sys._getframe

#: By the id of the code, which is kept so that the id stays its own.
_watched: "dict[int, tuple[CodeType, Begin]]" = {}
#: The same for the import system's functions, which are kept anyway, and called far more often.
_watched_after: "dict[int, Returned]" = {}
#: By the id of the frame. Keeping the frame itself would keep its variables alive.
_open_calls: "dict[int, Call]" = {}
#: The process of each frame for whose sake all exceptions are being watched.
_awaited: "dict[int, int]" = {}
_begin_import: "BeginImport"
_is_wanted: "IsWanted"
_on_code: "OnCode"


def watch(owner: "Any", name: str, begin: "Begin") -> None:
    code = own_code(vars(owner)[name], name)
    if _monitoring.get_tool(_tool) == _NAME:
        _watched[id(code)] = (code, begin)
        unwind = _events.PY_UNWIND if _UNWINDS_LOCALLY else 0
        _monitoring.set_local_events(_tool, code, _events.PY_START | _events.PY_RETURN | unwind)


def watch_imports(begin: "BeginImport") -> None:
    global _begin_import
    _begin_import = begin
    if _UNWINDS_LOCALLY:
        machinery = sys.modules["_frozen_importlib"]
        watch(machinery, "_find_and_load", lambda arguments: begin(arguments["name"]))
    else:
        _watch_after(LOCK_MANAGER, "__init__", _before_lock)
        _watch_after(LOCK_MANAGER, "__exit__", _after_lock)


def _before_lock(variables: "Arguments", _result: object) -> None:
    variables["self"].call = _begin_import(variables["name"])


def _after_lock(variables: "Arguments", _result: object) -> None:
    call = getattr(variables["self"], "call", None)
    if call is not None:
        call.end(None, variables["args"][1])


def watch_code(is_wanted: "IsWanted", on_code: "OnCode") -> None:
    global _is_wanted, _on_code
    _is_wanted, _on_code = is_wanted, on_code
    _watch_after(FILE_LOADER, "get_data", _after_reading)


def _after_reading(variables: "Arguments", code: bytes) -> None:
    if _is_wanted(variables["path"]):
        _on_code(code)


def _watch_after(owner: "Any", name: str, returned: "Returned") -> None:
    code = own_code(vars(owner)[name], name)
    _watched_after[id(code)] = returned
    _monitoring.set_local_events(_tool, code, _events.PY_RETURN)


def _on_start(code: "CodeType", _offset: int) -> None:
    try:
        frame = _get_frame(1)
        # An earlier frame at this address may have raised unseen.
        _open_calls.pop(id(frame), None)
        call = _watched[id(code)][1](_arguments(frame))
        if call is None:
            return
        if len(_open_calls) >= _MAX_OPEN_CALLS:
            _forget_calls_that_raised()
        _open_calls[id(frame)] = call
        if call.must_end and not _UNWINDS_LOCALLY:
            _awaited[id(frame)] = getpid()
            _switch_unwinding()
    except Exception as error:
        ignore(error)


def _on_return(code: "CodeType", _offset: int, result: object) -> None:
    try:
        if returned := _watched_after.get(id(code)):
            returned(_get_frame(1).f_locals, result)
        else:
            _end(id(_get_frame(1)), result, None)
    except Exception as error:
        ignore(error)


def _on_unwind(code: "CodeType", _offset: int, raised: BaseException) -> None:
    try:
        if id(code) in _watched:
            _end(id(_get_frame(1)), None, raised)
        elif getpid() not in _awaited.values():
            # A forked child would wait for its parent's calls for ever.
            _awaited.clear()
            _switch_unwinding()
    except Exception as error:
        ignore(error)


def _end(frame_id: int, result: object, error: "BaseException | None") -> None:
    if _awaited.pop(frame_id, None):
        _switch_unwinding()
    call = _open_calls.pop(frame_id, None)
    if call is not None:
        call.end(result, error)


def _switch_unwinding() -> None:
    if _monitoring.get_tool(_tool) == _NAME:
        _monitoring.set_events(_tool, _events.PY_UNWIND if _awaited else 0)


def _forget_calls_that_raised() -> None:
    for frame_id, call in list(_open_calls.items()):
        if not call.must_end:
            _open_calls.pop(frame_id, None)


def _arguments(frame: "FrameType") -> "Arguments":
    code, variables = frame.f_code, frame.f_locals
    names, count = code.co_varnames, code.co_argcount + code.co_kwonlyargcount
    arguments = {name: variables[name] for name in names[:count]}
    if code.co_flags & _HAS_REST:
        arguments[REST] = variables[names[count]]
        count += 1
    if code.co_flags & _HAS_KEYWORDS:
        arguments.update(variables[names[count]])
    if sys.version_info < (3, 13):
        # It is a copy that stays with the frame, and would keep deleted arguments alive.
        variables.clear()
    return arguments


def _take_a_tool_id() -> int:
    for tool in _TOOL_IDS:
        if _monitoring.get_tool(tool) is None:
            _monitoring.use_tool_id(tool, _NAME)
            _monitoring.register_callback(tool, _events.PY_START, _on_start)
            _monitoring.register_callback(tool, _events.PY_RETURN, _on_return)
            _monitoring.register_callback(tool, _events.PY_UNWIND, _on_unwind)
            return tool
    raise RuntimeError("other tools have taken the ids of sys.monitoring")


_tool = _take_a_tool_id()
