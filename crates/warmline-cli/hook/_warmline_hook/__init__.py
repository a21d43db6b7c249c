"""Finds the steps of a Python server's start, for `warmline run`.

This runs in every interpreter that the server starts, from Python 3.8, and the first one compiles
it. So it is small, and imports only what ``site`` has imported already: not even ``__future__``,
which is why annotations are quoted. All of it is imported now, as its folder may be cleaned away.
"""

import os
import sys

from . import buffering, calls, channel, imports, watching
from .errors import ignore

#: `warnings`, `logging` and `torch.compile` pass over the frames of a file with such a name.
_FILE_NAME = "<frozen importlib._bootstrap: warmline>"
#: Debuggers, and code that looks for its caller, pass over the frames of such a module.
_MODULE_NAME = "importlib._warmline"


def _rename_functions(owner: object) -> None:
    for member in vars(owner).values():
        member = getattr(member, "__func__", member)
        if not isinstance(member, (type, type(ignore))) or __name__ not in member.__module__:
            continue
        if isinstance(member, type):
            _rename_functions(member)
        else:
            member.__code__ = member.__code__.replace(co_filename=_FILE_NAME)


def _is_running() -> bool:
    """A program may put our folder back on its path, and so import all this a second time."""
    if sys.version_info >= (3, 12):
        return "warmline" in map(sys.monitoring.get_tool, range(6))
    return bool(watching.LOCK_MANAGER.__init__.__code__.co_filename == _FILE_NAME)


def _start() -> None:
    settings = os.listdir(channel.FOLDER)
    if "empty-entry" in settings:
        from .path import restore_empty_entry

        restore_empty_entry()
    if "hide-path" in settings:
        from .path import hide

        hide()
    if "pause-gc" in settings:
        from . import collection

        collection.pause()
    if "flush-always" in settings:
        buffering.flush_each_line()
    if sys.version_info >= (3, 12):
        from . import monitoring as watcher
    else:
        from . import wrapping as watcher

    for name, module in list(sys.modules.items()):
        if name.startswith(f"{__name__}."):
            _rename_functions(module)
            module.__name__ = _MODULE_NAME
    channel.say_hello()
    if "flush-if-tagged" in settings:
        buffering.look_for_tags(watcher.watch_code)
    imports.start(watcher.watch, watcher.watch_imports, calls.Table(watcher.watch))


try:
    if not _is_running():
        _start()
except Exception as error:
    ignore(error)
    channel.say_hello(problem=f"{type(error).__name__}: {error}")
