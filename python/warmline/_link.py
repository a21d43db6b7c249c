"""The connections to the socket of ``warmline run``.

Phase events have a connection of their own, so that they never wait behind metrics. They
are sent at once. So is a metric line after a quiet moment; the lines that follow it closely
are gathered, because a system call costs more than all the rest. A ``Pool``'s worker gathers
nothing, as the pool kills it the moment that its results are in.
"""

from __future__ import annotations

import atexit
import errno
import os
import socket
import sys
import threading
from time import monotonic, sleep

from ._warnings import warn_once

SOCKET_VARIABLE = "WARMLINE_SOCKET"

#: The longest that a line waits for later ones to take it along.
_GATHER_SECONDS = 0.01
#: How long the last lines of a burst wait for the thread that sends them.
_SWEEP_SECONDS = 0.04
_BACKLOG_SECONDS = 0.001
#: About what a socket takes at once.
_MAX_GATHERED_LINES = 800
_MAX_UNSENT_BYTES = 32 << 20
#: How long a stalled supervisor can hold up the end of the process, or a ``Pool``'s worker.
_EXIT_SECONDS = 1.0
_PASSING_ERRORS = (errno.EAGAIN, errno.EMFILE, errno.ENFILE, errno.ENOBUFS)
#: A program may have asked to die of SIGPIPE.
_SEND_FLAGS = getattr(socket, "MSG_NOSIGNAL", 0)


class _Connection:
    """Sends lines to the socket, in order and without waiting, from any thread."""

    def __init__(self, reports_drops: bool) -> None:
        self.lines: list[str] = []
        self.dropped = 0
        self._reported = 0 if reports_drops else None
        self.sent_bytes = 0
        self._unsent = bytearray()
        self._socket: socket.socket | None = None
        self._inode = 0
        self._is_lost = False
        self._sending = threading.Lock()

    @property
    def is_idle(self) -> bool:
        return not (self.lines or self._unsent)

    @property
    def queued_bytes(self) -> int:
        """What ``sent_bytes`` will be once all that was flushed so far is sent."""
        return self.sent_bytes + len(self._unsent)

    def flush(self) -> None:
        # If another thread is sending, the sweeper follows up. Waiting here could deadlock a
        # signal handler that records.
        acquired: list[bool] = []
        try:
            # In one step, so that a signal handler that raises can't leave the lock held.
            acquired.extend(map(self._sending.acquire, (False,)))
            if acquired[0]:
                self._take_lines()
                self._send()
        finally:
            if acquired and acquired[0]:
                self._sending.release()

    def _take_lines(self) -> None:
        # Other threads only append, so these two steps lose nothing between them.
        lines = self.lines[:]
        del self.lines[: len(lines)]
        if self._is_lost or len(self._unsent) > _MAX_UNSENT_BYTES:
            self.dropped += len(lines)
            if not self._is_lost:
                warn_once("telemetry is being dropped, as `warmline run` does not keep up")
            return
        if self._reported is not None and self._reported < self.dropped:
            lines.append(f'[METRICS]{{"dropped":true}}\t{self.dropped - self._reported}\n')
            self._reported = self.dropped
        self._unsent += "".join(lines).encode(errors="replace")

    def _send(self) -> None:
        try:
            while self._unsent:
                sent = self._connect().send(self._unsent, _SEND_FLAGS)
                del self._unsent[:sent]
                self.sent_bytes += sent
        except (OSError, KeyError, AttributeError) as error:
            if getattr(error, "errno", None) in _PASSING_ERRORS:
                return
            if isinstance(error, TimeoutError) and error.errno is None:
                raise  # The program's own, from its signal handler.
            # No variable, no such sockets on this system, or nobody there. None will change.
            self._is_lost = True
            self.dropped += self._unsent.count(b"\n")
            self._unsent.clear()
            _warn_of_loss(error)

    def _connect(self) -> socket.socket:
        self._forget_if_closed()
        if self._socket is None:
            path = os.environ[SOCKET_VARIABLE]
            opened = socket.socket(socket.AF_UNIX, socket.SOCK_STREAM)
            try:
                opened.setblocking(False)
                opened.connect(path)
            except OSError:
                opened.close()
                raise
            self._socket, self._inode = opened, os.fstat(opened.fileno()).st_ino
        return self._socket

    def _forget_if_closed(self) -> None:
        """A program that closes every descriptor may since have given our number to another."""
        if self._socket is not None:
            try:
                if os.fstat(self._socket.fileno()).st_ino == self._inode:
                    return
            except OSError as error:
                if error.errno != errno.EBADF:
                    raise
            self._socket.detach()
            self._socket = None

    def close(self) -> None:
        self._forget_if_closed()
        if self._socket is not None:
            self._socket.close()


def _warn_of_loss(error: Exception) -> None:
    if not isinstance(error, (KeyError, AttributeError, FileNotFoundError)):
        reason = getattr(error, "strerror", error)
        warn_once(f"telemetry is being dropped, as `warmline run` can't be reached: {reason}")
    elif _is_export_configured():
        warn_once(
            "OTEL_* variables are set, but the Python client exports only through its supervisor;"
            " start this program with `warmline run -- COMMAND`"
        )


def _is_export_configured() -> bool:
    if os.environ.get("OTEL_SDK_DISABLED", "").lower() == "true":
        return False
    return any(name.startswith("OTEL_") and value for name, value in os.environ.items())


def _is_pool_worker() -> bool:
    process = sys.modules.get("multiprocessing.process")
    current = getattr(process, "current_process", None)
    return current is not None and "PoolWorker" in current().name


_metrics = _Connection(reports_drops=True)
_phases = _Connection(reports_drops=False)
_gathering_until = 0.0
_sweeping = threading.Lock()
_has_stalled = False


def send_metric(line: str) -> None:
    global _gathering_until
    lines = _metrics.lines
    lines.append(line)
    now = monotonic()
    if now >= _gathering_until or len(lines) >= _MAX_GATHERED_LINES:
        if _is_pool_worker():
            _drain()
        else:
            _gathering_until = now + _GATHER_SECONDS
            _metrics.flush()
        if not _metrics.is_idle:
            _start_sweeping()
    elif not _sweeping.locked():
        _start_sweeping()


def send_phase(line: str) -> None:
    # What was recorded before an `unload` must not arrive after it.
    _metrics.flush()
    _phases.lines.append(line)
    _phases.flush()
    if _phases.lines:
        # Another thread is sending. Let it finish, so that this event too is out before a kill.
        sleep(0.001)
        _phases.flush()
    if not _phases.is_idle:
        _start_sweeping()


def dropped() -> int:
    """How many metric lines this process has dropped for want of a supervisor that reads."""
    _metrics.flush()
    return _metrics.dropped


def _start_sweeping() -> None:
    # The thread lives only while there is something to send. It is a daemon only if its starter
    # is, so that a process waits for it: multiprocessing's children exit without running atexit.
    if _sweeping.acquire(blocking=False):
        try:
            threading.Thread(target=_sweep, name="warmline").start()
        except RuntimeError:
            _sweeping.release()
            _metrics.flush()


def _sweep() -> None:
    pause = _SWEEP_SECONDS
    while threading.main_thread().is_alive() or threading.current_thread().daemon:
        sleep(pause)
        sent_before = _metrics.sent_bytes
        _phases.flush()
        _metrics.flush()
        if _phases.is_idle and _metrics.is_idle:
            _sweeping.release()
            # A line that came just now has seen the lock held, and counts on this thread.
            if (_phases.is_idle and _metrics.is_idle) or not _sweeping.acquire(blocking=False):
                return
        # Work a backlog off as fast as it is taken.
        is_moving = _metrics.sent_bytes > sent_before
        pause = _BACKLOG_SECONDS if is_moving else min(pause * 2, _SWEEP_SECONDS)
    # The process may be ending, or may live on in other threads.
    sleep(_SWEEP_SECONDS)
    _sweeping.release()
    _drain()


def _drain() -> None:
    """Sends what has been recorded so far, unless the supervisor has stalled."""
    global _has_stalled
    _metrics.flush()
    goal, last_progress = _metrics.queued_bytes, monotonic()
    while not _has_stalled and (_metrics.sent_bytes < goal or not _phases.is_idle):
        sent_before = _metrics.sent_bytes
        sleep(_BACKLOG_SECONDS)
        _phases.flush()
        _metrics.flush()
        goal = min(goal, _metrics.queued_bytes)
        if _metrics.sent_bytes > sent_before:
            last_progress = monotonic()
        if monotonic() - last_progress > _EXIT_SECONDS:
            _has_stalled = True
            warn_once("the last telemetry may be lost, as `warmline run` has stalled")


def _start_afresh() -> None:
    """A forked child has its parent's lines, locks and sockets, and must use none of them."""
    global _metrics, _phases, _sweeping, _gathering_until
    _metrics.close()
    _phases.close()
    _metrics, _phases = _Connection(reports_drops=True), _Connection(reports_drops=False)
    _sweeping, _gathering_until = threading.Lock(), 0.0


atexit.register(_drain)
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_start_afresh)
