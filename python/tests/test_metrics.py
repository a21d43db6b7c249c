import subprocess
import sys

import pytest
from conftest import ROOT, clean_environment

DECLARED = """
metrics:
  counter: [{name: rows.read, unit: "{row}", dimensions: [table]}]
  up_down_counter: [{name: slots, unit: "{slot}"}]
  gauge: [{name: fill, unit: "1", dimensions: [model]}]
  histogram: [{name: wait, unit: us, buckets: [1000]}]
"""


@pytest.fixture
def declared(tmp_path):
    (tmp_path / "metrics.yaml").write_text(DECLARED)
    return "--metrics-config=metrics.yaml"


def test_handles_record_any_label_and_any_number(run, declared):
    finished = run(
        r"""
        import decimal, logging
        logging.disable()
        rows = warmline.counter("rows.read", table='a,b:c|"\n\udc80')
        rows.inc()
        for step in (1e16, decimal.Decimal(2), True, "seven\n[PHASE]{}", None, -1):
            rows.add(step)
        warmline.counter("slots").add(-3)
        with warmline.histogram("wait").time():
            time.sleep(0.01)
        for fill in (0.25, 0.5):
            warmline.gauge("fill", model="gone").set(fill)
        warmline.unload("gone")
        """,
        declared,
    )
    assert finished.sum("rows_read_total", table='a,b:c|"\n?') == 1e16 + 4
    assert finished.sum("warmline_dropped_total") == 3
    assert (finished.sum("slots"), finished.sum("fill")) == (-3, None)
    assert finished.sum("wait_sum") >= 10_000
    assert finished.process.stdout == ""


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_totals_are_exact_across_threads_and_processes(run, declared, method):
    finished = run(
        f"""
        import multiprocessing, threading
        rows = warmline.counter("rows.read", table="t")

        def count():
            for _ in range(20_000):
                rows.inc()

        def in_threads():
            threads = [threading.Thread(target=count) for _ in range(3)]
            for thread in threads:
                thread.start()
            for thread in threads:
                thread.join()

        if __name__ == "__main__":
            count()  # Some of this is still unsent when the children start.
            context = multiprocessing.get_context("{method}")
            children = [context.Process(target=in_threads) for _ in range(3)]
            for child in children:
                child.start()
            in_threads()
            for child in children:
                child.join()
        """,
        declared,
    )
    assert finished.sum("rows_read_total") == 13 * 20_000


def test_a_stalled_supervisor_blocks_nothing_and_every_line_is_accounted_for(run, declared):
    finished = run(
        """
        rows = warmline.counter("rows.read", table="t")
        os.kill(os.getppid(), signal.SIGSTOP)
        try:
            with warmline.phase("warmup"):
                for _ in range(400_000):
                    rows.inc()
            dropped = warmline.dropped()
        finally:
            os.kill(os.getppid(), signal.SIGCONT)
        wait_for(lambda: warmline._link._metrics.is_idle)
        warmline.dropped()
        print(dropped)
        """,
        declared,
    )
    dropped = finished.sum("warmline_dropped_total", reason="client_dropped")
    assert dropped == int(finished.process.stdout) > 0
    assert dropped + finished.sum("rows_read_total") == 400_000
    assert "warmup" in finished.loads[0]["phase_seconds"]


@pytest.mark.parametrize("variables", [{}, {"WARMLINE_SOCKET": "/nowhere/socket"}])
def test_with_no_supervisor_lines_are_dropped_and_counted(variables):
    source = """if True:
        import warmline
        with warmline.phase("download"):
            for _ in range(1000):
                warmline.metrics.add_counter("a", 1)
            warmline.metrics.get_metric("b").add_or_update(1, ["x"])
        print(warmline.dropped())
    """
    environment = clean_environment(PYTHONPATH=str(ROOT / "python"), **variables)
    alone = subprocess.run(
        [sys.executable, "-c", source], env=environment, capture_output=True, text=True, timeout=60
    )
    assert (alone.stdout, alone.stderr) == ("1001\n", "")


def test_get_metric_knows_the_declarations(run, declared):
    finished = run(
        """
        warmline.metrics.get_metric("rows.read").add_or_update(2, ["t"])
        try:
            warmline.metrics.get_metric("rows.read", warmline.MetricTypes.GAUGE)
        except KeyError as error:
            print(error)
        """,
        declared,
    )
    assert finished.sum("rows_read_total", table="t") == 2
    assert "no gauge 'rows.read' is declared" in finished.process.stdout


def test_a_daemon_thread_that_keeps_recording_does_not_keep_the_process(run, declared):
    finished = run(
        """
        import threading

        def forever():
            while True:
                warmline.counter("rows.read", table="daemon").inc()

        for _ in range(2):
            warmline.counter("rows.read", table="main").inc()
        threading.Thread(target=forever, daemon=True).start()
        time.sleep(0.2)
        warmline.counter("rows.read", table="main").inc()
        """,
        declared,
    )
    assert finished.sum("rows_read_total", table="main") == 3


def test_a_program_that_reuses_our_descriptor_gets_none_of_our_lines(run, declared):
    finished = run(
        """
        import socket
        slots = warmline.counter("slots")
        slots.inc()
        os.closerange(3, 100)
        ours, theirs = socket.socketpair()
        slots.inc(5)
        assert warmline.dropped() == 0
        theirs.setblocking(False)
        ours.send(b"only this")
        assert theirs.recv(999) == b"only this"
        """,
        declared,
    )
    assert finished.sum("slots") == 6


def test_a_signal_handler_that_raises_is_heard_and_recording_goes_on(run, declared):
    finished = run(
        """
        def time_out(*_):
            raise TimeoutError
        signal.signal(signal.SIGALRM, time_out)
        for _ in range(2000):
            try:
                signal.setitimer(signal.ITIMER_REAL, 0.0001)
                for _ in range(1_000_000):
                    warmline.counter("slots").inc()
                    warmline.dropped()
                raise SystemExit("the exception was swallowed")
            except TimeoutError:
                pass
        warmline.gauge("fill", model="m").set(7)
        """,
        declared,
    )
    assert finished.sum("fill") == 7


def test_a_timer_lasts_as_long_as_the_work_of_any_function(run, declared):
    finished = run(
        """
        import asyncio
        wait = warmline.histogram("wait")

        @wait.time()
        async def coroutine():
            await asyncio.sleep(0.01)

        @wait.time()
        def generator():
            yield time.sleep(0.01)

        @wait.time()
        async def stream():
            yield await asyncio.sleep(0.01)

        async def main():
            await coroutine()
            assert [item async for item in stream()] == [None]

        asyncio.run(main())
        list(generator())
        """,
        declared,
    )
    assert finished.sum("wait_count") == 3
    assert finished.sum("wait_sum") >= 30_000
