"""What the two ways to watch a function have in common."""

import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from types import CodeType
    from typing import Any

    #: A call's arguments by name. The positional ones that have no name are under ``REST``.
    Arguments = dict[str, Any]
    Begin = Callable[[Arguments], "Call | None"]
    #: Takes a module or class, the name of its function, and what to call as each call begins.
    Watch = Callable[[Any, str, Begin], None]
    #: Gets the name of each module that is about to be imported.
    BeginImport = Callable[[str], "Call | None"]
    #: Whether to look at what is read for the module at this path.
    IsWanted = Callable[[str], bool]
    #: Gets a module's source or bytecode.
    OnCode = Callable[[bytes], None]

REST = "*"

#: Each import, by statement or by `importlib.import_module`, is inside a `with` of this class. That
#: shows its end and any exception from the side, so no frame of ours lies under a module's code.
#: We act only outside the lock, as a signal's exception in our code would leave it held.
LOCK_MANAGER: "Any" = sys.modules["_frozen_importlib"]._ModuleLockManager
#: Its `get_data` reads each module's source or bytecode, even for a loader with its own compiler.
FILE_LOADER: "Any" = sys.modules["_frozen_importlib_external"].FileLoader

#: The code flags of generators and coroutines, whose call is not their work.
_RUNS_LATER = 0x20 | 0x80 | 0x200


class Call:
    """A call that has begun, and whose end is of interest."""

    #: Without this, ``end`` may never be called for a call that raises.
    must_end = False

    def end(self, result: "Any", error: "BaseException | None") -> None:
        raise NotImplementedError


def own_code(member: "Any", name: str) -> "CodeType":
    """The code of a plain function, without its decorators, whose code other functions share."""
    function = getattr(member, "__func__", member)
    for _ in range(100):
        function = getattr(function, "__wrapped__", function)
    code: CodeType = function.__code__
    if code.co_name != name or code.co_flags & _RUNS_LATER:
        raise TypeError(f"{name} is not a plain function")
    return code
