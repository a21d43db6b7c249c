"""Gets the lines that `warmline run` waits for out of Python's buffers.

Line buffering keeps each line one write, but it changes when output appears. So it is only for a
program that has such lines: one that is read by a profile, or whose code has one of our tags.
"""

import os
import sys

from .errors import ignore
from .path import is_in_standard_library
from .table import CALLS

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from .watching import Arguments, WatchAfter

#: These have no tag, and are most of the code that a server imports.
_LIBRARIES = {row[0].partition(".")[0] for row in CALLS}

_is_looking = False


def _buffered_streams() -> "list[Any]":
    streams = [stream for stream in (sys.__stdout__, sys.__stderr__) if stream is not None]
    return [stream for stream in streams if not (stream.line_buffering or stream.write_through)]


def flush_each_line() -> None:
    global _is_looking
    _is_looking = False
    for stream in _buffered_streams():
        try:
            stream.reconfigure(line_buffering=True)
        except Exception as error:
            ignore(error)


def look_for_tags(watch_after: "WatchAfter") -> None:
    global _is_looking
    # Neither is buffered on a terminal, or with PYTHONUNBUFFERED.
    if not _buffered_streams():
        return
    _is_looking = True
    program = sys.argv[0]
    if program in ("", "-"):
        # The program comes from standard input, where we can't look.
        flush_each_line()
    elif program == "-c" and hasattr(sys, "orig_argv"):
        _look_in(os.fsencode(" ".join(sys.orig_argv)))
    else:
        _look_in_file("/proc/self/cmdline" if program == "-c" else program)
    if _is_looking:
        # Each module's bytecode passes through here. `imports` sees the source of those with none.
        watch_after(sys.modules["_frozen_importlib_external"], "_classify_pyc", _look_in_bytecode)


def look_in_module(path: object, code: object) -> None:
    if _is_looking and type(path) is str and type(code) is bytes:
        package = path.rpartition("-packages/")[2].partition("/")[0]
        if package not in _LIBRARIES and not is_in_standard_library(path):
            _look_in(code)


def _look_in_bytecode(arguments: "Arguments") -> None:
    look_in_module(arguments["exc_details"].get("path"), arguments["data"])


def _look_in_file(path: str) -> None:
    if os.path.isfile(path) and os.access(path, os.R_OK):
        with open(path, "rb") as file:
            _look_in(file.read(16 << 20))


def _look_in(code: bytes) -> None:
    # `rfind` takes half the time of a search from the front.
    if code.rfind(b"[PHASE]") >= 0 or code.rfind(b"[METRICS]") >= 0:
        flush_each_line()
