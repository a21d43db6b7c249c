"""Runs a scenario twice, alone and under `warmline run`, and compares what it returns."""

import contextlib
import fcntl
import os
import pty
import signal
import socket
import subprocess
import sys
import termios
import textwrap
import threading
import time

import pytest
from conftest import TARGET, WAITING, clean_environment

WARMLINE = [str(TARGET / "debug/warmline"), "run", "--listen=off"]
DESTINATIONS = ["pipe", "file", "terminal", "socket"]

PRELUDE = """
import os, signal, sys, time
def say(*words):
    os.write(1, (" ".join(map(str, words)) + "\\n").encode())
def until(name):
    wait_for(lambda: os.path.exists(name))
"""


def python(source):
    return [sys.executable, "-c", WAITING + PRELUDE + textwrap.dedent(source)]


def eventually(ask, what="a condition"):
    deadline = time.monotonic() + 120
    while not (answer := ask()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.01)
    return answer


def state(pid):
    """A letter of `ps`, or None once the process has ended."""
    with contextlib.suppress(OSError), open(f"/proc/{pid}/stat") as stat:
        letter = stat.read().rsplit(")")[-1].split()[0]
        return None if letter == "Z" else letter


def children(pid):
    found = []
    for task in os.listdir(f"/proc/{pid}/task"):
        with contextlib.suppress(OSError), open(f"/proc/{pid}/task/{task}/children") as listed:
            found += map(int, listed.read().split())
    return found


def status(process):
    """As a shell reports it."""
    code = process.wait(120)
    return 128 - code if code < 0 else code


def as_pid_1():
    """What goes in front of a command to make it the first process of a new namespace."""
    unshare = ["unshare", "--user", "--map-root-user", "--pid", "--kill-child", "--mount-proc"]
    if subprocess.run([*unshare, "true"]).returncode != 0:
        pytest.skip("no namespace can be made")
    return unshare


def take_terminal():
    """For `preexec_fn`, in a new session: standard input becomes the controlling terminal."""
    fcntl.ioctl(0, termios.TIOCSCTTY, 0)


class Destination:
    """Somewhere to write to, and what has arrived there."""

    def __init__(self, kind, folder):
        self.path, self.arrived, self.thread = folder / "output", bytearray(), None
        if kind == "file":
            self.writer = os.open(self.path, os.O_WRONLY | os.O_CREAT | os.O_APPEND)
            return
        if kind == "terminal":
            self.reader, self.writer = pty.openpty()
            termios.tcsetwinsize(self.writer, (31, 97))
        elif kind == "socket":
            self.reader, self.writer = (end.detach() for end in socket.socketpair())
        else:
            self.reader, self.writer = os.pipe()
        self.thread = threading.Thread(target=self.collect, daemon=True)
        self.thread.start()

    def collect(self):
        with contextlib.suppress(OSError):
            while chunk := os.read(self.reader, 1 << 16):
                self.arrived += chunk

    def read(self):
        return bytes(self.arrived) if self.thread else self.path.read_bytes()

    def until(self, text, times=1):
        eventually(lambda: self.read().count(text.encode()) >= times, repr(text))

    def finish(self):
        """Waits until every writer has closed it."""
        os.close(self.writer)
        if self.thread:
            self.thread.join(120)
            assert not self.thread.is_alive()
            os.close(self.reader)
        return self.read()


class Twin:
    """One side of a comparison."""

    def __init__(self, folder, is_wrapped):
        folder.mkdir()
        self.folder, self.is_wrapped, self.started = folder, is_wrapped, []

    def command(self, command, flags=()):
        return [*WARMLINE, *flags, "--", *command] if self.is_wrapped else list(command)

    def start(self, command, to=None, *, before=(), flags=(), env=None, **options):
        """Starts `command` in a process group of its own. `before` goes in front of warmline."""
        options = {"stdin": subprocess.DEVNULL} | options
        if to:
            options = {"stdout": to.writer, "stderr": to.writer} | options
        if "start_new_session" not in options:
            options["process_group"] = 0
        variables = clean_environment(**(env or {}))
        variables.pop("PYTHONUNBUFFERED", None)
        process = subprocess.Popen(
            [*before, *self.command(command, flags)],
            cwd=self.folder,
            env=variables,
            **options,
        )
        self.started.append(process)
        return process

    def run(self, command, kind="pipe", **options):
        output = self.destination(kind)
        return status(self.start(command, output, **options)), output.finish()

    def destination(self, kind="pipe"):
        return Destination(kind, self.folder)

    def touch(self, name):
        (self.folder / name).touch()

    def end_all(self):
        for process in self.started:
            if process.poll() is None:
                os.killpg(process.pid, signal.SIGKILL)
                process.wait()


def play(scenario, folder, is_wrapped=True):
    twin = Twin(folder / ("wrapped" if is_wrapped else "alone"), is_wrapped)
    try:
        return scenario(twin)
    finally:
        twin.end_all()


def same(scenario, folder):
    """Returns what `scenario` does, after checking that it is the same under warmline."""
    alone = play(scenario, folder, is_wrapped=False)
    wrapped = play(scenario, folder)
    assert wrapped == alone, f"alone {alone!r:.2000}, and under warmline {wrapped!r:.2000}"
    return alone
