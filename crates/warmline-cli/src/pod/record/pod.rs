//! The parts of a pod that tell of its start.

use std::cmp::Reverse;

use k8s_openapi::api::core::v1 as api;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use kube::ResourceExt;

use super::{
    Container, ContainerLog, ContainerRole, PodLogs, ROUNDING, Time, is_known_helper, time,
};

pub(crate) const DEFAULT_CONTAINER: &str = "kubectl.kubernetes.io/default-container";
/// Anything shorter would be found in ordinary words.
const MIN_PRIVATE_BYTES: usize = 8;

#[derive(Clone, Debug)]
pub(in crate::pod) struct Pod {
    pub(in crate::pod) namespace: String,
    pub(in crate::pod) name: String,
    pub(in crate::pod) uid: String,
    /// The name of the pod's Deployment or other owner, or else its own.
    pub(in crate::pod) workload: String,
    /// The kind of that owner, such as `Deployment`.
    pub(in crate::pod) workload_kind: Option<String>,
    /// The same for pods of one template and owner.
    pub(in crate::pod) siblings: String,
    pub(in crate::pod) node: Option<String>,
    pub(in crate::pod) created: Time,
    /// When the pod's deletion was asked for.
    pub(in crate::pod) deleted: Option<Time>,
    pub(in crate::pod) scheduled: Option<Condition>,
    pub(in crate::pod) containers_ready: Option<Condition>,
    pub(in crate::pod) ready: Option<Condition>,
    /// Whether none of the containers will run again.
    pub(in crate::pod) is_over: bool,
    /// Why the pod as a whole failed, as after an eviction.
    pub(in crate::pod) failure: Option<String>,
    /// In the order that the kubelet starts them.
    pub(in crate::pod) containers: Vec<Container>,
    pub(in crate::pod) readiness_gates: Vec<String>,
    pub(in crate::pod) scheduling_gates: Vec<String>,
    /// Whether the spec was changed after its creation, as by lifting a scheduling gate.
    pub(in crate::pod) was_edited: bool,
    /// Whether the pod runs to its end with no probe, so that `Ready` tells nothing and is ignored.
    pub(in crate::pod) is_batch: bool,
    /// The limit for all containers together.
    pub(in crate::pod) memory_limit: Option<String>,
    /// The seconds between SIGTERM and SIGKILL.
    pub(in crate::pod) grace_period: f64,
    /// When the kubelet took the pod on.
    accepted: Option<Time>,
    default_container: Option<String>,
    /// The values of the environment and arguments, longest first.
    private: Vec<String>,
}

/// A condition keeps only its last change.
#[derive(Clone, Debug)]
pub(in crate::pod) struct Condition {
    pub(in crate::pod) holds: bool,
    pub(in crate::pod) since: Time,
    pub(in crate::pod) message: Option<String>,
}

impl Condition {
    pub(in crate::pod) fn true_since(&self) -> Option<Time> {
        self.holds.then_some(self.since)
    }
}

impl From<api::Pod> for Pod {
    fn from(mut pod: api::Pod) -> Self {
        let spec = pod.spec.take().unwrap_or_default();
        let status = pod.status.take().unwrap_or_default();
        let condition = |kind: &str| {
            let found = status.conditions.iter().flatten().find(|it| it.type_ == kind)?;
            Some(Condition {
                holds: found.status == "True",
                since: time(found.last_transition_time.as_ref())?,
                message: found.message.clone(),
            })
        };
        // The timestamp is when the grace period ends.
        let grace = pod.metadata.deletion_grace_period_seconds.unwrap_or(0) as f64;
        let deleted = time(pod.metadata.deletion_timestamp.as_ref()).map(|end| end - grace);

        let statuses = [&status.init_container_statuses, &status.container_statuses];
        let container = |spec: &api::Container, role| {
            let status = statuses.into_iter().flatten().flatten().find(|it| it.name == spec.name);
            Container::new(spec, role, status, deleted)
        };
        let init = spec.init_containers.as_deref().unwrap_or_default();
        let mut containers = Vec::new();
        for spec in init {
            let stays = spec.restart_policy.as_deref() == Some("Always");
            containers.push(container(
                spec,
                if stays { ContainerRole::Sidecar } else { ContainerRole::Init },
            ));
        }
        containers.extend(spec.containers.iter().map(|spec| container(spec, ContainerRole::Main)));

        let owner = pod.owner_references().iter().find(|owner| owner.controller == Some(true));
        let revision = pod.labels().get("controller-revision-hash").map_or("", String::as_str);
        let uid = pod.uid().unwrap_or_default();
        let gates = spec.readiness_gates.iter().flatten();
        let scheduling_gates = spec.scheduling_gates.iter().flatten();
        let is_batch = spec.restart_policy.as_ref().is_some_and(|policy| policy != "Always")
            && containers
                .iter()
                .all(|it| it.role != ContainerRole::Main || it.probes().next().is_none());
        let limits = spec.resources.as_ref().and_then(|resources| resources.limits.as_ref());
        let workload = workload(&pod, owner);
        Self {
            namespace: pod.namespace().unwrap_or_default(),
            name: pod.name_any(),
            workload_kind: owner.map(|owner| match owner.kind.as_str() {
                "ReplicaSet" if owner.name != workload => "Deployment".into(),
                "Job" if owner.name != workload => "CronJob".into(),
                kind => kind.into(),
            }),
            workload,
            siblings: owner.map_or_else(|| uid.clone(), |owner| owner.uid.clone() + revision),
            uid,
            node: spec.node_name.clone(),
            created: time(pod.metadata.creation_timestamp.as_ref()).unwrap_or_default(),
            deleted,
            scheduled: condition("PodScheduled"),
            containers_ready: condition("ContainersReady").filter(|_| !is_batch),
            ready: condition("Ready").filter(|_| !is_batch),
            is_over: matches!(status.phase.as_deref(), Some("Failed" | "Succeeded")),
            failure: status.reason.as_ref().map(|reason| match &status.message {
                Some(message) => format!("{reason}: {}", message.trim()),
                None => reason.clone(),
            }),
            containers,
            readiness_gates: gates.map(|gate| gate.condition_type.clone()).collect(),
            scheduling_gates: scheduling_gates.map(|gate| gate.name.clone()).collect(),
            was_edited: pod.metadata.generation > Some(1),
            is_batch,
            memory_limit: limits.and_then(|limits| Some(limits.get("memory")?.0.clone())),
            grace_period: spec.termination_grace_period_seconds.unwrap_or(30) as f64,
            accepted: time(status.start_time.as_ref()),
            default_container: pod.annotations().get(DEFAULT_CONTAINER).cloned(),
            private: private_values(init.iter().chain(&spec.containers)),
        }
    }
}

impl Pod {
    pub(in crate::pod) fn ready_since(&self) -> Option<Time> {
        self.ready.as_ref()?.true_since()
    }

    /// When the pod got its node, or else when it was created.
    pub(in crate::pod) fn scheduled_at(&self) -> Time {
        self.scheduled.as_ref().and_then(Condition::true_since).unwrap_or(self.created)
    }

    /// When the pod stopped being ready, if it has. `Ready` is false from before the first
    /// container starts, so a later change to false was from true.
    pub(in crate::pod) fn unready_since(&self) -> Option<Time> {
        let ready = self.ready.as_ref().filter(|ready| !ready.holds)?;
        let had_run = |container: &Container| {
            let has_forgotten_attempts =
                container.restarts > i32::from(container.previous.is_some());
            let mut attempts = container.previous.iter().chain(&container.last);
            has_forgotten_attempts || attempts.any(|attempt| attempt.started < ready.since)
        };
        let was_ready = ready.since > self.accepted.unwrap_or(self.scheduled_at()) + ROUNDING
            && self.main_containers().all(had_run);
        was_ready.then_some(ready.since)
    }

    /// Whether the pod has never been ready, and still may be.
    pub(in crate::pod) fn is_starting(&self) -> bool {
        let has_been_ready = self.ready_since().or(self.unready_since()).is_some();
        !has_been_ready && !self.is_over && self.deleted.is_none()
    }

    pub(in crate::pod) fn main_containers(&self) -> impl Iterator<Item = &Container> {
        self.containers.iter().filter(|container| container.role == ContainerRole::Main)
    }

    /// In a back-off the status has only the last attempt, so the one before comes from `earlier`.
    pub(in crate::pod) fn remember_attempts(&mut self, earlier: &Self) {
        for (container, earlier) in self.containers.iter_mut().zip(&earlier.containers) {
            // After an eviction it may have neither, but `ContainerStatusUnknown` and one more restart.
            if container.last.is_none() && earlier.last.is_some() {
                container.clone_from(earlier);
            }
            let known = match container.restarts.saturating_sub(earlier.restarts) {
                0 => &earlier.previous,
                1 => &earlier.last,
                _ => continue,
            };
            if container.previous.is_none() {
                container.previous = known.clone().filter(|attempt| attempt.exit.is_some());
            }
        }
    }

    /// Forgets each retry that the pod's end cut short before it had got as far as the attempt
    /// before it, or whose log went with the pod. The earlier attempt's death is reported.
    pub(in crate::pod) fn forget_cut_retries(&mut self, logs: &PodLogs) {
        for container in &mut self.containers {
            let Some((last, previous)) = container.last.as_ref().zip(container.previous.as_ref())
            else {
                continue;
            };
            let cut_at = match &last.exit {
                Some(exit) => Some(exit.at).filter(|_| self.failure.is_some()),
                None => self.deleted,
            };
            let died_after = previous.exit.as_ref().map(|exit| exit.at - previous.started);
            let is_read =
                |log: Option<&ContainerLog>| log.is_some_and(|log| log.first_line.is_some());
            let is_lost = self.deleted.is_some()
                && last.exit.is_some()
                && !is_read(logs.last(container))
                && is_read(logs.previous(container));
            if is_lost || cut_at.is_some_and(|at| died_after >= Some(at - last.started - ROUNDING))
            {
                container.last = container.previous.take();
                container.restarts -= 1;
            }
        }
    }

    /// The containers that may be the server, likeliest first, or the one that is `named`.
    pub(in crate::pod) fn likely_servers(&self, named: Option<&str>) -> Vec<&Container> {
        if let Some(named) = self.main_containers().find(|it| named == Some(&it.name)) {
            return vec![named];
        }
        let mut containers: Vec<_> = self.main_containers().collect();
        containers.sort_by_key(|container| {
            let is_default = self.default_container.as_ref() == Some(&container.name);
            Reverse((container.has_accelerator, is_default, !is_known_helper(&container.name)))
        });
        containers
    }

    /// `text` without the values of the pod's environment and arguments, which an error may quote.
    pub(in crate::pod) fn without_private(&self, text: &str) -> String {
        self.private.iter().fold(text.into(), |text, value| text.replace(value, "…"))
    }
}

/// The owner's name, less the part that changes with each rollout or run, as it becomes a label.
fn workload(pod: &api::Pod, owner: Option<&OwnerReference>) -> String {
    let Some(owner) = owner else {
        let prefix = pod.metadata.generate_name.as_deref();
        return prefix.map_or_else(|| pod.name_any(), |it| it.trim_end_matches('-').into());
    };
    let Some((stem, suffix)) = owner.name.rsplit_once('-') else { return owner.name.clone() };
    let is_hash = pod.labels().get("pod-template-hash").is_some_and(|hash| hash == suffix);
    // A CronJob names each Job after the minutes since 1970.
    let is_time = owner.kind == "Job" && suffix.len() >= 8 && suffix.parse::<u64>().is_ok();
    if is_hash || is_time { stem.into() } else { owner.name.clone() }
}

fn private_values<'a>(containers: impl Iterator<Item = &'a api::Container>) -> Vec<String> {
    let mut values = Vec::new();
    for container in containers {
        values.extend(container.env.iter().flatten().filter_map(|it| it.value.as_deref()));
        let command = container.command.as_deref().unwrap_or_default();
        let program = program_in(command);
        let arguments = command.iter().chain(container.args.iter().flatten());
        values.extend(arguments.filter(|&it| Some(it) != program).flat_map(|it| values_in(it)));
    }
    values.retain(|value| value.len() >= MIN_PRIVATE_BYTES);
    // The kubelet turns `$$` into `$`, but the server may also have the value from a file.
    let spellings = values.into_iter().flat_map(|value| [value.into(), value.replace("$$", "$")]);
    let mut spellings: Vec<String> = spellings.collect();
    spellings.dedup();
    spellings.sort_by_key(|value| Reverse(value.len()));
    spellings
}

/// The server's program, whose name is the whole cause if it is mistyped.
fn program_in(command: &[String]) -> Option<&String> {
    let is_wrapped = command.first()?.contains("warmline");
    let after_ours = command.iter().skip_while(|word| *word != "--").nth(1);
    let program = if is_wrapped { after_ours } else { command.first() };
    program.filter(|word| !word.contains(char::is_whitespace))
}

/// Most words of a script, as for `sh -c`, are code that its errors quote. Only those that follow a
/// flag or `=`, or have a digit, may be values.
fn values_in(argument: &str) -> Vec<&str> {
    let is_script = argument.contains(char::is_whitespace);
    let (mut values, mut follows_flag) = (Vec::new(), false);
    for word in argument.split_whitespace() {
        let parts = word.split(['=', '"', '\'', ';']).enumerate();
        values.extend(parts.filter_map(|(index, part)| {
            let is_given = follows_flag || (index > 0 && word.contains('='));
            let is_value = !is_script || is_given || part.contains(|c: char| c.is_ascii_digit());
            (is_value && !part.starts_with("--")).then_some(part)
        }));
        follows_flag = word.starts_with('-') && !word.contains('=');
    }
    values
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_script_s_values_are_private_and_its_code_is_not() {
        let script = "KEY='first-value' serve --key second-value -H 'Bearer third-value-3' || echo RuntimeError";
        let server = json!({"name": "server", "command": ["sh", "-c", script], "args": ["--it=fourth$$value"]});
        let pod: api::Pod =
            serde_json::from_value(json!({"spec": {"containers": [server]}})).unwrap();
        let error =
            "RuntimeError: first-value second-value third-value-3 fourth$value fourth$$value";
        assert_eq!(Pod::from(pod).without_private(error), "RuntimeError: … … … … …");
    }

    #[test]
    fn a_workload_s_name_is_the_same_for_each_rollout_and_run() {
        let owned = |kind, name| {
            let owner = json!({"apiVersion": "v1", "kind": kind, "name": name, "uid": "1", "controller": true});
            json!({"ownerReferences": [owner], "labels": {"pod-template-hash": "6d4cf56db6"}})
        };
        for (metadata, name) in [
            (owned("ReplicaSet", "chat-6d4cf56db6"), "chat"),
            (owned("Job", "nightly-29970360"), "nightly"),
            (owned("Job", "eval-2"), "eval-2"),
            (owned("StatefulSet", "chat-20260101"), "chat-20260101"),
            (json!({"name": "runner-x7k2p", "generateName": "runner-"}), "runner"),
            (json!({"name": "my-chat"}), "my-chat"),
        ] {
            let pod: api::Pod = serde_json::from_value(json!({"metadata": metadata})).unwrap();
            assert_eq!(Pod::from(pod).workload, name);
        }
    }
}
