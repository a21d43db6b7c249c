//! The tier `kubelet`: pods that really run, on the node of `scripts/node test`.

mod access;
mod delays;
mod failures;
mod injected;
mod watch;
mod workloads;

use std::io::Write;
use std::path::PathBuf;
use std::process::{Command, Stdio};

use end_to_end::{Running, command};
use kube::api::ListParams;
use kube::core::Request;
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::runtime::Runtime;

use crate::load::Load;
use crate::output::Output;
use crate::soon;

/// The node's own address, at which pods reach the tests' programs.
const NODE_ADDRESS: &str = "198.51.100.1";
const IMAGE: &str = "127.0.0.1:5000/warmline";
const COLLECTOR_IMAGE: &str = "127.0.0.1:5000/collector";
const MODEL: &str = "example/chat-8b";

/// Shell functions that play vLLM: `load` logs up to its weights, and `serve SECONDS` the rest.
/// `await` waits for a [`Switch`].
const VLLM: &str = r#"
say() { echo "INFO $(date '+%m-%d %H:%M:%S') [main.py:1] $*"; }
load() {
  say "vLLM API server version 0.25.1"
  say "Initializing a V1 LLM engine (v0.25.1) with config: model='example/chat-8b', dtype=auto"
  say "Starting to load model example/chat-8b..."
}
serve() {
  say "Model loading took 15.0 GiB memory and ${1:-2}.0 seconds"
  say "init engine (profile, create kv cache, warmup model) took 0.0 seconds"
  httpd -p 8000
  say "Application startup complete."
}
await() { until [ -e /switch/on ]; do sleep 1; done; }
crash() {
  printf 'Traceback (most recent call last):\n  File "app.py", line 3, in <module>\n%s\n' "$1"
  exit 1
}
"#;

/// A container that runs `script`, and is ready once its port 8000 is open.
fn container(name: &str, script: &str) -> Value {
    json!({
        "name": name,
        "image": "127.0.0.1:5000/busybox",
        "imagePullPolicy": "IfNotPresent",
        "command": ["sh", "-c", format!("{VLLM}{script}")],
        "readinessProbe": {"tcpSocket": {"port": 8000}, "periodSeconds": 2},
    })
}

/// vLLM, which is ready after 2 s.
fn quick_server() -> Value {
    container("server", "load; sleep 2; serve; sleep inf")
}

/// The file `/switch/on` in a pod, by which a test lets it go on.
struct Switch(TempDir);

impl Switch {
    fn off() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    fn set(&self, is_on: bool) {
        let file = self.0.path().join("on");
        if is_on { std::fs::write(file, "") } else { std::fs::remove_file(file) }.unwrap();
    }

    /// The spec of a pod whose containers all see it.
    fn spec<const N: usize>(&self, containers: [Value; N]) -> Value {
        let mounts = json!([{"name": "switch", "mountPath": "/switch"}]);
        let containers = containers.map(|it| with(it, "volumeMounts", mounts.clone()));
        let volume = json!({"name": "switch", "hostPath": {"path": self.0.path()}});
        json!({"containers": &containers[..], "volumes": [volume]})
    }
}

/// One test's own namespace on the node.
struct Namespace {
    name: String,
    tools: PathBuf,
    runtime: Runtime,
    client: kube::Client,
}

impl Namespace {
    fn new(name: &str) -> Self {
        let is_on_node = std::env::var_os("WARMLINE_TEST_NODE").is_some();
        assert!(is_on_node, "this test needs a node: run `scripts/node test`");
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        let client = runtime.block_on(kube::Client::try_default()).unwrap();
        let name = format!("{name}-{}", std::process::id());
        let namespace = Self { name, tools: end_to_end::tools().unwrap(), runtime, client };
        namespace.kubectl(&["create", "namespace", &namespace.name], "");
        soon("the namespace's account", || namespace.get("serviceaccounts", "default"));
        namespace
    }

    #[track_caller]
    fn kubectl(&self, arguments: &[&str], input: &str) -> String {
        let mut kubectl = command(self.tools.join("bin/kubectl"));
        piped(kubectl.args(["-n", &self.name]).args(arguments), input)
    }

    fn create(&self, objects: impl IntoIterator<Item = Value>) {
        let list = json!({"apiVersion": "v1", "kind": "List", "items": Vec::from_iter(objects)});
        self.kubectl(&["create", "-f", "-"], &list.to_string());
    }

    fn list(&self, resource: &str) -> Vec<Value> {
        let path = format!("/api/v1/namespaces/{}/{resource}", self.name);
        let request = Request::new(path).list(&ListParams::default()).unwrap();
        let list: Value = self.runtime.block_on(self.client.request(request)).unwrap();
        list["items"].as_array().unwrap().clone()
    }

    fn get(&self, resource: &str, name: &str) -> Option<Value> {
        self.list(resource).into_iter().find(|it| it["metadata"]["name"] == name)
    }

    /// The first pod whose name begins with `prefix`, once `is_there` holds for it.
    #[track_caller]
    fn wait_for(&self, prefix: &str, is_there: impl Fn(&Value) -> bool) -> Value {
        soon(&format!("the pod {prefix}"), || {
            self.list("pods")
                .into_iter()
                .find(|pod| name_of(pod).starts_with(prefix) && is_there(pod))
        })
    }

    #[track_caller]
    fn wait_for_event(&self, pod: &str, reason: &str) {
        soon(&format!("{reason} for {pod}"), || {
            let mut events = self.list("events").into_iter();
            events.find(|it| it["involvedObject"]["name"] == pod && it["reason"] == reason)
        });
    }

    fn warmline(&self, arguments: &[&str]) -> Command {
        let mut warmline = command(env!("CARGO_BIN_EXE_warmline"));
        warmline.args(["pod", "-n", &self.name]).args(arguments);
        warmline
    }

    fn output(&self, arguments: &[&str]) -> Output {
        Output::of(&mut self.warmline(arguments))
    }

    fn lift_gates(&self, pod: &str) {
        self.kubectl(&["patch", "pod", pod, "-p", r#"{"spec": {"schedulingGates": null}}"#], "");
    }

    #[track_caller]
    fn load(&self, pod: &str) -> Load {
        // For whoever reads a failure.
        println!("{}", self.output(&[pod]).stdout);
        let report = Running::start(&mut self.warmline(&[pod, "-o", "json"])).succeeds().stdout();
        Load(serde_json::from_str::<Value>(&report).unwrap()["loads"][0].take())
    }

    /// The start of a pod, once `is_there` holds for it.
    #[track_caller]
    fn load_when(&self, prefix: &str, is_there: impl Fn(&Value) -> bool) -> Load {
        let pod = self.wait_for(prefix, is_there);
        // A busy kubelet sends its events later than a pod's status.
        let statuses = pod["status"]["containerStatuses"].as_array().into_iter().flatten();
        for status in statuses.filter(|it| it["state"]["running"].is_object()) {
            let path = format!("spec.containers{{{}}}", status["name"].as_str().unwrap());
            soon(&format!("the event of {path} in {prefix}"), || {
                self.list("events").into_iter().find(|event| {
                    let about = &event["involvedObject"];
                    let is_of_it = about["name"] == name_of(&pod) && about["fieldPath"] == path;
                    is_of_it && event["reason"] == "Started"
                })
            });
        }
        self.load(name_of(&pod))
    }
}

impl Drop for Namespace {
    fn drop(&mut self) {
        let mut kubectl = command(self.tools.join("bin/kubectl"));
        let _ = kubectl.args(["delete", "namespace", "--wait=false", &self.name]).output();
    }
}

/// The output of a command that must succeed.
#[track_caller]
fn piped(command: &mut Command, input: &str) -> String {
    let mut file = tempfile::tempfile().unwrap();
    file.write_all(input.as_bytes()).unwrap();
    std::io::Seek::rewind(&mut file).unwrap();
    Running::start(command.stdin(Stdio::from(file))).succeeds().stdout()
}

fn advise(arguments: &[&str], input: &str) -> String {
    piped(command(env!("CARGO_BIN_EXE_warmline")).arg("advise").args(arguments), input)
}

fn deployment(name: &str, spec: Value) -> Value {
    let labels = json!({"app": name});
    let template = json!({"metadata": {"labels": labels}, "spec": spec});
    let spec = json!({"selector": {"matchLabels": labels}, "template": template});
    json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": name}, "spec": spec})
}

fn once(containers: Value) -> Value {
    json!({"containers": containers, "restartPolicy": "Never"})
}

fn gated(spec: Value) -> Value {
    with(spec, "schedulingGates", json!([{"name": "example.com/quota"}]))
}

fn pod(name: &str, mut spec: Value) -> Value {
    if spec["terminationGracePeriodSeconds"].is_null() {
        spec["terminationGracePeriodSeconds"] = json!(1);
    }
    json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name}, "spec": spec})
}

fn with(mut object: Value, key: &str, value: Value) -> Value {
    object[key] = value;
    object
}

fn name_of(pod: &Value) -> &str {
    pod["metadata"]["name"].as_str().unwrap()
}

fn is_ready(pod: &Value) -> bool {
    let mut conditions = pod["status"]["conditions"].as_array().into_iter().flatten();
    conditions.any(|it| it["type"] == "Ready" && it["status"] == "True")
}

fn is_over(pod: &Value) -> bool {
    pod["status"]["phase"] == "Failed" || pod["status"]["phase"] == "Succeeded"
}

fn restarts(pod: &Value) -> u64 {
    pod["status"]["containerStatuses"][0]["restartCount"].as_u64().unwrap_or(0)
}

fn waits_in(reason: &str) -> impl Fn(&Value) -> bool {
    move |pod| pod["status"]["containerStatuses"][0]["state"]["waiting"]["reason"] == reason
}
