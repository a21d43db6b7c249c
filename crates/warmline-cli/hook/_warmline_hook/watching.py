"""What the two ways to watch a function have in common."""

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
    #: Gets the arguments and the result of a call that has returned.
    Returned = Callable[[Arguments, Any], None]
    #: As ``Watch``, at a fraction of the cost.
    WatchAfter = Callable[[Any, str, Returned], None]

REST = "*"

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
