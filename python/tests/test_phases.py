def steps(load):
    names = {span["id"]: span["name"] for span in load["spans"]}
    return [(s["name"], names[s["parent"]], s["outcome"]) for s in load["spans"][2:]]


def test_blocks_and_decorators_nest_and_tasks_run_side_by_side(run):
    finished = run("""
        import asyncio

        @warmline.phase("download", source="hub")
        async def fetch(seconds):
            warmline.annotate(cache="miss", odd={1: float("nan")})
            await asyncio.sleep(seconds)

        @warmline.phase("convert")
        def convert():
            raise ValueError("bad header")

        async def main():
            with warmline.phase("device_load", model="m") as loading:
                slow = asyncio.create_task(fetch(60))
                await asyncio.create_task(fetch(0.01))
                slow.cancel()
                await asyncio.wait([slow])
                try:
                    convert()
                except ValueError:
                    loading.annotate(bytes=7)
            warmline.ready()

        asyncio.run(main())
    """)
    (load,) = finished.loads
    assert (load["model"], load["outcome"], load["cache"]) == ("m", "ok", "miss")
    assert steps(load) == [
        ("device_load", "model.load", "ok"),
        ("download", "device_load", "cancelled"),
        ("download", "device_load", "ok"),
        ("convert", "device_load", "error"),
    ]
    assert load["spans"][2]["attributes"]["bytes"] == 7
    assert load["spans"][5]["error"] == "ValueError: bad header"


def test_an_exception_fails_the_load_in_its_phase(run):
    finished = run('with warmline.phase("download"): open("weights")', status=1)
    failure = finished.loads[0]["failure"]
    assert failure["phase"] == "download"
    assert "FileNotFoundError" in failure["reason"]


def test_four_workers_with_one_killed_while_it_loads(run):
    finished = run(
        """
        import multiprocessing

        def work(rank, all_loading):
            with warmline.phase("device_load", rank=rank):
                for _ in range(1000):
                    warmline.metrics.add_counter("Tensors", 1)
                all_loading.wait()
                if rank == 2:
                    time.sleep(0.5)  # The client sends its metrics within 50 ms.
                    os.kill(os.getpid(), signal.SIGKILL)
                wait_for(lambda: has_text("report", "ended in"))
            with warmline.phase("warmup"):
                for _ in range(500):
                    warmline.metrics.add_counter("Tensors", 1)

        if __name__ == "__main__":
            context = multiprocessing.get_context("spawn")
            all_loading = context.Barrier(4)
            workers = [context.Process(target=work, args=(n, all_loading)) for n in range(4)]
            for worker in workers:
                worker.start()
            for worker in workers:
                worker.join()
            print(workers[2].pid)
        """,
        "--auto-detect",
        "--model=m",
    )
    assert finished.sum("Tensors", ModelName="m", Level="Model") == 4 * 1000 + 3 * 500
    (load,) = finished.loads
    victim = finished.process.stdout.strip()
    assert load["failure"] == {
        "phase": "device_load",
        "reason": f"process {victim} ended in device_load",
    }
    failed = [span["attributes"]["rank"] for span in load["spans"][1:] if span["outcome"] != "ok"]
    assert failed == [2]
    assert finished.sum("model_load_time_seconds_count", outcome="error") == 1


def test_a_worker_that_is_replaced_does_not_fail_the_load(run):
    finished = run("""
        for dies in (True, False):
            if os.fork() == 0:
                with warmline.phase("device_load"):
                    if dies:
                        os.kill(os.getpid(), signal.SIGKILL)
                os._exit(0)
            os.wait()
            wait_for(lambda: has_text("report", "ended in"))
    """)
    (load,) = finished.loads
    assert (load["outcome"], [outcome for *_, outcome in steps(load)]) == ("ok", ["error", "ok"])


def test_ready_does_not_overtake_what_the_workers_said_before_it(run):
    finished = run("""
        os.kill(os.getppid(), signal.SIGSTOP)
        try:
            warmline.unload("so that this connection is the first to be read")
            for _ in range(4):
                if os.fork() == 0:
                    for _ in range(20):
                        with warmline.phase("warmup"):
                            pass
                    os._exit(0)
                os.wait()
            warmline.ready()
        finally:
            os.kill(os.getppid(), signal.SIGCONT)
    """)
    (load,) = finished.loads
    assert steps(load) == [("warmup", "model.load", "ok")] * 80


def test_a_bare_decorator_names_the_phase_and_numpy_numbers_stay_numbers(run):
    finished = run("""
        import numpy

        @warmline.phase
        def download():
            warmline.annotate(bytes=numpy.int64(7), share=numpy.float32(0.5))

        download()
    """)
    span = finished.loads[0]["spans"][2]
    facts = span["attributes"]
    assert (span["phase"], facts["bytes"], facts["share"]) == ("download", 7, 0.5)


def test_the_caller_of_a_generator_is_not_inside_its_phase(run):
    finished = run("""
        @warmline.phase("download")
        def shards():
            yield 1

        for _ in shards():
            with warmline.phase("convert"):
                pass
    """)
    assert [parent for _, parent, _ in steps(finished.loads[0])] == ["model.load"] * 2
