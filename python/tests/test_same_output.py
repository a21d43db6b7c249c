"""Each destination gets the bytes, the order and the whole lines that it would get alone."""

import json
import os
import re
import subprocess

import pytest
from twins import DESTINATIONS, as_pid_1, children, eventually, play, python, same, state, status

each_destination = pytest.mark.parametrize("kind", DESTINATIONS)
READY = '[PHASE]{"ready":true}'


@each_destination
def test_the_streams_are_of_the_same_kind(tmp_path, kind):
    source = """
        import stat
        for fd in (1, 2):
            file = os.fstat(fd)
            say(stat.filemode(file.st_mode), file.st_uid, os.isatty(fd), os.get_blocking(fd))
        say(os.path.sameopenfile(1, 2), sys.stdout.line_buffering, sys.stdout.seekable())
    """
    assert same(lambda twin: twin.run(python(source), kind), tmp_path)[0] == 0


@each_destination
def test_every_byte_arrives_in_order(tmp_path, kind):
    source = """
        import random
        random.seed(1)
        for _ in range(3000):
            os.write(random.choice([1, 2]), random.randbytes(random.randrange(600)))
    """
    assert len(same(lambda twin: twin.run(python(source), kind), tmp_path)[1]) > 800_000


@each_destination
def test_workers_lines_stay_whole(tmp_path, kind):
    # Only a file and a terminal keep longer writes in one piece.
    length = 9000 if kind in ("file", "terminal") else 3000
    source = f"""
        import contextlib
        os.fork(), os.fork()
        for _ in range(300):
            print("x" * 100, flush=True)
            say("x" * {length})
        with contextlib.suppress(ChildProcessError):
            while True:
                os.wait()
    """

    def lengths(twin):
        return sorted(map(len, twin.run(python(source), kind)[1].splitlines()))

    assert same(lengths, tmp_path) == [100] * 1200 + [length] * 1200


def test_two_servers_share_a_pipe_without_tearing_lines(tmp_path):
    def scenario(twin):
        output = twin.destination()
        source = "for _ in range(30000): say(sys.argv[1] * 150)"
        servers = [twin.start([*python(source), letter], output) for letter in "ab"]
        return list(map(status, servers)), set(output.finish().splitlines())

    assert same(scenario, tmp_path) == ([0, 0], {b"a" * 150, b"b" * 150})


def is_ready(twin):
    report = twin.folder / "report"
    return report.exists() and '"ok"' in report.read_text().split('"spans"')[0]


@each_destination
def test_our_text_waits_for_the_end_of_the_servers_line(tmp_path, kind):
    source = f"""
        os.write(1, b'{READY}\\nhalf a ')
        until("go"); time.sleep(0.3)
        say("line"); until("end")
    """

    def scenario(twin):
        output = twin.destination(kind)
        process = twin.start(python(source), output, flags=["--report-out=report", "--model=m"])
        eventually(lambda: is_ready(twin))
        twin.touch("go")
        output.until("m ready in")
        twin.touch("end")
        return status(process), output.finish().splitlines()[1]

    assert play(scenario, tmp_path) == (0, b"half a line")


@each_destination
def test_a_last_line_with_no_end_is_read_and_is_not_joined_to_ours(tmp_path, kind):
    def scenario(twin):
        return twin.run(["printf", "%s", READY], kind, flags=["--model=m"])[1].splitlines()

    lines = play(scenario, tmp_path)
    assert lines[0] == READY.encode() and b"m ready in" in b"".join(lines[1:])


def test_our_own_text_in_a_shared_file_is_not_read_as_the_servers(tmp_path):
    """The warning quotes a tag, and would be warned of in its turn."""
    source = """
        say("late [METRICS]")
        wait_for(lambda: has_text("output", "warmline: "))
    """

    def scenario(twin):
        twin.run(python(source), "file", flags=["--metrics-out=scrape"])
        return (twin.folder / "scrape").read_text()

    assert 'reason="bad_line"} 1\n' in play(scenario, tmp_path)


def test_a_file_is_read_from_where_the_server_begins_and_after_it_is_emptied(tmp_path):
    source = f"""
        say("x" * 100, '\\n[PHASE]{{"begin":"download"}}')
        wait_for(lambda: has_text("report", "download"))
        os.truncate(1, 0)
        say('[PHASE]{{"end":"download"}}\\n{READY}')
    """

    def scenario(twin):
        (twin.folder / "output").write_text('[PHASE]{"error":"yesterday"}\n')
        twin.run(python(source), "file", flags=["--report-out=report"])
        return json.loads((twin.folder / "report").read_text())["loads"]

    (load,) = play(scenario, tmp_path)
    assert load["outcome"] == "ok" and "download" in load["phase_seconds"]


def test_a_flood_of_our_own_lines_is_read_whole(tmp_path):
    line = f"[METRICS]Rows.Count:1|#|#type:COUNTER|#hostname:h,1,{'0' * 100}"

    def scenario(twin):
        flags = ["--auto-detect", "--metrics-out=scrape"]
        flood = ["sh", "-c", f"yes '{line}' | head -n 600000"]
        assert status(twin.start(flood, flags=flags, stdout=subprocess.DEVNULL)) == 0
        return (twin.folder / "scrape").read_text()

    assert re.search(r"^Rows\S* 600000$", play(scenario, tmp_path), re.MULTILINE)


def test_a_reader_that_leaves_ends_the_writer(tmp_path):
    def scenario(twin):
        process = twin.start(["yes"], stdout=subprocess.PIPE)
        process.stdout.readline()
        process.stdout.close()
        return status(process)

    assert same(scenario, tmp_path) == 141


def test_the_last_lines_after_a_stop_reach_a_reader_that_lags(tmp_path):
    source = """
        signal.signal(signal.SIGTERM, lambda *_: (say(*["x" * 98 + "\\n"] * 5000), sys.exit(3)))
        say("up"); time.sleep(200)
    """

    def scenario(twin):
        process = twin.start(python(source), stdout=subprocess.PIPE, bufsize=0)
        process.stdout.readline()
        below = children(process.pid)
        process.terminate()
        code = status(process)
        lines = process.stdout.read().count(b"x\n")
        eventually(lambda: not any(map(state, below)))
        return code, lines

    assert play(scenario, tmp_path) == (3, 5000)


@pytest.mark.parametrize("kind", ["pipe", "file", "terminal"])
def test_the_output_can_be_reopened_after_a_change_of_user(tmp_path, kind):
    if os.getuid() != 0:
        pytest.skip("only root can change user")
    source = "os.setuid(65534); open('/dev/stderr', 'a').write('reopened')"

    def scenario(twin):
        output = twin.destination(kind)
        os.fchown(output.writer, 65534, 65534)
        return status(twin.start(python(source), output)), output.finish()

    assert same(scenario, tmp_path) == (0, b"reopened")


def test_a_container_can_log_through_its_first_process(tmp_path):
    def scenario(twin):
        errors = twin.destination()
        script = "echo out >/proc/1/fd/1; echo error >/proc/1/fd/2"
        said = twin.run(["sh", "-c", script], before=as_pid_1(), stderr=errors.writer)
        return said, errors.finish()

    assert same(scenario, tmp_path) == ((0, b"out\n"), b"error\n")


def test_our_files_can_be_streams_that_we_inherited(tmp_path):
    def scenario(twin):
        reader, writer = os.pipe()
        flags = [f"--metrics-out=/dev/fd/{writer}"]
        process = twin.start(["echo", READY], twin.destination(), flags=flags, pass_fds=[writer])
        os.close(writer)
        with open(reader) as scrape:
            return "model_ready" in scrape.read(), status(process)

    assert play(scenario, tmp_path) == (True, 0)
