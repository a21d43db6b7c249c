import json
import os
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest
from prometheus_client.parser import text_string_to_metric_families

ROOT = Path(__file__).parents[2]
TARGET = ROOT / os.environ.get("CARGO_TARGET_DIR", "target")
OURS = ("OTEL_", "WARMLINE_", "TS_", "PYTHONPATH", "PYTHONUNBUFFERED")

#: What a test's own program begins with, to wait for a condition.
WAITING = """
import os, time
def wait_for(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.01)
def has_text(name, text):
    if not os.path.exists(name):
        return False
    with open(name) as file:
        return text in file.read()
"""


def clean_environment(**more):
    return {name: value for name, value in os.environ.items() if not name.startswith(OURS)} | more


class Run:
    """A finished `warmline run`."""

    def __init__(self, folder, flags, command):
        folder.mkdir(exist_ok=True)
        outputs = ["--listen=off", "--report-out=report", "--metrics-out=scrape"]
        self.process = subprocess.run(
            [TARGET / "debug/warmline", "run", *outputs, *flags, "--", *command],
            cwd=folder,
            env=clean_environment(PYTHONPATH=str(ROOT / "python")),
            capture_output=True,
            text=True,
            timeout=120,
        )
        self.folder = folder
        self.loads = json.loads((folder / "report").read_text())["loads"]
        # This parser would add `_total` to a counter's name.
        lines = (folder / "scrape").read_text().split("\n")
        untyped = "\n".join(line for line in lines if not line.startswith("#"))
        families = text_string_to_metric_families(untyped)
        self.samples = [sample for family in families for sample in family.samples]

    def sum(self, name, **labels):
        found = [s for s in self.samples if s.name == name and labels.items() <= s.labels.items()]
        return sum(sample.value for sample in found) if found else None


@pytest.fixture
def run(tmp_path):
    """Runs Python source under `warmline run`, and checks its status."""

    def run(source, *flags, status=0):
        script = tmp_path / "worker.py"
        script.write_text(f"{WAITING}import signal, warmline\n{textwrap.dedent(source)}")
        finished = Run(tmp_path, flags, [sys.executable, script])
        assert finished.process.returncode == status, finished.process.stderr
        return finished

    return run
