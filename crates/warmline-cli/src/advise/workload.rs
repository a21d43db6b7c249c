//! The objects that a patch is for.

use std::str::FromStr;

use k8s_openapi::api::core::v1::Probe;
use warmline::__private::timeline::Attributes;

use crate::pod::SPARE_PROBE_ACTION;

/// The kinds whose pod template can be patched, each with kubectl's short name and its attribute.
const KINDS: [(&str, &str, &str); 3] = [
    (DEPLOYMENT, "deploy", "k8s.deployment.name"),
    ("StatefulSet", "sts", "k8s.statefulset.name"),
    ("DaemonSet", "ds", "k8s.daemonset.name"),
];
pub(super) const DEPLOYMENT: &str = "Deployment";
/// The kind of a pod with any other owner, or none.
pub(super) const UNPATCHABLE: &str = "Pod";

/// The names are DNS names, so they are safe between quotes.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Workload {
    pub(crate) kind: &'static str,
    pub(crate) name: String,
    pub(crate) container: String,
    /// The namespace in which the pods were seen.
    pub(super) namespace: Option<String>,
    /// For a container with no startup probe: lines of YAML that say what one could ask, if any.
    pub(super) probe_action: Option<Vec<String>>,
}

impl FromStr for Workload {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (given, text) = text.split_once('/').unwrap_or((DEPLOYMENT, text));
        let is_meant = |(kind, short, _): &(&str, &str, &str)| {
            given.eq_ignore_ascii_case(kind) || given == *short
        };
        let (kind, ..) = KINDS.into_iter().find(is_meant).ok_or("expected deploy/, sts/ or ds/")?;
        let (name, container) = text.split_once(':').unwrap_or((text, text));
        name.split('.').chain([container]).try_for_each(|part| label(part).map(drop))?;
        let (name, container) = (name.into(), container.into());
        Ok(Self { kind, name, container, namespace: None, probe_action: None })
    }
}

impl Workload {
    /// `Qwen/Qwen3-0.6B` gives `qwen3-0-6b`.
    pub(crate) fn named_after(model: &str) -> Option<Self> {
        model.rsplit('/').map(dns_label).find_map(|label| label.parse().ok())
    }

    /// From the root span of a start that `warmline pod` reported.
    pub(super) fn of_pod(root: &Attributes) -> Option<Self> {
        let container = label(root.text("k8s.container.name")?).ok()?;
        let owner = KINDS.iter().find_map(|(kind, _, key)| Some((kind, root.text(key)?)));
        let workload = match owner {
            Some((kind, name)) => format!("{kind}/{name}:{container}").parse().ok()?,
            None => Self { kind: UNPATCHABLE, ..container.parse().ok()? },
        };
        Some(Self {
            namespace: root.text("k8s.namespace.name").and_then(|name| label(name).ok()),
            probe_action: root
                .text(SPARE_PROBE_ACTION)
                .map(|it| action_lines(it).unwrap_or_default()),
            ..workload
        })
    }
}

/// A report is anybody's text, so only what reads as a probe gets into the patch.
fn action_lines(json: &str) -> Option<Vec<String>> {
    let Probe { http_get, tcp_socket, grpc, timeout_seconds, .. } =
        serde_json::from_str(json).ok()?;
    let action = serde_json::to_value(Probe { http_get, tcp_socket, grpc, ..Probe::default() });
    let action = action.ok()?;
    let (key, value) = action.as_object()?.iter().next()?;
    let action = format!("{key}: {value}");
    let is_plain = action.bytes().all(|it| (b' '..=b'~').contains(&it));
    let timeout = timeout_seconds.map(|seconds| format!("timeoutSeconds: {seconds}"));
    is_plain.then(|| [action].into_iter().chain(timeout).collect())
}

pub(super) fn label(text: &str) -> Result<String, String> {
    if text.is_empty() || dns_label(text) != text {
        return Err(format!(
            "{text:?} is no Kubernetes name, which has up to 63 small letters, digits and inner hyphens"
        ));
    }
    Ok(text.into())
}

fn dns_label(text: &str) -> String {
    let legal = |c: char| if c.is_ascii_alphanumeric() { c.to_ascii_lowercase() } else { '-' };
    text.chars().take(63).map(legal).collect::<String>().trim_matches('-').into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_model_gives_a_legal_name_or_none() {
        let name = |model| Workload::named_after(model).map(|workload| workload.name);
        assert_eq!(name("Qwen/Qwen3-0.6B").unwrap(), "qwen3-0-6b");
        assert_eq!(name("/models/llama3:8b/").unwrap(), "llama3-8b");
        assert_eq!(name("模型"), None);
    }

    #[test]
    fn a_workload_is_refused_unless_kubernetes_would_take_its_names() {
        assert!("chat.v2:server".parse::<Workload>().is_ok());
        for bad in ["", "Chat", "chat:", "-chat", "chat\"", "a:b:c", &"a".repeat(64)] {
            assert!(bad.parse::<Workload>().is_err(), "{bad}");
        }
    }
}
