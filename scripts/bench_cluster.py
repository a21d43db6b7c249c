"""A real etcd and API server on loopback, with pods that have started, for `scripts/bench-all`.

It needs the programs that `scripts/tools` installs, and keeps its files in the current folder.
"""

import http.client
import json
import os
import socket
import ssl
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parent.parent
CACHE = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "warmline"
TOOLS = Path(os.environ.get("WARMLINE_TEST_CACHE", CACHE)) / "bin"
TESTS = ROOT / "crates/warmline-cli/tests"
TOKEN = "admin"
IMAGE = "registry.example.com/sglang:0.5"
# Each has its second after the pod's creation.
EVENTS = [
    (0, "Scheduled", "Successfully assigned the pod to node"),
    (1, "Pulling", f'Pulling image "{IMAGE}"'),
    (9, "Pulled", f'Successfully pulled image "{IMAGE}" in 8s (8s including waiting)'),
    (10, "Created", "Container created"),
    (10, "Started", "Container started"),
    (15, "Unhealthy", "Readiness probe failed: connection refused"),
]
STARTED, READY = 10, 60
SERVER = {
    "name": "server",
    "image": IMAGE,
    "command": ["python", "-m", "sglang.launch_server", "--model-path", "example/chat-8b"],
    "env": [{"name": f"SETTING_{number}", "value": str(number)} for number in range(10)],
    "ports": [{"name": "http", "containerPort": 30000}],
    "resources": {"limits": {"nvidia.com/gpu": "2", "memory": "64Gi"}},
    "readinessProbe": {"httpGet": {"path": "/health", "port": 30000}, "periodSeconds": 5},
    "volumeMounts": [{"name": "models", "mountPath": "/models"}],
}


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as free:
        return int(free.getsockname()[1])


@contextmanager
def daemon(*command: str | Path) -> Iterator[None]:
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        try:
            yield
        finally:
            process.kill()


class Cluster:
    def __init__(self, port: int) -> None:
        tls = ssl.create_default_context(cafile="tls.crt")
        self.connection = http.client.HTTPSConnection("127.0.0.1", port, context=tls)

    def call(self, method: str, path: str, body: object = None) -> bytes:
        kind = "application/merge-patch+json" if method == "PATCH" else "application/json"
        headers = {"Authorization": f"Bearer {TOKEN}", "Content-Type": kind}
        self.connection.request(method, path, json.dumps(body) if body else None, headers)
        response = self.connection.getresponse()
        answer = response.read()
        if response.status >= 300:
            raise OSError(f"{method} {path}: {response.status} {answer!r}")
        return answer

    def create(self, path: str, body: object) -> Any:
        return json.loads(self.call("POST", f"/api/v1/{path}", body))

    def wait_until_ready(self) -> None:
        deadline = time.monotonic() + 120
        while True:
            try:
                self.call("GET", "/readyz")
                return
            except OSError:
                if time.monotonic() > deadline:
                    raise
                self.connection.close()
                time.sleep(0.2)

    def add_namespace(self, name: str, pods: int) -> None:
        self.create("namespaces", {"metadata": {"name": name}})
        for number in range(pods):
            self.add_pod(name, f"chat-{number}")

    def add_pod(self, namespace: str, name: str) -> None:
        """Writes what a kubelet would. A creation can't be backdated, so the times lie ahead."""
        volumes = [{"name": "models", "emptyDir": {}}]
        spec = {"containers": [SERVER], "nodeName": "node", "volumes": volumes}
        pods = f"namespaces/{namespace}/pods"
        labelled = {"name": name, "labels": {"app": "chat"}}
        metadata = self.create(pods, {"metadata": labelled, "spec": spec})["metadata"]
        created = datetime.strptime(metadata["creationTimestamp"], "%Y-%m-%dT%H:%M:%SZ")

        def at(second: int) -> str:
            return f"{created + timedelta(seconds=second):%Y-%m-%dT%H:%M:%SZ}"

        pod = {"kind": "Pod", "namespace": namespace, "name": name, "uid": metadata["uid"]}
        for second, reason, message in EVENTS:
            event = {
                "metadata": {"name": f"{name}.{reason.lower()}"},
                "involvedObject": {**pod, "fieldPath": "spec.containers{server}"},
                "reason": reason,
                "message": message,
                "firstTimestamp": at(second),
                "lastTimestamp": at(second),
            }
            self.create(f"namespaces/{namespace}/events", event)

        since = {"PodScheduled": 0, "Initialized": 0, "ContainersReady": READY, "Ready": READY}
        conditions = [
            {"type": kind, "status": "True", "lastTransitionTime": at(second)}
            for kind, second in since.items()
        ]
        running = {"running": {"startedAt": at(STARTED)}}
        server = {"name": "server", "image": IMAGE, "ready": True, "state": running}
        status = {"phase": "Running", "conditions": conditions, "containerStatuses": [server]}
        self.call("PATCH", f"/api/v1/{pods}/{name}/status", {"status": status})

        # The sample's lines are all within a minute, as in `[2026-03-14 09:00:47] …`.
        sample = (TESTS / "logs/samples/sglang.log").read_text().splitlines()
        request = '[2026-03-14 09:00:59] INFO:     10.0.0.1:5000 - "POST /generate HTTP/1.1" 200 OK'
        lines = []
        for line in sample + [request] * 200:
            stamp = at(STARTED + int(line[18:20]))
            lines.append(f"{stamp} [{stamp[:10]} {stamp[11:19]}{line[20:]}\n")
        Path(f"logs/{namespace}.{name}.server").write_text("".join(lines))


@contextmanager
def running_cluster() -> Iterator[Cluster]:
    """Also writes the file `kubeconfig`."""
    api, etcd, peer, kubelet = (free_port() for _ in range(4))
    certificate = """req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -subj /CN=it
        -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=critical,CA:FALSE
        -keyout tls.key -out tls.crt"""
    for words in [certificate, "genrsa -out accounts.key 2048"]:
        subprocess.run([TOOLS / "openssl", *words.split()], capture_output=True, check=True)
    Path("tokens.csv").write_text(f"{TOKEN},admin,1,system:masters\n")
    Path("logs").mkdir()
    address = {"server": f"https://127.0.0.1:{api}", "certificate-authority": "tls.crt"}
    kubeconfig = {
        "current-context": "it",
        "clusters": [{"name": "it", "cluster": address}],
        "users": [{"name": "it", "user": {"token": TOKEN}}],
        "contexts": [{"name": "it", "context": {"cluster": "it", "user": "it"}}],
    }
    Path("kubeconfig").write_text(json.dumps(kubeconfig))

    etcd_flags = f"""--data-dir etcd --unsafe-no-fsync --listen-client-urls http://127.0.0.1:{etcd}
        --advertise-client-urls http://127.0.0.1:{etcd} --listen-peer-urls http://127.0.0.1:{peer}
        --initial-advertise-peer-urls http://127.0.0.1:{peer}
        --initial-cluster default=http://127.0.0.1:{peer}"""
    # The range is only a pool of numbers for Services. Nothing binds or dials it.
    api_flags = f"""--etcd-servers http://127.0.0.1:{etcd} --bind-address 127.0.0.1
        --advertise-address 127.0.0.1 --secure-port {api} --endpoint-reconciler-type none
        --tls-cert-file tls.crt --tls-private-key-file tls.key --token-auth-file tokens.csv
        --authorization-mode RBAC --service-cluster-ip-range 192.0.2.0/24
        --service-account-issuer https://127.0.0.1:{api} --service-account-key-file accounts.key
        --service-account-signing-key-file accounts.key --disable-admission-plugins ServiceAccount
        --kubelet-preferred-address-types InternalIP --kubelet-certificate-authority tls.crt"""
    with ExitStack() as daemons:
        daemons.enter_context(daemon(TOOLS / "etcd", *etcd_flags.split()))
        daemons.enter_context(daemon(TOOLS / "kube-apiserver", *api_flags.split()))
        log_server = TESTS / "pod/scale/kubelet_logs.py"
        daemons.enter_context(daemon(sys.executable, log_server, ".", str(kubelet)))
        cluster = Cluster(api)
        cluster.wait_until_ready()
        node = {
            "addresses": [{"type": "InternalIP", "address": "127.0.0.1"}],
            "daemonEndpoints": {"kubeletEndpoint": {"Port": kubelet}},
        }
        cluster.create("nodes", {"metadata": {"name": "node"}, "status": node})
        yield cluster
