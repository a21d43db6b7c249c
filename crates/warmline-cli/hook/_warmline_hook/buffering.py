"""Gets the lines that `warmline run` waits for out of Python's buffers.

Line buffering keeps each line one write, but it changes when output appears. So it is only for a
program that has such lines: one that is read by a profile, or whose code has one of our tags.
"""

import os
import sys

from .errors import ignore
from .imports import is_importing, is_in_standard_library
from .table import CALLS

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from .watching import Arguments, WatchAfter

_TAGS = (b"[PHASE]", b"[METRICS]")
#: These and the packages that they import have no tag, and are most of a server's code.
_LIBRARIES = {row[0].partition(".")[0] for row in CALLS}

_flushes = False


def _buffered_streams() -> "list[Any]":
    streams = [stream for stream in (sys.__stdout__, sys.__stderr__) if stream is not None]
    return [stream for stream in streams if not (stream.line_buffering or stream.write_through)]


def flush_each_line() -> None:
    global _flushes
    _flushes = True
    for stream in _buffered_streams():
        try:
            stream.reconfigure(line_buffering=True)
        except Exception as error:
            ignore(error)


def look_for_tags(watch_result: "WatchAfter") -> None:
    # Neither is buffered on a terminal, or with PYTHONUNBUFFERED.
    if not _buffered_streams():
        return
    program = sys.argv[0]
    if program in ("", "-"):
        # The program comes from standard input, where we can't look.
        flush_each_line()
    elif program == "-c" and hasattr(sys, "orig_argv"):
        _look_in(os.fsencode(" ".join(sys.orig_argv)))
    else:
        _look_in_file("/proc/self/cmdline" if program == "-c" else program)
    if not _flushes:
        # This reads each module's source or bytecode, even for a loader with its own compiler.
        watch_result(sys.modules["_frozen_importlib_external"].FileLoader, "get_data", _on_read)


def _look_in_file(path: str) -> None:
    if os.path.isfile(path) and os.access(path, os.R_OK):
        with open(path, "rb") as file:
            _look_in(file.read(16 << 20))


def _look_in(code: bytes) -> None:
    for tag in _TAGS:
        # It takes half the time of a search from the front.
        if code.rfind(tag) >= 0:
            flush_each_line()


def _on_read(arguments: "Arguments", code: bytes) -> None:
    path = arguments["path"]
    if _flushes or ("-packages/" in path and is_importing(_LIBRARIES)):
        return
    if not is_in_standard_library(path):
        _look_in(code)
