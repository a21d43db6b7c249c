//! `warmline inject`, as a user runs it. The tier `kubelet` runs what it writes.

use end_to_end::{Running, command, tools, validate_kubernetes};
use serde_json::{Value, json};

const SERVER: &str = include_str!("server.yaml");
const LAUNCHER: &str = "/warmline/warmline-launcher";
const LISTEN: &str = "--listen=0.0.0.0:24964";

struct Output {
    code: i32,
    stdout: String,
    stderr: String,
}

fn run(manifest: impl AsRef<[u8]>, flags: &[&str]) -> Output {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, manifest).unwrap();
    let mut warmline = command(env!("CARGO_BIN_EXE_warmline"));
    let mut running = Running::start(warmline.arg("inject").args(flags).arg(file.path()));
    let code = running.wait().code().unwrap();
    Output { code, stdout: running.stdout(), stderr: running.stderr() }
}

#[track_caller]
fn inject(manifest: &str, flags: &[&str]) -> Output {
    let output = run(manifest, flags);
    assert_eq!(output.code, 0, "{}\n{manifest}", output.stderr);
    output
}

/// Injects, and checks that a second pass changes nothing and that `--remove` gives every byte back.
#[track_caller]
fn round_trip(manifest: &str, flags: &[&str]) -> Output {
    let output = inject(manifest, flags);
    assert!(output.stdout.contains(LAUNCHER), "{}", output.stdout);
    assert_eq!(inject(&output.stdout, flags).stdout, output.stdout);
    assert_eq!(inject(&output.stdout, &[]).stdout, output.stdout);
    assert_eq!(inject(&output.stdout, &["--remove"]).stdout, manifest);
    output
}

fn pod(container: Value) -> Value {
    let mut server = json!({"name": "server", "image": "it", "command": ["serve"]});
    server.as_object_mut().unwrap().extend(container.as_object().unwrap().clone());
    json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "chat"}, "spec": {"containers": [server]}})
}

/// The server's container after injection, and what was said.
#[track_caller]
fn injected(container: Value, flags: &[&str]) -> (Value, String) {
    let Output { stdout, stderr, .. } = round_trip(&pod(container).to_string(), flags);
    (serde_json::from_str::<Value>(&stdout).unwrap()["spec"]["containers"][0].take(), stderr)
}

#[test]
#[ignore = "needs tools"]
fn a_manifest_keeps_every_line_that_is_not_the_command_s() {
    let changed = round_trip(SERVER, &["--image=example/warmline:1"]);
    assert_eq!(changed.stderr, "");
    let mut lines = changed.stdout.lines();
    for kept in SERVER.lines().filter(|line| !line.contains("command:")) {
        assert!(lines.any(|line| line == kept), "{kept:?} is not in\n{}", changed.stdout);
    }
    let command = format!(
        r#"command: [{LAUNCHER}, run, "--ready=http://$(K8S_POD_IP):8000/health", "{LISTEN}", "--", python, -m, chat]"#
    );
    assert!(changed.stdout.contains(&command), "{}", changed.stdout);
    assert_eq!(changed.stdout.matches("name: K8S_POD_NAME").count(), 1);
    assert!(changed.stdout.contains("fieldPath: metadata.uid"));
    assert!(inject(&changed.stdout, &["--image=newer"]).stdout.contains("image: newer\n"));

    let Some(tools) = tools() else { return };
    assert_eq!(validate_kubernetes(&tools, &changed.stdout), 2);
}

#[test]
fn a_manifest_may_be_saved_in_any_way() {
    let expected = inject(SERVER, &[]).stdout;
    for end in ["\r\n", "\r"] {
        assert_eq!(round_trip(&SERVER.replace('\n', end), &[]).stdout, expected.replace('\n', end));
    }
    assert_eq!(round_trip(SERVER.trim_end(), &[]).stdout, expected.trim_end());
    assert_eq!(inject(&format!("\u{feff}{SERVER}"), &[]).stdout, expected);
    let utf_16 =
        format!("\u{feff}{SERVER}").encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>();
    assert_eq!(run(utf_16, &[]).stdout, expected);
    round_trip(&format!("---\n# é\n---\n{}...\n", SERVER.replace("pinned", "épinglé")), &[]);

    let pod = pod(json!({"args": ["\u{1f600}\n"], "env": [], "volumeMounts": []}));
    let indented = format!("{pod:#}\n");
    let escaped = indented.replace('\u{1f600}', r"\ud83d\ude00");
    for json in [pod.to_string(), indented.replace("  ", "\t"), escaped, indented.repeat(2)] {
        let changed = round_trip(&json, &[]).stdout;
        for pod in serde_json::Deserializer::from_str(&changed).into_iter::<Value>() {
            assert_eq!(pod.unwrap()["spec"]["containers"][0]["args"][0], "\u{1f600}\n");
        }
    }
}

#[test]
fn every_kind_with_a_pod_template_gets_it_and_no_other() {
    let template = json!({"spec": pod(json!({}))["spec"]});
    let object = |kind, spec| json!({"kind": kind, "metadata": {"name": "it"}, "spec": spec});
    let kinds =
        ["Deployment", "StatefulSet", "DaemonSet", "ReplicaSet", "ReplicationController", "Job"];
    let mut items = kinds.map(|kind| object(kind, json!({"template": template}))).to_vec();
    let group = json!({"leaderTemplate": template, "workerTemplate": template});
    items.extend([
        object("CronJob", json!({"jobTemplate": {"spec": {"template": template}}})),
        object("LeaderWorkerSet", json!({"leaderWorkerTemplate": group})),
        json!({"kind": "PodTemplate", "template": template}),
        json!({"kind": "PodList", "items": [pod(json!({}))]}),
        object("Prometheus", template["spec"].clone()),
    ]);
    let changed = round_trip(&json!({"kind": "List", "items": items}).to_string(), &[]).stdout;
    let changed: Value = serde_json::from_str(&changed).unwrap();
    let counts = changed["items"]
        .as_array()
        .unwrap()
        .iter()
        .map(|it| it.to_string().matches(LAUNCHER).count());
    assert_eq!(Vec::from_iter(counts), [1, 1, 1, 1, 1, 1, 1, 2, 1, 1, 0]);
}

#[test]
fn readiness_is_the_pod_s_own_probe() {
    let http = |action| json!({"readinessProbe": {"httpGet": action}});
    let exec = json!({"exec": {"command": ["true"]}});
    let headers = json!([{"name": "Authorization", "value": "it"}]);
    let tcp = json!({"tcpSocket": {"port": 81}});
    for (container, ready) in [
        (http(json!({"port": 80})), Ok("http://$(K8S_POD_IP):80/")),
        (
            http(json!({"port": 80, "scheme": "HTTPS", "host": "::1", "path": "a?$(B)"})),
            Ok("https://[::1]:80/a?$$(B)"),
        ),
        (http(json!({"port": 80, "path": "$$(B)$C"})), Ok("http://$(K8S_POD_IP):80/$$$$(B)$$C")),
        (json!({"readinessProbe": exec, "startupProbe": tcp}), Ok("tcp://$(K8S_POD_IP):81")),
        (
            json!({"readinessProbe": {"tcpSocket": {}}, "ports": [{"containerPort": 82}]}),
            Ok("tcp://$(K8S_POD_IP):82"),
        ),
        (json!({"readinessProbe": exec}), Err("its readinessProbe is of the kind exec")),
        (json!({"startupProbe": {"grpc": {"port": 80}}}), Err("of the kind gRPC")),
        (http(json!({"port": 80, "httpHeaders": headers})), Err("needs HTTP headers")),
        (http(json!({"port": "web"})), Err("names the port \"web\"")),
        (json!({"livenessProbe": tcp}), Err("no readiness or startup probe")),
    ] {
        let (server, said) = injected(container, &[]);
        match ready {
            Ok(url) => assert_eq!(server["command"][2], format!("--ready={url}")),
            Err(why) => assert!(server["command"][2] == LISTEN && said.contains(why), "{said}"),
        }
    }
}

#[test]
fn a_startup_probe_that_stands_in_is_named() {
    let probes =
        json!({"readinessProbe": {"exec": {}}, "startupProbe": {"tcpSocket": {"port": 81}}});
    let (server, said) = injected(probes, &[]);
    assert!(said.contains("not HTTP or TCP, so its startupProbe tells"), "{said}");
    assert!(server["env"].to_string().contains("status.podIP"));
}

#[test]
fn a_second_pass_follows_the_probe_and_keeps_the_user_s_flags() {
    let edited = inject(SERVER, &[]).stdout.replace(", run,", ", run, --model=llama,");
    assert_eq!(inject(&edited, &[]).stdout, edited);
    let moved = inject(&edited.replace("path: /health", "path: /up"), &[]).stdout;
    assert_eq!(moved, edited.replace("/health", "/up"));

    let by_hand =
        pod(json!({"command": ["sh", "-c", "exec /bin/warmline run -- serve"]})).to_string();
    let Output { stdout, stderr, .. } = inject(&by_hand, &[]);
    assert!(stdout == by_hand && stderr.contains("already runs under warmline"), "{stderr}");
}

#[test]
fn an_entry_point_is_never_guessed() {
    let mut only_args = pod(json!({"args": ["--model", "m"]}));
    only_args["spec"]["containers"][0].as_object_mut().unwrap().remove("command");
    let refused = run(only_args.to_string(), &[]);
    assert_eq!((refused.code, &*refused.stdout), (2, ""));
    assert!(
        refused.stderr.contains("Give the ENTRYPOINT of it with --command"),
        "{}",
        refused.stderr
    );

    for given in ["vllm 'ser ve'", r#"["vllm", "ser ve"]"#] {
        let changed = round_trip(&only_args.to_string(), &["--command", given]);
        assert!(changed.stderr.contains("server gets its entry point from --command"));
        let server =
            &serde_json::from_str::<Value>(&changed.stdout).unwrap()["spec"]["containers"][0];
        assert_eq!(server["command"], json!([LAUNCHER, "run", LISTEN, "--", "vllm", "ser ve"]));
        assert_eq!(server["args"], json!(["--model", "m"]));
    }
    let (server, _) = injected(json!({"command": ["own", "--", "it"]}), &["--command=other"]);
    assert_eq!(server["command"], json!([LAUNCHER, "run", LISTEN, "--", "own", "--", "it"]));
}

#[test]
fn one_entry_point_is_for_one_image() {
    let pods = |images: [&str; 2]| {
        let pod = |image| {
            format!("---\nkind: Pod\nspec:\n  containers:\n  - name: it\n    image: {image}\n")
        };
        images.map(pod).concat()
    };
    round_trip(&pods(["host:5000/vllm:1", "host:5000/vllm@sha256:2"]), &["--command=vllm"]);
    let Output { code, stdout, stderr } =
        run(pods(["host:5000/vllm", "host:5000/redis"]), &["--command=vllm"]);
    assert_eq!((code, &*stdout), (2, ""));
    assert!(stderr.contains("of both host:5000/vllm and host:5000/redis"), "{stderr}");
}

#[test]
fn our_volume_keeps_no_node_from_being_removed() {
    const KEY: &str = "cluster-autoscaler.kubernetes.io/safe-to-evict-local-volumes";
    for (before, after) in [(json!({}), "warmline"), (json!({KEY: "shm"}), "shm,warmline")] {
        let mut pod = pod(json!({}));
        pod["metadata"]["annotations"] = before;
        let changed = inject(&pod.to_string(), &[]).stdout;
        let read = |text: &str| serde_json::from_str::<Value>(text).unwrap();
        assert_eq!(read(&changed)["metadata"]["annotations"][KEY], after);
        assert_eq!(read(&inject(&changed, &["--remove"]).stdout), pod);
    }
}

#[test]
fn a_ray_cluster_gets_it_only_if_its_command_is_its_own() {
    let head = json!({"template": {"spec": pod(json!({}))["spec"]}});
    let mut ray =
        json!({"apiVersion": "ray.io/v1", "kind": "RayCluster", "spec": {"headGroupSpec": head}});
    let Output { code, stderr, .. } = run(ray.to_string(), &[]);
    assert!(code == 2 && stderr.contains("KubeRay writes its command"), "{stderr}");
    ray["metadata"] = json!({"annotations": {"ray.io/overwrite-container-cmd": "true"}});
    round_trip(&ray.to_string(), &[]);
}

#[test]
fn a_pod_on_its_node_s_network_gets_no_port_and_a_root_pod_a_user() {
    let mut pod = pod(json!({}));
    pod["spec"]["hostNetwork"] = json!(true);
    pod["spec"]["securityContext"] = json!({"runAsUser": 0});
    let changed = round_trip(&pod.to_string(), &[]);
    assert!(!changed.stdout.contains("24964") && changed.stderr.contains("its node's network"));
    assert!(changed.stdout.contains(r#""runAsUser": 65532"#), "{}", changed.stdout);
}

#[test]
fn a_part_that_an_alias_shares_changes_only_for_the_server() {
    let manifest = "
kind: Pod
metadata:
  name: chat
  annotations:
spec:
  containers:
    - &server
      name: server
      command: [serve]
      env: &env [{name: MODE, value: '0644'}]
    - <<: *server
      name: twin
      tty: yes
";
    let changed = inject(manifest, &["-c", "server"]);
    assert!(changed.stderr.contains("1 document written anew"), "{}", changed.stderr);
    let twin = "    - command:\n        - serve\n      env:\n        - name: MODE\n          value: \"0644\"\n      name: twin\n      tty: yes\n";
    assert!(changed.stdout.contains(twin), "{}", changed.stdout);
    assert_eq!(changed.stdout.matches(LAUNCHER).count(), 1);

    // Helm leaves keys with nothing after them.
    let bare = manifest.split("    - <<").next().unwrap().to_owned() + "      volumeMounts:\n";
    let changed = round_trip(&bare, &[]);
    assert!(!changed.stderr.contains("anew") && changed.stdout.contains("- &server\n"));
}

#[test]
fn a_manifest_that_cannot_be_changed_gives_the_cause_and_no_output() {
    let bomb: String =
        (1..12).map(|n| format!("a{n}: &a{n} [{}]\n", format!("*a{},", n - 1).repeat(9))).collect();
    for (manifest, cause) in [
        (String::new(), "it has no pod"),
        (SERVER.split("---").next().unwrap().into(), "it has no pod"),
        (format!("{SERVER}---\nkind: [Pod\n"), "line 4"),
        (format!("{SERVER}---\nhello\n"), "line 44: this is no Kubernetes object"),
        (
            SERVER.replace("      - name: server", "\t- name: server"),
            "line 22, column 16: while scanning a plain scalar, found a tab",
        ),
        (SERVER.replace("[python, -m, chat]", "python"), "Deployment chat: command is no list"),
        (
            SERVER.replace("istio-proxy", "other"),
            "name its server with --container: it has other, server",
        ),
        (
            SERVER.replace("name: settings", "name: warmline"),
            "one of its volumes is called warmline",
        ),
        (format!("kind: Pod\na0: &a0 x\n{bomb}"), "its aliases stand for over"),
        (SERVER.replace("example/chat:1", "{{ .Values.image }}:1"), "render it first"),
        ("[".repeat(100_000), "line 1"),
    ] {
        let Output { code, stdout, stderr } = run(&manifest, &[]);
        assert!(code == 2 && stdout.is_empty() && stderr.contains(cause), "{cause}: {stderr}");
    }
    assert!(run(b"kind: Pod\n# \xe9\n", &[]).stderr.contains("line 2 is not UTF-8"));
    let Output { code, stderr, .. } = run(SERVER, &["-c", "none"]);
    assert!(code == 2 && stderr.contains("no container \"none\", only istio-proxy, server"));
}
