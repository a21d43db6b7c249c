"""Runs the commands of docs/python.md in a copy of the repository, on ports that are free."""

import contextlib
import os
import re
import shutil
import signal
import subprocess
import sys

import pytest
from conftest import ROOT, TARGET, clean_environment
from hooked import free_ports

TOOLS = os.environ.get("WARMLINE_TEST_TOOLS")


def blocks(language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / "docs/python.md").read_text(), re.DOTALL)


def test_the_first_example_prints_what_the_page_shows(tmp_path):
    (tmp_path / "app.py").write_text(blocks("python")[0])
    environment = clean_environment(
        PATH=f"{TARGET}/debug:{os.path.dirname(sys.executable)}:{os.environ['PATH']}",
        PYTHONPATH=str(ROOT / "python"),
        WARMLINE_LISTEN="off",
    )

    def enter(example):
        command, shown = example.split("\n", 1)
        printed = subprocess.check_output(
            command, shell=True, cwd=tmp_path, env=environment, stderr=subprocess.STDOUT, text=True
        )
        return shown, printed

    (waterfall, printed), (series, found) = map(enter, blocks("console")[0].split("$ ")[1:])
    # Times differ from run to run, so a row is compared up to its first figure or bar.
    for row in re.findall(r"^[ a-z_]+[a-z]", waterfall, re.MULTILINE):
        assert re.search(f"^{row} ", printed, re.MULTILINE), printed
    assert found == series


@pytest.mark.skipif(not TOOLS, reason="WARMLINE_TEST_TOOLS is unset; run scripts/test")
def test_the_tutorial_ends_in_a_query_that_prometheus_answers(tmp_path):
    clone = tmp_path / "warmline"
    shutil.copytree(ROOT, clone, ignore=shutil.ignore_patterns("target", ".git", ".venv"))
    ports = dict(zip(["8080", "9090", "24964"], map(str, free_ports(3)), strict=True))

    def moved(text):
        return re.sub("|".join(ports), lambda port: ports[port[0]], text)

    configuration = clone / "examples/python-worker/prometheus.yml"
    configuration.write_text(moved(configuration.read_text()))
    script = moved("".join(block for block in blocks("sh") if "docker" not in block))

    environment = clean_environment(
        PATH=f"{TOOLS}/bin:{os.environ['PATH']}",
        WARMLINE_LISTEN=moved("127.0.0.1:24964"),
        # The same package as users get, without the minutes of a release build.
        MATURIN_PEP517_ARGS="--profile dev",
        CARGO_TARGET_DIR=str(TARGET / "tutorial"),
    )
    with open(tmp_path / "output", "w+") as output:
        shell = subprocess.Popen(
            ["bash", "-e", "-c", script],
            cwd=clone,
            env=environment,
            stdout=output,
            stderr=output,
            start_new_session=True,
        )
        try:
            shell.wait(timeout=1800)
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(shell.pid, signal.SIGKILL)
        output.seek(0)
        said = output.read()

    assert shell.returncode == 0, said
    assert "all-MiniLM-L6-v2 ready in" in said
    assert re.search(r'TokensEmbedded\{.*ModelName="all-MiniLM-L6-v2".*\} => 8 @', said), said
