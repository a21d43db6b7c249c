"""Times imports by package, and the compiling of source that has no bytecode."""

import _thread
import os
import sys
from time import monotonic

from . import reporting
from .steps import Step
from .table import CALLS
from .watching import Call

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

    from .calls import Table
    from .watching import Arguments, BeginImport, Watch

_SHORTEST_SECONDS = 0.001
#: A request may try for a missing package each time.
_SHORTEST_FAILED_SECONDS = 0.02
_MAX_ANNOUNCED_DEPTH = 2
_STANDARD_LIBRARY = os.path.dirname(os.__file__)
_STANDARD_NAMES: "frozenset[str]" = getattr(sys, "stdlib_module_names", frozenset())
_LIBRARIES = {row[0].partition(".")[0] for row in CALLS}


class _Thread(_thread._local):
    def __init__(self) -> None:
        self.set_open([])

    def set_open(self, packages: "list[_Package]") -> None:
        """Works out now what each of the thousands of modules will ask."""
        self.open_packages = packages
        self.open_names: set[str] = {step.package for step in packages}
        self.is_in_a_timed_library = not _LIBRARIES.isdisjoint(self.open_names)


thread_state = _Thread()
_announced: "set[str]" = set()
_table: "Table"


def start(watch: "Watch", watch_imports: "Callable[[BeginImport], None]", table: "Table") -> None:
    """Starts timing, and tells ``table`` of each of its modules once that is imported."""
    global _table
    _table = table
    watch_imports(_begin_import)
    watch(sys.modules["_frozen_importlib_external"].SourceLoader, "source_to_code", _Compiling)


def _begin_import(name: str) -> "_Import | None":
    package = name.partition(".")[0]
    if package in thread_state.open_names or _is_within_the_standard_library(package):
        return _Import(name, None) if name in _table.modules and name not in sys.modules else None
    return None if name in sys.modules else _Import(name, _Package(name, package))


def _is_within_the_standard_library(package: str) -> bool:
    """What it imports for itself gets no step, as nobody can change that."""
    if package not in _STANDARD_NAMES or not thread_state.open_packages:
        return False
    # A program's own module may have such a name.
    outer = thread_state.open_packages[-1].package
    return outer in _STANDARD_NAMES and _is_standard(outer)


class _Import(Call):
    """One module's import. It is a step, unless its package is being imported already."""

    must_end = True

    def __init__(self, name: str, step: "_Package | None") -> None:
        self._name, self._step = name, step

    def end(self, result: "Any", error: "BaseException | None") -> None:
        try:
            if self._step is not None:
                self._step.end(result, error)
        finally:
            if error is None and self._name in _table.modules:
                _table.on_import(self._name)


class _Package(Step):
    def __init__(self, name: str, package: str) -> None:
        # A part that a package left for later goes by its own name.
        shown = ".".join(name.split(".")[:2]) if package in sys.modules else package
        super().__init__({"kind": "import", "module": shown})
        self.package = package
        # Source that was compiled in this step, and in no step within it that was reported.
        self.compile_seconds = 0.0
        self.compiled_files = 0
        self.compiled_in = ""
        outer = thread_state.open_packages
        if len(outer) < _MAX_ANNOUNCED_DEPTH and name not in _announced:
            _announced.add(name)
            reporting.announce(self)
        thread_state.set_open([*outer, self])

    def end(self, result: "Any", error: "BaseException | None") -> None:
        # Any that are still open inside it were broken off by a signal's exception.
        open_packages = thread_state.open_packages[: thread_state.open_packages.index(self)]
        thread_state.set_open(open_packages)
        shortest = _SHORTEST_SECONDS if error is None else _SHORTEST_FAILED_SECONDS
        if self.close() < shortest and not self.must_end:
            if open_packages:
                outer = open_packages[-1]
                outer.add_compiled(self.compile_seconds, self.compiled_files, self.compiled_in)
            return
        try:
            self.add_ending(error)
            self.facts["is_standard"] = _is_standard(self.package)
            if self.compiled_files:
                self.facts["compile_seconds"] = self.compile_seconds
                self.facts["compiled_files"] = self.compiled_files
                self.facts["compiled_in"] = self.compiled_in
        finally:
            reporting.report(self)

    def add_compiled(self, seconds: float, files: int, folder: str) -> None:
        self.compile_seconds += seconds
        self.compiled_files += files
        self.compiled_in = self.compiled_in or folder


def is_in_standard_library(file: str) -> bool:
    return file.startswith(_STANDARD_LIBRARY) and "-packages" not in file


def _is_standard(package: str) -> bool:
    if sys.modules.get(package) is None:
        return False
    # Not `getattr`, which would wake a lazy module.
    members = object.__getattribute__(sys.modules[package], "__dict__")
    file = members.get("__file__")
    return is_in_standard_library(file) if isinstance(file, str) else "__path__" not in members


class _Compiling(Call):
    def __init__(self, arguments: "Arguments") -> None:
        self._path, self._began = arguments["path"], monotonic()

    def end(self, result: "Any", error: "BaseException | None") -> None:
        if thread_state.open_packages and error is None:
            step = thread_state.open_packages[-1]
            above_package = self._path.rpartition(f"/{step.package}/")[0]
            # Not `os.path.dirname`, where a debugger that skips importlib would stop.
            folder = above_package or self._path.rpartition("/")[0]
            step.add_compiled(monotonic() - self._began, 1, folder)
