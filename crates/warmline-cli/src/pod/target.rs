//! The pods that a user names, as kubectl spells them.

use std::str::FromStr;

use k8s_openapi::api::apps::v1::{DaemonSet, Deployment, ReplicaSet, StatefulSet};
use k8s_openapi::api::batch::v1::Job;
use kube::api::ApiResource;

#[derive(Clone, Debug, PartialEq)]
pub(super) enum PodTarget {
    Pod(String),
    Workload(ApiResource, String),
}

impl FromStr for PodTarget {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (kind, name) = text.split_once('/').unwrap_or(("pod", text));
        let is_legal = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || "-.".contains(c);
        if !name.starts_with(|c: char| c.is_ascii_alphanumeric()) || !name.chars().all(is_legal) {
            return Err(format!("{name:?} is no Kubernetes name; for a selector, use -l"));
        }
        let kind = kind.to_ascii_lowercase();
        let resource = match kind.trim_end_matches(".apps").trim_end_matches(".batch") {
            "po" | "pod" | "pods" => return Ok(Self::Pod(name.into())),
            "deploy" | "deployment" | "deployments" => ApiResource::erase::<Deployment>(&()),
            "sts" | "statefulset" | "statefulsets" => ApiResource::erase::<StatefulSet>(&()),
            "ds" | "daemonset" | "daemonsets" => ApiResource::erase::<DaemonSet>(&()),
            "rs" | "replicaset" | "replicasets" => ApiResource::erase::<ReplicaSet>(&()),
            "job" | "jobs" => ApiResource::erase::<Job>(&()),
            _ => {
                return Err(format!(
                    "expected a pod, deploy, sts, ds, rs or job; for a {kind}'s pods, use -l"
                ));
            }
        };
        Ok(Self::Workload(resource, name.into()))
    }
}
