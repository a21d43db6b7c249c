"""Times imports by package, and the compiling of source that has no bytecode."""

import _thread
import os
import sys
from time import monotonic

from . import reporting
from .steps import Step
from .watching import Call

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from .calls import Table
    from .watching import Arguments, Watch, WatchAfter

_SHORTEST_SECONDS = 0.001
#: A request may try for a missing package each time.
_SHORTEST_FAILED_SECONDS = 0.02
_MAX_ANNOUNCED_DEPTH = 2
_STANDARD_LIBRARY = os.path.dirname(os.__file__)


class _Thread(_thread._local):
    def __init__(self) -> None:
        self.open_packages: list[_Package] = []


_thread_state = _Thread()
_announced: "set[str]" = set()
#: The imports that are under way, by the id of their lock's manager.
_locked: "dict[int, _Import | None]" = {}
_table: "Table"


def start(watch: "Watch", watch_after: "WatchAfter", table: "Table") -> None:
    """Starts timing, and tells ``table`` of each of its modules once that is imported."""
    global _table
    _table = table
    # Both `import` and `importlib.import_module` come here, and `-X importtime` times this call.
    machinery = sys.modules["_frozen_importlib"]
    if sys.version_info >= (3, 15):
        watch(machinery, "_find_and_load", lambda arguments: _begin_import(arguments["name"]))
    else:
        # That function's `with` statement shows the same, and any exception, from the side. So no
        # frame of ours lies under a module's code, and other exceptions need not be watched.
        # Both are outside the lock, as a signal's exception in our code would leave it held.
        watch_after(machinery._ModuleLockManager, "__init__", _before_lock)
        watch_after(machinery._ModuleLockManager, "__exit__", _after_lock)
    watch(sys.modules["_frozen_importlib_external"].SourceLoader, "source_to_code", _Compiling)


def _begin_import(name: str) -> "_Import | None":
    if name in sys.modules:
        return None
    package = name.partition(".")[0]
    for outer in reversed(_thread_state.open_packages):
        if outer.package == package:
            return _Import(name, None) if name in _table.modules else None
    return _Import(name, _Package(name, package))


def _before_lock(arguments: "Arguments", _result: object) -> None:
    manager = arguments["self"]
    _locked[id(manager)] = _begin_import(manager._name)


def _after_lock(arguments: "Arguments", _result: object) -> None:
    ended = _locked.pop(id(arguments["self"]), None)
    if ended is not None:
        ended.end(None, arguments["args"][1])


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
        if len(_thread_state.open_packages) < _MAX_ANNOUNCED_DEPTH and name not in _announced:
            _announced.add(name)
            reporting.announce(self)
        _thread_state.open_packages.append(self)

    def end(self, result: "Any", error: "BaseException | None") -> None:
        open_packages = _thread_state.open_packages
        # Any that are still open inside it were broken off by a signal's exception.
        del open_packages[open_packages.index(self) :]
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


def is_importing(packages: "set[str]") -> bool:
    """Whether this thread is inside the import of one of these."""
    for step in _thread_state.open_packages:  # noqa: SIM110, as a generator takes thrice as long
        if step.package in packages:
            return True
    return False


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
        if _thread_state.open_packages and error is None:
            step = _thread_state.open_packages[-1]
            above_package = self._path.rpartition(f"/{step.package}/")[0]
            # Not `os.path.dirname`, where a debugger that skips importlib would stop.
            folder = above_package or self._path.rpartition("/")[0]
            step.add_compiled(monotonic() - self._began, 1, folder)
