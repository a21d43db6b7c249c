"""Gets the lines that `warmline run` waits for out of Python's buffers.

Line buffering keeps each line one write, but it changes when output appears. So it is only for a
program that has such lines: one that is read by a profile, or whose code has one of our tags.
"""

import os
import sys

from .errors import ignore
from .imports import is_in_standard_library, thread_state

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

    from .watching import IsWanted, OnCode

_TAGS = (b"[PHASE]", b"[METRICS]")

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


def look_for_tags(watch_code: "Callable[[IsWanted, OnCode], None]") -> None:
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
        watch_code(_may_have_a_tag, _look_in)


def _look_in_file(path: str) -> None:
    if os.path.isfile(path) and os.access(path, os.R_OK):
        with open(path, "rb") as file:
            _look_in(file.read(16 << 20))


def _look_in(code: bytes) -> None:
    for tag in _TAGS:
        # It takes half the time of a search from the front.
        if code.rfind(tag) >= 0:
            flush_each_line()


def _may_have_a_tag(path: str) -> bool:
    """Timed libraries and the packages that they import have none, and are most of the code."""
    if thread_state.is_in_a_timed_library and "-packages/" in path:
        return False
    return not (_flushes or is_in_standard_library(path))
