"""The module search path: the standard library's place on it, and our entry in PYTHONPATH."""

import os
import sys

from .channel import FOLDER

_STANDARD_LIBRARY = os.path.dirname(os.__file__)


def is_in_standard_library(file: str) -> bool:
    return file.startswith(_STANDARD_LIBRARY) and "-packages" not in file


def hide() -> None:
    """Takes our entry out of ``os.environ`` alone, so that a child still inherits it."""
    if os.environ.get("PYTHONPATH") == FOLDER:
        del vars(os.environ)["_data"][b"PYTHONPATH"]


def restore_empty_entry() -> None:
    """Alone, ``$PYTHONPATH:/app`` leaves an empty entry, which is the working directory."""
    if os.environ.get("PYTHONPATH", FOLDER) != FOLDER and FOLDER in sys.path:
        sys.path.insert(sys.path.index(FOLDER), os.getcwd())
        sys.path[:] = dict.fromkeys(sys.path)
