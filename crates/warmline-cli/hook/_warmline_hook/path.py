"""Makes up for our entry in a PYTHONPATH that the program expected to be unset."""

import os
import sys

from .channel import FOLDER


def hide() -> None:
    """Takes it out of ``os.environ`` alone. A child that inherits its variables still gets it."""
    if os.environ.get("PYTHONPATH") == FOLDER:
        del vars(os.environ)["_data"][b"PYTHONPATH"]


def restore_empty_entry() -> None:
    """Alone, ``$PYTHONPATH:/app`` leaves an empty entry, which is the working directory."""
    if os.environ.get("PYTHONPATH", FOLDER) != FOLDER and FOLDER in sys.path:
        sys.path.insert(sys.path.index(FOLDER), os.getcwd())
        sys.path[:] = dict.fromkeys(sys.path)
