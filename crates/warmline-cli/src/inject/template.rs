//! Puts warmline into one pod template, or takes it out again.

use serde::{Deserialize, Serialize};

use super::manifest::Node;
use super::probe;
use crate::pod::{DEFAULT_CONTAINER, is_accelerator, is_known_helper};
use crate::report_lines::{POD_UID_VARIABLE, SWITCH_VARIABLE, WORKLOAD_VARIABLE};
use crate::shell::kubelet_literal;

/// The name of the init container, the volume and the port.
const NAME: &str = "warmline";
const ANNOTATION: &str = "warmline/injected";
/// The cluster autoscaler removes no node that has a pod with an `emptyDir` that isn't listed here.
const SAFE_TO_EVICT: &str = "cluster-autoscaler.kubernetes.io/safe-to-evict-local-volumes";
const MOUNT: &str = "/warmline";
const LAUNCHER: &str = "/warmline/warmline-launcher";
const READY: &str = "--ready=";
const PORT: u16 = 24964;
/// The user of our image.
const USER: u16 = 65532;
/// The library makes resource attributes of the first four.
const IDENTITY: [(&str, &str); 6] = [
    ("K8S_POD_NAME", "metadata.name"),
    ("K8S_POD_UID", "metadata.uid"),
    ("K8S_NAMESPACE_NAME", "metadata.namespace"),
    ("K8S_NODE_NAME", "spec.nodeName"),
    (probe::POD_IP, "status.podIP"),
    (POD_UID_VARIABLE, "metadata.uid"),
];

pub(super) struct InjectOptions {
    pub(super) image: Option<String>,
    pub(super) container: Option<String>,
    pub(super) entry_point: Option<Vec<String>>,
    /// The image that `entry_point` has been taken for, without its tag.
    pub(super) entry_point_of: Option<String>,
}

pub(super) fn default_image() -> String {
    format!("warmline:{}", env!("CARGO_PKG_VERSION"))
}

/// The annotation's value: what `--remove` can't tell from the template itself.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct Receipt {
    container: String,
    /// The variables that were added.
    env: Vec<String>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    port: bool,
    /// Whether the whole command is ours, as it came from `--command`.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    command: bool,
    /// The lists and maps that were there with nothing in them.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    empty: Vec<String>,
    /// The keys that were there with no value.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    null: Vec<String>,
}

/// A pod, or the template of a workload's pods.
pub(super) struct Template<'a> {
    pub(super) node: &'a mut Node,
    /// The name of the object that has this template.
    pub(super) workload: &'a str,
    /// Knative allows a container only one port.
    pub(super) takes_ports: bool,
    pub(super) remarks: Vec<String>,
}

pub(super) enum Injection {
    Added,
    /// The pod had warmline already.
    Kept,
    /// The pod runs on Windows, or lacks the container that `--container` names.
    Skipped,
}

impl Template<'_> {
    pub(super) fn add(&mut self, options: &mut InjectOptions) -> Result<Injection, String> {
        self.check_shape()?;
        if let Some(receipt) = self.receipt()? {
            return self.refresh(&receipt, options).map(|()| Injection::Kept);
        }
        let Some(name) = self.choose_server(options.container.as_deref())? else {
            return Ok(Injection::Skipped);
        };
        let server = self.server(&name)?.clone();
        if runs_warmline(&server) || has_warmline_inside(&server) {
            self.remarks.push(format!("{name} already runs under warmline, and is left as it is"));
            return Ok(Injection::Kept);
        }
        self.check_names_are_free(&server)?;

        let mut receipt = Receipt { container: name.clone(), ..Receipt::default() };
        receipt.port = self.can_serve_metrics(&server);
        let mut command = self.prefix(&server, receipt.port);
        if server.items("command").is_empty() {
            command.extend(
                self.entry_point(&server, options)?.iter().map(|word| kubelet_literal(word)),
            );
            receipt.command = true;
        }
        let variables = self.variables(&server);
        receipt.env = variables.iter().filter_map(name_of).map(String::from).collect();
        let image = options.image.clone().unwrap_or_else(default_image);
        let installer = self.installer(&image, &server);

        let server = self.server(&name)?;
        receipt
            .list(server, "command")
            .splice(..0, command.iter().map(|word| word.as_str().into()));
        receipt.list(server, "env").extend(variables);
        if receipt.port {
            let port = Node::map([("name", NAME.into()), ("containerPort", PORT.into())]);
            receipt.list(server, "ports").push(port);
        }
        receipt.list(server, "volumeMounts").push(mount());
        let spec = receipt.map(self.node, "spec");
        receipt.list(spec, "initContainers").push(installer);
        let volume = Node::map([("name", NAME.into()), ("emptyDir", Node::map([]))]);
        receipt.list(spec, "volumes").push(volume);
        let metadata = receipt.map(self.node, "metadata");
        let annotations = receipt.map(metadata, "annotations");
        let volumes = match annotations.scalar_at(&[SAFE_TO_EVICT]) {
            Some(others) => format!("{others},{NAME}"),
            None => NAME.into(),
        };
        annotations.set(SAFE_TO_EVICT, volumes[..].into());
        annotations.set(ANNOTATION, serde_json::to_string(&receipt).unwrap_or_default()[..].into());
        Ok(Injection::Added)
    }

    /// Returns whether the pod had warmline.
    pub(super) fn remove(&mut self) -> Result<bool, String> {
        let Some(receipt) = self.receipt()? else { return Ok(false) };
        let is_ours = |item: &Node| name_of(item) == Some(NAME);
        let server = self.server(&receipt.container)?;
        let ours = if receipt.command { usize::MAX } else { prefix_length(server) };
        let mut words = 0..;
        receipt.take_from(server, "command", |_| words.next() < Some(ours));
        receipt
            .take_from(server, "env", |it| receipt.env.iter().any(|own| name_of(it) == Some(own)));
        if receipt.port {
            receipt.take_from(server, "ports", is_ours);
        }
        receipt.take_from(server, "volumeMounts", is_ours);
        if let Some(spec) = self.node.get_mut("spec") {
            receipt.take_from(spec, "initContainers", is_ours);
            receipt.take_from(spec, "volumes", is_ours);
        }
        if let Some(metadata) = self.node.get_mut("metadata") {
            metadata.get_mut("annotations").into_iter().for_each(remove_annotations);
            receipt.tidy(metadata, "annotations");
        }
        receipt.tidy(self.node, "metadata");
        Ok(true)
    }

    /// A second pass follows a new `--image` or a changed probe, and otherwise changes nothing.
    fn refresh(&mut self, receipt: &Receipt, options: &InjectOptions) -> Result<(), String> {
        let server = self.server(&receipt.container)?.clone();
        let prefix = self.prefix(&server, receipt.port);
        let words = |words: &[String]| Vec::from_iter(words.iter().map(|it| Node::from(&it[..])));
        let ours = prefix_length(&server);
        let old_url = server.items("command")[..ours]
            .iter()
            .position(|word| word.scalar().is_some_and(|it| it.starts_with("--ready")));
        let url = prefix.iter().find(|word| word.starts_with(READY)).map(|it| Node::from(&it[..]));
        // The user's own flags stay.
        match (self.server(&receipt.container)?.items_mut("command"), url, old_url) {
            (Some(command), ..) if ours == 0 => drop(command.splice(..0, words(&prefix))),
            (Some(command), Some(url), None) => command.insert(ours - 1, url),
            (Some(command), Some(url), Some(at))
                if command[at] != url && command[at].scalar() != Some("--ready") =>
            {
                command[at] = url;
            }
            _ => {}
        }
        let init = self.node.get_mut("spec").and_then(|spec| spec.items_mut("initContainers"));
        let installer = init.into_iter().flatten().find(|it| name_of(it) == Some(NAME));
        if let Some((installer, image)) = installer.zip(options.image.as_deref()) {
            installer.set("image", image.into());
        }
        Ok(())
    }

    fn receipt(&self) -> Result<Option<Receipt>, String> {
        let json = self.node.scalar_at(&["metadata", "annotations", ANNOTATION]);
        let damaged = |error| format!("its annotation {ANNOTATION} is damaged: {error}");
        json.map(serde_json::from_str).transpose().map_err(damaged)
    }

    fn in_spec(&self, key: &str) -> &[Node] {
        self.node.get("spec").map_or(&[], |spec| spec.items(key))
    }

    fn server(&mut self, name: &str) -> Result<&mut Node, String> {
        let containers = self.node.get_mut("spec").and_then(|spec| spec.items_mut("containers"));
        let mut containers = containers.into_iter().flatten();
        let found = containers.find(|it| name_of(it).unwrap_or_default() == name);
        found.ok_or_else(|| format!("it has no container {name:?}, which {ANNOTATION} names"))
    }

    /// Adding to a list that is no list would drop what the user wrote there.
    fn check_shape(&self) -> Result<(), String> {
        let check =
            |parent: &Node, path: &[&str], is_right: fn(&Node) -> bool, shape: &str| match parent
                .at(path)
            {
                Some(node) if !is_right(node) => Err(format!("{} is no {shape}", path.join("."))),
                _ => Ok(()),
            };
        check(self.node, &["metadata"], Node::is_map, "map")?;
        check(self.node, &["metadata", "annotations"], Node::is_map, "map")?;
        for key in ["containers", "initContainers", "volumes"] {
            check(self.node, &["spec", key], Node::is_list, "list")?;
        }
        for container in self.in_spec("containers") {
            check(container, &[], Node::is_map, "map").map_err(|_| "a container is no map")?;
            for key in ["command", "args", "env", "ports", "volumeMounts"] {
                check(container, &[key], Node::is_list, "list")?;
            }
        }
        Ok(())
    }

    fn check_names_are_free(&self, server: &Node) -> Result<(), String> {
        for key in ["containers", "initContainers", "volumes"] {
            if self.in_spec(key).iter().any(|it| name_of(it) == Some(NAME)) {
                return Err(format!("one of its {key} is called {NAME}; rename that"));
            }
        }
        let mut mounts = server.items("volumeMounts").iter();
        if mounts.any(|it| it.scalar_at(&["mountPath"]) == Some(MOUNT)) {
            return Err(format!("it has a volume at {MOUNT}; move that"));
        }
        Ok(())
    }

    /// The name of the server's container. `None` if this pod is not for us.
    fn choose_server(&mut self, named: Option<&str>) -> Result<Option<String>, String> {
        if self.node.scalar_at(&["spec", "os", "name"]) == Some("windows") {
            self.remarks.push("it runs on Windows, and is left as it is".into());
            return Ok(None);
        }
        let containers = self.in_spec("containers");
        // Knative's only container needs no name.
        let names: Vec<_> = containers.iter().map(|it| name_of(it).unwrap_or_default()).collect();
        if let Some(named) = named {
            if names.contains(&named) {
                return Ok(Some(named.into()));
            }
            let remark = format!("it has no container {named:?}, only {}", names.join(", "));
            self.remarks.push(remark);
            return Ok(None);
        }
        let default = self.node.scalar_at(&["metadata", "annotations", DEFAULT_CONTAINER]);
        let rank = |(container, name): (&Node, &&str)| {
            let limits = container.at(&["resources", "limits"]).map(Node::keys).unwrap_or_default();
            (limits.into_iter().any(is_accelerator), default == Some(name), !is_known_helper(name))
        };
        let ranks: Vec<_> = containers.iter().zip(&names).map(rank).collect();
        let best = names.iter().zip(&ranks).filter(|(_, rank)| Some(*rank) == ranks.iter().max());
        match best.collect::<Vec<_>>()[..] {
            [(name, _)] => Ok(Some((*name).into())),
            [] => Err("it has no container".into()),
            _ => Err(format!("name its server with --container: it has {}", names.join(", "))),
        }
    }

    fn entry_point<'o>(
        &mut self,
        server: &Node,
        options: &'o mut InjectOptions,
    ) -> Result<&'o [String], String> {
        let name = name_of(server).unwrap_or("the container");
        let has_args = !server.items("args").is_empty();
        let image = server.scalar_at(&["image"]).unwrap_or("its image");
        let Some(words) = &options.entry_point else {
            let needed = if has_args { "ENTRYPOINT" } else { "ENTRYPOINT and CMD" };
            return Err(format!(
                "{name} has no command, and only its image knows its entry point. Give the \
                 {needed} of {image} with --command, or choose another container with --container"
            ));
        };
        let first = options.entry_point_of.get_or_insert_with(|| without_tag(image).into());
        if first.as_str() != without_tag(image) {
            return Err(format!(
                "--command can't be the entry point of both {first} and {image}; name one \
                 container with --container, or inject each pod by itself"
            ));
        }
        let rest = if has_args { "its args follow" } else { "the image's CMD no longer applies" };
        self.remarks.push(format!("{name} gets its entry point from --command; {rest}"));
        Ok(words)
    }

    /// `warmline run` refuses to start if an address that it was given is taken.
    fn can_serve_metrics(&mut self, server: &Node) -> bool {
        let containers = self.in_spec("containers").iter().chain(self.in_spec("initContainers"));
        let is_taken = containers.flat_map(|it| it.items("ports")).any(|port| {
            name_of(port) == Some(NAME) || port.at(&["containerPort"]) == Some(&PORT.into())
        });
        let why_not = if self.node.scalar_at(&["spec", "hostNetwork"]) == Some("true") {
            "it uses its node's network"
        } else if is_taken {
            "warmline's port is taken"
        } else if has_variable(server, "WARMLINE_LISTEN") {
            "it sets WARMLINE_LISTEN"
        } else if !self.takes_ports {
            "Knative allows only one. Knative also needs its features \
             kubernetes.podspec-init-containers and kubernetes.podspec-fieldref"
        } else {
            return true;
        };
        self.remarks.push(format!("no port for /metrics is added, as {why_not}"));
        false
    }

    /// The words in front of the server's command.
    fn prefix(&mut self, server: &Node, has_port: bool) -> Vec<String> {
        let mut words = vec![LAUNCHER.into(), "run".into()];
        if !has_variable(server, "WARMLINE_READY") {
            let (url, remark) = probe::ready_url(server);
            words.extend(url.map(|url| format!("{READY}{url}")));
            let advice = "to name a URL, set WARMLINE_READY in its env";
            self.remarks.extend(remark.map(|remark| format!("{remark}; {advice}")));
        }
        if has_port {
            words.push(format!("--listen=0.0.0.0:{PORT}"));
        }
        words.push("--".into());
        words
    }

    /// The variables that warmline needs, less those that the server sets itself.
    fn variables(&self, server: &Node) -> Vec<Node> {
        let from_pod = IDENTITY.map(|(name, field)| {
            let source = Node::map([("fieldRef", Node::map([("fieldPath", field.into())]))]);
            Node::map([("name", name.into()), ("valueFrom", source)])
        });
        let fixed =
            [(WORKLOAD_VARIABLE, &*kubelet_literal(self.workload)), (SWITCH_VARIABLE, "on")]
                .map(|(name, value)| Node::map([("name", name.into()), ("value", value.into())]));
        let is_new = |it: &Node| name_of(it).is_some_and(|name| !has_variable(server, name));
        from_pod.into_iter().chain(fixed).filter(is_new).collect()
    }

    /// The init container that copies the programs to the volume.
    fn installer(&self, image: &str, server: &Node) -> Node {
        let mut security = Node::map([
            ("runAsNonRoot", true.into()),
            ("allowPrivilegeEscalation", false.into()),
            ("readOnlyRootFilesystem", true.into()),
            ("capabilities", Node::map([("drop", Node::list(["ALL"]))])),
            ("seccompProfile", Node::map([("type", "RuntimeDefault".into())])),
        ]);
        // Otherwise the user is left to the image, or to a platform that assigns one.
        if self.node.scalar_at(&["spec", "securityContext", "runAsUser"]) == Some("0") {
            security.set("runAsUser", USER.into());
        }
        let mut installer = Node::map([
            ("name", NAME.into()),
            ("image", image.into()),
            ("command", Node::list(["warmline-launcher", "install", MOUNT])),
            ("securityContext", security),
            ("volumeMounts", Node::list([mount()])),
        ]);
        // With the server's own figures, the pod keeps its size, its quota and its QoS class.
        let figures = |kind| {
            let figure = |name| Some((name, server.at(&["resources", kind, name])?.copied()));
            Some((kind, Node::map(["cpu", "memory"].into_iter().filter_map(figure))))
                .filter(|(_, figures)| !figures.is_empty())
        };
        let resources = Node::map(["requests", "limits"].into_iter().filter_map(figures));
        if !resources.is_empty() {
            installer.set("resources", resources);
        }
        installer
    }
}

impl Receipt {
    /// The collection under `key`, which is made if it is missing.
    fn open<'n>(&mut self, parent: &'n mut Node, key: &str, empty: Node) -> &'n mut Node {
        match parent.get(key) {
            Some(found) if found.is_null() => self.null.push(key.into()),
            Some(found) if found.is_empty() => self.empty.push(key.into()),
            _ => {}
        }
        parent.get_or_insert(key, empty)
    }

    fn map<'n>(&mut self, parent: &'n mut Node, key: &str) -> &'n mut Node {
        self.open(parent, key, Node::map([]))
    }

    fn list<'n>(&mut self, parent: &'n mut Node, key: &str) -> &'n mut Vec<Node> {
        self.open(parent, key, Node::list::<Node>([])).as_list()
    }

    fn take_from(&self, parent: &mut Node, key: &str, mut is_ours: impl FnMut(&Node) -> bool) {
        parent.items_mut(key).into_iter().for_each(|items| items.retain(|item| !is_ours(item)));
        self.tidy(parent, key);
    }

    /// Drops a collection that was there only for us.
    fn tidy(&self, parent: &mut Node, key: &str) {
        if !parent.get(key).is_some_and(Node::is_empty) || self.empty.iter().any(|it| it == key) {
            return;
        }
        if self.null.iter().any(|it| it == key) {
            parent.set(key, Node::null());
        } else {
            parent.remove(key);
        }
    }
}

fn remove_annotations(annotations: &mut Node) {
    annotations.remove(ANNOTATION);
    let Some(volumes) = annotations.scalar_at(&[SAFE_TO_EVICT]) else { return };
    let others: Vec<_> = volumes.split(',').filter(|&volume| volume != NAME).collect();
    if others.is_empty() {
        annotations.remove(SAFE_TO_EVICT);
    } else {
        annotations.set(SAFE_TO_EVICT, others.join(",")[..].into());
    }
}

fn without_tag(image: &str) -> &str {
    let image = image.split('@').next().unwrap_or(image);
    // A colon before a slash is a registry's port.
    image.rsplit_once(':').filter(|(_, tag)| !tag.contains('/')).map_or(image, |(name, _)| name)
}

fn name_of(item: &Node) -> Option<&str> {
    item.scalar_at(&["name"])
}

fn has_variable(container: &Node, name: &str) -> bool {
    container.items("env").iter().any(|variable| name_of(variable) == Some(name))
}

fn mount() -> Node {
    Node::map([("name", NAME.into()), ("mountPath", MOUNT.into())])
}

fn runs_warmline(container: &Node) -> bool {
    let program = container.items("command").first().and_then(Node::scalar);
    let program = program.and_then(|path| path.rsplit('/').next());
    matches!(program, Some("warmline" | "warmline-launcher"))
}

/// Whether `warmline run` is inside the command, as in a shell's script or behind `tini --`.
fn has_warmline_inside(container: &Node) -> bool {
    let arguments = container.items("command").iter().chain(container.items("args"));
    let words: Vec<_> =
        arguments.filter_map(Node::scalar).flat_map(str::split_whitespace).collect();
    let is_ours = |word: &str| word.ends_with("warmline") || word.ends_with("warmline-launcher");
    words.windows(2).any(|pair| is_ours(pair[0]) && pair[1] == "run")
}

/// How many of the command's words are ours.
fn prefix_length(server: &Node) -> usize {
    let end = server.items("command").iter().position(|word| word.scalar() == Some("--"));
    end.filter(|_| runs_warmline(server)).map_or(0, |end| end + 1)
}
