"""How found steps nest, join what else is known, and make loads."""

import sys

import pytest
from conftest import ROOT
from hooked import (
    AWAIT_REPORT,
    ONNXRUNTIME,
    READY,
    ended_loads,
    finish,
    free_port,
    loads,
    running,
    start,
    until,
    warmline,
    write,
)

SLOW = "import time; time.sleep(0.3)"
MAIN = [sys.executable, "main.py"]


@pytest.fixture
def folder(tmp_path):
    write(tmp_path, onnxruntime=ONNXRUNTIME, heavy=SLOW)
    return tmp_path


def test_imports_go_by_package_and_lazy_ones_are_found(folder):
    write(
        folder,
        big__init="from . import part",
        big__part=f"import heavy; {SLOW}",
        big__lazy=SLOW,
        main=f"import big, importlib; importlib.import_module('big.lazy'); {READY}",
    )
    (load,) = start(folder, MAIN)
    assert {"import big", "import big > import heavy", "import big.lazy"} <= set(load.paths)
    assert load.named("import big")[0]["seconds"] >= 0.6
    assert set(load["phase_seconds"]) == {"boot", "unattributed"} and load.counts_nothing_twice


def test_the_largest_model_names_the_load_unless_the_flag_does(folder):
    (folder / "scaler.onnx").write_bytes(bytes(10))
    (folder / "fraud").mkdir()
    (folder / "fraud/model.onnx").write_bytes(bytes(1000))
    sessions = "[o.InferenceSession(file) for file in ('scaler.onnx', 'fraud/model.onnx')]"
    write(folder, main=f"import onnxruntime as o; {sessions}; {READY}")
    assert start(folder, MAIN)[0]["model"] == "fraud"
    assert start(folder, MAIN, "--model=mine")[0]["model"] == "mine"


def test_steps_take_the_phase_that_the_program_marked(folder):
    write(
        folder,
        app="""
            import onnxruntime, warmline
            with warmline.phase("warmup"):
                import heavy
                onnxruntime.InferenceSession("m")
            warmline.ready()
        """,
        main="import app",
    )
    (load,) = start(folder, MAIN, PYTHONPATH=ROOT / "python")
    assert {"boot > import app", "warmup > import heavy", "warmup > load model"} <= set(load.paths)
    assert list(load["phase_seconds"]) == ["boot", "warmup", "unattributed"]
    # On a busy machine, `import app` has a last piece between the phase and ready.
    outermost = [span for span in load["spans"] if span["parent"] == load["spans"][0]["id"]]
    for phase in ("boot", "warmup"):
        seconds = sum(span["seconds"] for span in outermost if span["phase"] == phase)
        assert load["phase_seconds"][phase] == pytest.approx(seconds, 1e-3)
    assert load.counts_nothing_twice


def test_steps_fill_vllm_s_boot_and_nothing_counts_twice(folder):
    write(
        folder,
        main="""
            def log(text):
                print(f"INFO 03-14 09:00:00 [server.py:1] {text}", flush=True)
                time.sleep(0.5)

            import heavy, onnxruntime, time
            log("vLLM API server version 0.25.1")
            log("Initializing a V1 LLM engine (v0.25.1) with config: model='acme/chat'")
            log("Starting to load model acme/chat...")
            onnxruntime.InferenceSession("another/name", 1)
            log("Loading model weights took 30.5 GB")
            log("Starting vLLM server on http://127.0.0.1:8000")
            log("Application startup complete.")
        """,
    )
    (load,) = start(folder, MAIN)
    assert load["model"] == "acme/chat"
    assert {"boot > import heavy", "load model > load model"} <= set(load.paths)
    assert load.counts_nothing_twice


def test_a_worker_that_outlives_its_parents_import_is_not_inside_it(folder):
    write(
        folder,
        first=SLOW,
        second=SLOW,
        worker="import first; print(flush=True); input(); import second",
        plugin="import __main__; __main__.worker.stdout.readline()",
        main=f"""
            import subprocess, sys
            pipe = subprocess.PIPE
            worker = subprocess.Popen([sys.executable, "worker.py"], stdin=pipe, stdout=pipe)
            import plugin
            worker.communicate(b"go on")
            {READY}
        """,
    )
    (load,) = start(folder, MAIN)
    assert {"import plugin", "import first", "import second"} <= set(load.paths)


def test_each_torchserve_worker_fills_its_own_row(folder):
    write(
        folder,
        first=SLOW,
        second=SLOW,
        worker="import sys, time; time.sleep(0.5); __import__(sys.argv[1]); time.sleep(0.5)",
        main="""
            import subprocess, sys, time

            def log(thread, text):
                print(f"2026-03-14T09:00:00,000 [INFO ] {thread} {text}", flush=True)

            log("main", "org.pytorch.serve.PluginsManager - Initializing plugins manager...")
            log("main", "org.pytorch.serve.wlm.ModelManager - Model cats loaded.")
            for port in (9000, 9001):
                logger = "org.pytorch.serve.wlm.WorkerLifeCycle"
                log(f"W-{port}-cats_1.0", f"{logger} - Worker cmdline: [python]")
            began = time.time()
            workers = [
                subprocess.Popen([sys.executable, "worker.py", module, f"/tmp/.ts.sock.{port}"])
                for module, port in (("second", 9001), ("first", 9000))
            ]
            for worker in workers:
                worker.wait()
            took = (time.time() - began) * 1000
            for port in (9000, 9001):
                log(f"W-{port}-cats_1.0", f"TS_METRICS - WorkerLoadTime.Milliseconds:{took}")
            log("main", "org.pytorch.serve.ModelServer - Inference API bind to: http://127.0.0.1")
        """,
    )
    (load,) = start(folder, MAIN)
    rows = {span["id"]: str(span["attributes"]["rank"]) for span in load.named("load worker")}
    assert rows[load.named("import first")[0]["parent"]] == "9000"
    assert rows[load.named("import second")[0]["parent"]] == "9001"


@pytest.mark.parametrize("method, repeats", [("spawn", True), ("fork", False)])
def test_workers_are_ranked_and_repeated_imports_get_a_hint(folder, method, repeats):
    write(
        folder,
        main=f"""
            import heavy, multiprocessing, onnxruntime

            def work(together):
                together.wait()
                onnxruntime.InferenceSession("m", 1)

            if __name__ == "__main__":
                context = multiprocessing.get_context("{method}")
                together = context.Barrier(2)
                workers = [context.Process(target=work, args=[together]) for _ in range(2)]
                [worker.start() for worker in workers]
                [worker.join() for worker in workers]
                {READY}
        """,
    )
    (load,) = start(folder, MAIN)
    assert sorted(span["attributes"]["rank"] for span in load.named("load model")) == ["0", "1"]
    hints = [facts for facts in load.hints if "3 processes each import heavy" in facts["hint"]]
    assert [facts["hint_saves_seconds"] >= 0.3 for facts in hints] == [True] * repeats


def test_a_failure_names_its_step_and_an_optional_import_is_none(folder):
    write(
        folder,
        optional=f"{SLOW}; import missing",
        main="""
            import onnxruntime, os, sys
            try:
                import optional
            except ImportError:
                pass
            if sys.argv[1] == "raise":
                onnxruntime.InferenceSession("m", error=ValueError("bad header"))
            if sys.argv[1] == "die":
                onnxruntime.time.sleep = lambda _: os.kill(os.getpid(), 9)
                onnxruntime.InferenceSession("m")
            sys.exit(1)
        """,
    )
    never = f"--ready=http://127.0.0.1:{free_port()}"
    for how, phase in (("raise", "device_load"), ("die", "device_load"), ("exit", None)):
        finish(folder, [*warmline(never), *MAIN, how])
        (load,) = loads(folder)
        assert (load["outcome"], load["failure"]["phase"]) == ("error", phase)
        assert load.named("import optional")[0]["outcome"] == "ok"


def test_a_model_that_is_loaded_on_demand_is_a_load_of_its_own(folder):
    write(
        folder,
        main=f"""
            import os, time
            {READY}
            {AWAIT_REPORT}
            import heavy, onnxruntime
            onnxruntime.InferenceSession("acme/first")
            try:
                onnxruntime.InferenceSession("alice@example.com", error=OSError("no such model"))
            except OSError:
                time.sleep(1)
            try:
                onnxruntime.InferenceSession("acme/first", error=OSError("no memory"))
            except OSError:
                time.sleep(600)
        """,
    )
    with running(folder, [*warmline("--model=router"), *MAIN]) as process:
        server, first, second, again = until(lambda: ended_loads(folder, 4), process)
    assert [(load["model"], load["outcome"]) for load in (server, first, second, again)] == [
        ("router", "ok"),
        ("acme/first", "ok"),
        ("model", "error"),
        ("acme/first", "error"),
    ]
    assert first.paths[0] == "import heavy" and "load model" in first.paths
    assert first["spans"][0]["attributes"]["reload"] is True
    assert second["failure"] == {"phase": "device_load", "reason": "OSError: no such model"}


def test_ready_while_the_model_loads_is_doubted_and_the_rest_is_told(folder):
    write(
        folder,
        main=f"""
            import onnxruntime, os, time, types

            def meanwhile(_):
                {READY}
                {AWAIT_REPORT}

            onnxruntime.time = types.SimpleNamespace(sleep=meanwhile)
            onnxruntime.InferenceSession("acme/late")
        """,
    )
    server, model = start(folder, MAIN)
    assert server["doubtful"] == ["the server was taken for ready while it was loading acme/late"]
    assert (model["model"], model["outcome"]) == ("acme/late", "ok")


@pytest.mark.parametrize("falls_back", [False, True])
def test_ready_after_the_model_failed_is_doubted_unless_another_loaded(folder, falls_back):
    write(
        folder,
        main=f"""
            import onnxruntime
            try:
                onnxruntime.InferenceSession("acme/large", error=OSError("no such model"))
            except OSError:
                if {falls_back}:
                    onnxruntime.InferenceSession("acme/small")
            {READY}
        """,
    )
    (load,) = start(folder, MAIN)
    assert ("its model failed to load" in str(load.get("doubtful"))) != falls_back


def test_ready_while_the_model_downloads_is_doubted(folder):
    write(
        folder,
        huggingface_hub__init="",
        huggingface_hub__file_download=f"""
            import os, time

            def hf_hub_download(repo_id):
                time.sleep(0.2)
                {READY}
                {AWAIT_REPORT}
                return __file__
        """,
        main="import huggingface_hub.file_download as hub; hub.hf_hub_download('acme/late')",
    )
    server = start(folder, MAIN)[0]
    assert server["doubtful"] == ["the server was taken for ready while it was loading acme/late"]


def test_with_no_way_to_know_of_ready_one_message_names_the_flag(folder):
    write(folder, main="import onnxruntime, time; onnxruntime.InferenceSession('m'); time.sleep(2)")
    assert finish(folder, [*warmline(), *MAIN]).stderr.count("--ready") == 1
    assert loads(folder) == []
    assert finish(folder, [*warmline(), sys.executable, "-c", "import heavy"]).stderr == ""


def test_a_worker_that_is_ready_after_the_server_makes_no_load(folder):
    write(
        folder,
        main=f"""
            import onnxruntime, os, time, types

            def meanwhile(_):
                os.write(loading, b".")
                {AWAIT_REPORT}

            is_loading, loading = os.pipe()
            if os.fork() == 0:
                onnxruntime.time = types.SimpleNamespace(sleep=meanwhile)
                onnxruntime.InferenceSession("ranker")
                os._exit(0)
            os.read(is_loading, 1)
            onnxruntime.InferenceSession("acme/ranker")
            {READY}
            os.wait()
        """,
    )
    (load,) = start(folder, MAIN)
    assert (load["model"], load["outcome"], load.get("doubtful")) == ("acme/ranker", "ok", None)


def test_only_an_exception_that_reaches_the_program_is_an_error(folder):
    write(
        folder,
        transformers__init="",
        transformers__pipelines="""
            import onnxruntime

            def pipeline(task, model):
                for error in (ValueError("not this class"), ValueError("nor this"), None):
                    try:
                        return onnxruntime.InferenceSession(model, error=error)
                    except ValueError:
                        pass
        """,
        main=f"import transformers.pipelines as p; p.pipeline('speech', 'acme/ear'); {READY}",
    )
    (load,) = start(folder, MAIN)
    assert {span["outcome"] for span in load["spans"]} == {"ok"} and not load.get("doubtful")
    caught = [span["attributes"].get("caught") for span in load.named("load model")]
    assert caught == [None, "ValueError", "ValueError", None]


def test_each_step_names_its_process(folder):
    source = f"import heavy, os, time; print(os.getpid()); {READY}\n{AWAIT_REPORT}"
    write(folder, main=source)
    finished = finish(folder, [*warmline(), *MAIN, "--key=secret"])
    facts = loads(folder)[0].named("import heavy")[0]["attributes"]
    assert facts["process.pid"] == int(finished.stdout.split()[0])
    assert facts["process.title"].endswith(" main.py")


@pytest.mark.parametrize(
    "given, name",
    [
        ("fraud.pkl?X-Amz-Expires=60&X-Amz-Signature=Zq7SeCrEt", "fraud"),
        ("fraud.pkl%3Fsig=Zq7SeCrEt", "fraud"),
        ("https://me:Zq7/SeCrEt@models.test/fraud.onnx?sig=Zq7", "https://models.test/fraud.onnx"),
    ],
    ids=["query", "encoded", "url"],
)
def test_a_model_s_name_has_no_credentials(folder, given, name):
    if "/" not in given:
        (folder / given).write_text("weights")
    write(folder, main=f"import onnxruntime; onnxruntime.InferenceSession({given!r}); {READY}")
    assert start(folder, MAIN)[0]["model"] == name
    assert "Zq7" not in (folder / "report").read_text()


def test_a_module_with_a_standard_name_has_its_imports_timed(tmp_path):
    write(tmp_path, profile=f"import time, asyncio; {READY}; time.sleep(0.5)")
    (load,) = start(tmp_path, [sys.executable, "-c", "import profile"])
    (step,) = load.named("import asyncio")
    assert "sampled" not in step["attributes"]
