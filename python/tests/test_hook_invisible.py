"""The hook leaves a program alone in odd surroundings."""

import os
import sys

import pytest
from hooked import AWAIT_REPORT, ONNXRUNTIME, READY, finish, loads, start, tool, warmline, write


@pytest.fixture(params=["3.8", "3.15"])
def python(request):
    return tool(f"conda-python-{request.param}/bin/python")


def both_ways(folder, command, **variables):
    watched = finish(folder, [*warmline(), *command], **variables)
    alone = finish(folder, command, **variables)
    assert (watched.returncode, watched.stdout) == (alone.returncode, alone.stdout), watched.stderr
    return alone


def test_another_sitecustomize_still_runs_once(tmp_path, python):
    write(tmp_path / "theirs", sitecustomize="print('theirs ran'); MARK = 7")
    command = [python, "-c", "import sitecustomize; print(sitecustomize.MARK)"]
    assert both_ways(tmp_path, command, PYTHONPATH=tmp_path / "theirs").stdout == "theirs ran\n7\n"


def test_a_library_that_has_changed_costs_that_step_alone(tmp_path, python):
    write(
        tmp_path,
        onnxruntime=ONNXRUNTIME,
        joblib__init="",
        joblib__numpy_pickle="load = 7",
        spacy="def load(name): yield name",
        whisper="class load_model: pass",
        huggingface_hub__init="",
        huggingface_hub__file_download="def hf_hub_download(*, renamed): return object()",
        main=f"""
            import inspect, onnxruntime, spacy, joblib.numpy_pickle, whisper
            from huggingface_hub.file_download import hf_hub_download

            class Awkward(Exception):
                def __str__(self):
                    raise ValueError

                def __fspath__(self):
                    raise ValueError

            print(inspect.isgeneratorfunction(spacy.load), inspect.isclass(whisper.load_model))
            print(type(hf_hub_download(renamed=1)))
            onnxruntime.InferenceSession(Awkward(), 0)
            try:
                onnxruntime.InferenceSession("a", 0, error=Awkward())
            except Awkward:
                onnxruntime.InferenceSession('acme/"quoted\\\\"')
            {READY}
        """,
    )
    assert both_ways(tmp_path, [python, "main.py"]).returncode == 0
    assert loads(tmp_path)[0]["model"] == 'acme/"quoted\\"'


def test_a_server_that_changes_user_is_still_seen(tmp_path):
    if os.geteuid() != 0:
        pytest.skip("only root can change user")
    write(tmp_path, onnxruntime=ONNXRUNTIME)
    source = f"import os, onnxruntime as o; os.setuid(65534); o.InferenceSession('m'); {READY}"
    assert start(tmp_path, [sys.executable, "-c", source])[0].named("load model")


def test_off_leaves_the_environment_alone_and_on_leaves_no_file(tmp_path):
    show = ["sh", "-c", 'printf %s "${PYTHONPATH-unset}"']
    assert finish(tmp_path, [*warmline("--python=off"), *show]).stdout == "unset"
    ours, theirs = finish(tmp_path, [*warmline(), *show], PYTHONPATH="/a").stdout.split(":")
    assert theirs == "/a" and not os.path.exists(os.path.dirname(ours))


def test_nothing_is_left_under_the_program_s_bytecode_prefix(tmp_path, python):
    write(tmp_path, onnxruntime=ONNXRUNTIME)
    command = [*warmline(), python, "-c", "import onnxruntime"]
    finish(tmp_path, command, PYTHONPYCACHEPREFIX=tmp_path / "cache", PYTHONDONTWRITEBYTECODE="")
    written = [str(path) for path in (tmp_path / "cache").rglob("*.pyc")]
    assert any("onnxruntime" in path for path in written)
    assert [path for path in written if "_warmline_hook" in path] == []


def test_vllm_behind_a_script_does_not_get_our_traceparent(tmp_path):
    show = "print('TRACEPARENT' in os.environ)"
    write(tmp_path, vllm="", main=f"import os; {show}; import vllm; {show}")
    assert finish(tmp_path, [*warmline(), sys.executable, "main.py"]).stdout == "True\nFalse\n"


def test_from_3_12_nothing_is_replaced(tmp_path):
    source = """if True:
        import importlib._bootstrap as machinery, importlib.machinery, urllib.request
        loader = importlib.machinery.SourceFileLoader
        for function in (
            urllib.request.urlretrieve, machinery._find_and_load,
            machinery._ModuleLockManager.__exit__, loader.source_to_code, loader.get_data,
        ):
            print(type(function), function.__code__.co_filename, function.__code__.co_code)
        import sys
        print([sys.monitoring.get_tool(tool) for tool in range(5)])
        print([sys.monitoring.get_events(tool) for tool in range(6)])
    """
    for version in ("3.12", "3.15"):
        alone = both_ways(tmp_path, [tool(f"conda-python-{version}/bin/python"), "-c", source])
        assert alone.returncode == 0


UNFLUSHED_READY = READY.replace(", flush=True", "")
# As typeguard's and beartype's import hooks do.
OWN_COMPILER = """
import importlib.machinery, importlib.util
class Loader(importlib.machinery.SourceFileLoader):
    def source_to_code(self, data, path, *_):
        return compile(data, path, "exec")
spec = importlib.util.spec_from_loader("server", Loader("server", "server.py"))
spec.loader.exec_module(importlib.util.module_from_spec(spec))
"""


@pytest.mark.parametrize("where", ["script", "module", "bytecode", "loader", "command", "profile"])
def test_an_unflushed_ready_line_arrives_at_once(tmp_path, python, where):
    is_up = "print('starting'); print('it is up')" if where == "profile" else UNFLUSHED_READY
    # It goes on only once warmline has ended the load.
    source = f"import os, time\n{is_up}\n{AWAIT_REPORT}"
    write(tmp_path, server=source, main=OWN_COMPILER if where == "loader" else "import server")
    (tmp_path / "mine.yaml").write_text("name: mine\nstart: starting\nready: it is up\n")
    flags = ["--profile=mine.yaml"] if where == "profile" else []
    if where == "bytecode":
        finish(tmp_path, [python, "-m", "py_compile", "server.py"])
    arguments = {"script": ["server.py"], "profile": ["server.py"], "command": ["-c", source]}
    arguments = arguments.get(where, ["main.py"])
    assert start(tmp_path, [python, *arguments], *flags)[0]["outcome"] == "ok"


@pytest.mark.parametrize(
    ("folder", "main"), [("site-packages", "import server"), (".", "import timm")]
)
def test_a_tag_is_found_in_an_installed_server_and_in_one_that_a_library_imports(
    tmp_path, python, folder, main
):
    write(tmp_path / "site-packages", timm="import server")
    write(tmp_path / folder, server=f"import os, time\n{UNFLUSHED_READY}\n{AWAIT_REPORT}")
    (load,) = start(tmp_path, [python, "-c", main], PYTHONPATH=tmp_path / "site-packages")
    assert load["outcome"] == "ok"


def test_lines_that_workers_print_stay_whole(tmp_path, python):
    source = f"""if True:
        import os
        {READY}
        child = os.fork()
        for number in range(5000):
            print("request", number)
        child and os.wait()
    """
    lines = finish(tmp_path, [*warmline(), python, "-c", source]).stdout.splitlines()
    printed = [line for line in lines if "PHASE" not in line]
    assert sorted(printed) == sorted(2 * [f"request {number}" for number in range(5000)])


@pytest.mark.parametrize("version", ["3.11", "3.12"])
def test_the_hook_does_no_work_while_it_holds_a_module_s_lock(tmp_path, version):
    """A signal's exception there would leave the lock held. Its writes stand for its work."""
    source = """if True:
        import importlib._bootstrap as machinery, sys
        writes = []

        def audit(event, arguments):
            if event == "open" and str(arguments[0]).endswith("/steps"):
                lock = machinery._module_locks.get("slow", lambda: None)()
                writes.append(bool(lock and lock.count))

        sys.addaudithook(audit)
        import slow
        print(writes)
    """
    write(tmp_path, slow="import time; time.sleep(0.1)")
    command = [*warmline(), tool(f"conda-python-{version}/bin/python"), "-c", source]
    assert finish(tmp_path, command).stdout == "[False, False]\n"


def test_a_library_s_module_runs_little_of_the_hook(tmp_path):
    """A server imports thousands. Calls stand for time; a profiler sees them only before 3.12."""
    parts = {f"timm__part{number}": "" for number in range(100)}
    source = f"""
        import sys
        calls = []
        sys.setprofile(lambda frame, event, _: calls.append((event, frame.f_globals["__name__"])))
        from . import {", ".join(name.partition("__")[2] for name in parts)}
        sys.setprofile(None)
        print(calls.count(("call", "importlib._warmline")))
    """
    write(tmp_path / "site-packages", timm__init=source, **parts)
    python = tool("conda-python-3.11/bin/python")
    finish(tmp_path, [python, "-m", "compileall", "site-packages"])
    command = [*warmline(), python, "-c", "import timm"]
    calls = int(finish(tmp_path, command, PYTHONPATH=tmp_path / "site-packages").stdout)
    assert 0 < calls <= 4 * len(parts)


@pytest.mark.parametrize("version", ["3.11", "3.12"])
def test_a_program_that_puts_our_folder_back_on_its_path_is_hooked_once(tmp_path, version):
    source = f"""if True:
        import os, sys, time
        sys.path[:0] = os.environ["PYTHONPATH"].split(":")[:1]
        import opentelemetry, slow
        time.sleep(0.5)
        {READY}
    """
    write(tmp_path, opentelemetry="", slow="import time; time.sleep(0.1)")
    (load,) = start(tmp_path, [tool(f"conda-python-{version}/bin/python"), "-c", source])
    (step,) = load.named("import slow")
    assert step["seconds"] < 0.5
