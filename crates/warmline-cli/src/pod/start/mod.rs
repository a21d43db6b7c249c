//! From a pod's record to its start. Nothing here reads a clock or a cluster.
//!
//! ```text
//! schedule ─► for each container: pod_setup, image_pull, restart, then its own run ─► probe_lag
//! ```

mod attempts;
mod ending;
mod from_log;
mod image;
mod kill;
mod readiness;
mod ready_delay;
mod schedule;
mod server;
mod setup;
mod timeline;

use std::ops::ControlFlow::{self, Break, Continue};

use warmline::__private::report::Load;
use warmline::__private::timeline::{Attribute, CONTAINER_START, SERVER, Timeline, VERSION};

use self::ending::StartEnd;
use self::readiness::FirstReady;
use self::timeline::{PodStep, TimelineBuilder};
use super::record::{Container, ContainerLog, ContainerRole, PodRecord, ROUNDING};
use crate::logs::SOURCE;
use crate::report_lines::ids_of_pod;

const SCHEDULE: &str = "schedule";
const POD_SETUP: &str = "pod_setup";
const IMAGE_PULL: &str = "image_pull";
const INIT_CONTAINER: &str = "init_container";
pub(crate) const RESTART: &str = "restart";
const POST_START: &str = "post_start";
const OTHER_CONTAINER: &str = "other_container";
const FAILING_PROBE: &str = "failing_probe";
const PROBE_LAG: &str = "probe_lag";

/// The root attribute that tells a pod's start from a process's.
pub(crate) const POD_UID: &str = "k8s.pod.uid";
/// The root attribute that says how long an earlier attempt ran before its probe killed it.
pub(crate) const KILLED_ATTEMPT: &str = "killed_attempt_seconds";
/// The root's flag for a pod that runs to its end, and loads no model that we know of.
pub(crate) const BATCH: &str = "batch";
/// The root attribute with what a startup probe could ask, if the server's container has none.
pub(crate) const SPARE_PROBE_ACTION: &str = "probe_action";

/// The kinds of owner that OpenTelemetry has an attribute for, such as `k8s.deployment.name`.
const WORKLOADS: [&str; 6] =
    ["CronJob", "DaemonSet", "Deployment", "Job", "ReplicaSet", "StatefulSet"];

/// A difference between two clocks that is too large to leave the figures usable.
const LARGE_SKEW: f64 = 10.0;

#[derive(Clone, Debug)]
pub(super) struct PodStart {
    /// The load's model is the workload's name, unless `is_named`.
    pub(super) load: Load,
    pub(super) is_named: bool,
    /// Whether the pod had been ready earlier than Kubernetes now says.
    pub(super) was_ready_before: bool,
    /// The ids of the spans that the server's `warmline run` has sent to the same trace.
    exported: Vec<String>,
}

/// How long the server's last attempt ran, in a load that began before its container.
pub(crate) fn container_seconds(load: &Load) -> Option<f64> {
    Some((load.seconds? - load.container_start()?).max(0.0))
}

/// `Break` where the start got no further.
type StepResult = ControlFlow<StartEnd>;

/// A start while its steps are being found.
struct Reconstruction<'a> {
    record: &'a PodRecord,
    readiness: FirstReady,
    timeline: TimelineBuilder,
}

impl PodStart {
    pub(super) fn of(record: &PodRecord) -> Self {
        let mut record = record.clone();
        record.pod.forget_cut_retries(&record.logs);
        let record = &record;
        let timeline = TimelineBuilder::new(ids_of_pod(&record.pod.uid), record.pod.created);
        let mut reconstruction =
            Reconstruction { record, readiness: FirstReady::of(record), timeline };
        let end = match record.server() {
            Some(server) => reconstruction.through(server).break_value(),
            None => None,
        };
        let end = end.unwrap_or_else(|| reconstruction.stuck("it has no container"));
        reconstruction.describe();
        reconstruction.check_clocks();

        let model = reconstruction.model_in_log();
        let was_ready_before = matches!(reconstruction.readiness, FirstReady::Earlier(_));
        let (load, exported) =
            reconstruction.timeline.finish(model.unwrap_or(&record.pod.workload), end);
        Self { load, is_named: model.is_some(), was_ready_before, exported }
    }

    pub(super) fn is_of_a_model(&self) -> bool {
        !self.load.attributes().is_some_and(|root| root.flag(BATCH))
    }

    /// The start, less the spans that `warmline run` has exported itself.
    pub(super) fn unexported(&self) -> Timeline {
        let mut load = self.load.clone();
        load.spans.retain(|span| !self.exported.contains(&span.id));
        load.to_timeline()
    }
}

impl<'a> Reconstruction<'a> {
    fn through(&mut self, server: &'a Container) -> StepResult {
        if let FirstReady::Earlier(sign) = &self.readiness {
            let doubt = format!("The pod was ready earlier than Kubernetes now says: {sign}.");
            self.timeline.doubts.push(doubt);
            if server.restarts > 0
                && let Some(restarted) = server.started()
            {
                self.timeline.restart_at(restarted);
                self.timeline.note("This is the server's last restart alone.".into());
                return self.serve(server, &[]);
            }
        }
        self.schedule()?;
        self.image_volumes()?;

        let containers = &self.record.pod.containers;
        let place = containers.iter().position(|it| it.name == server.name).unwrap_or(0);
        let mut after = Vec::new();
        for (index, container) in containers.iter().enumerate() {
            let is_overtaken = container.last.is_none() && server.last.is_some();
            match container.role {
                _ if index == place => {}
                ContainerRole::Init => self.init_container(container)?,
                ContainerRole::Sidecar => self.sidecar(container, containers.get(index + 1))?,
                // The kubelet goes on to the next container when it can't start one.
                ContainerRole::Main if index < place && !is_overtaken => self.set_up(container)?,
                ContainerRole::Main => after.push(container),
            }
        }
        self.set_up(server)?;
        self.earlier_attempts(server);
        self.doubt_long_attempts(server);
        self.serve(server, &after)
    }

    /// Ends the start in `step`. A pod that became ready goes on, whatever its record lacks.
    fn stuck_in(&mut self, step: PodStep, why: &str) -> StepResult {
        if !matches!(self.readiness, FirstReady::NotYet) {
            return Continue(());
        }
        let end = self.stuck(why);
        self.timeline.then(step.until(end.at).ending(end.ending.clone()));
        Break(end)
    }

    fn is_server(&self, container: &Container) -> bool {
        self.record.server().is_some_and(|server| server.name == container.name)
    }

    fn server_log(&self) -> Option<&'a ContainerLog> {
        self.record.logs.last(self.record.server()?)
    }

    fn server_loads(&self) -> &'a [Load] {
        self.server_log().map_or(&[], |log| &log.loads)
    }

    /// A log that names no model gives its load the name of the server or the workload. A log
    /// with several loads has no single model.
    fn model_in_log(&self) -> Option<&'a str> {
        let named = |loads: &'a [Load]| {
            let [load] = loads else { return None };
            let stand_ins = [load.attributes()?.text(SERVER), Some(&self.record.pod.workload)];
            (!stand_ins.contains(&Some(&load.model))).then_some(load.model.as_str())
        };
        let previous = self.record.logs.previous(self.record.server()?);
        named(self.server_loads()).or_else(|| named(&previous?.loads))
    }

    /// Says on the root span whose start this is.
    fn describe(&mut self) {
        let pod = &self.record.pod;
        let from_log = self.server_loads().first().and_then(Load::attributes);
        let from_log = |key| from_log?.text(key);
        let server = self.record.server();
        let source = format!("pod {}/{}", pod.namespace, pod.name);
        let kind = pod.workload_kind.as_deref().filter(|kind| WORKLOADS.contains(kind));
        let owner = format!("k8s.{}.name", kind.unwrap_or_default().to_ascii_lowercase());
        for (key, text) in [
            (POD_UID, Some(pod.uid.as_str())),
            ("k8s.pod.name", Some(&pod.name)),
            ("k8s.namespace.name", Some(&pod.namespace)),
            ("k8s.node.name", pod.node.as_deref()),
            ("k8s.container.name", server.map(|server| server.name.as_str())),
            (&owner, kind.map(|_| pod.workload.as_str())),
            (SPARE_PROBE_ACTION, server.and_then(|server| server.spare_probe_action.as_deref())),
            (SOURCE, Some(&source)),
            (SERVER, from_log(SERVER)),
            (VERSION, from_log(VERSION)),
        ] {
            if let Some(text) = text {
                self.timeline.facts.set(key, Attribute::Text(text.into()));
            }
        }
        if let Some(started) = server.and_then(Container::started) {
            let seconds = (started - self.timeline.origin()).max(0.0);
            self.timeline.facts.set(CONTAINER_START, Attribute::Float(seconds));
        }
    }

    /// Creation and scheduling are dated by the control plane, and the rest by the node.
    fn check_clocks(&mut self) {
        let pod = &self.record.pod;
        let starts = pod.containers.iter().filter_map(Container::started);
        let pulls = self.record.events(&["Pulling", "Pulled"]).map(|event| event.first);
        let Some(first_on_node) = starts.chain(pulls).reduce(f64::min) else { return };
        let skew = pod.scheduled_at() - first_on_node;
        let remark = format!(
            "The node's clock is at least {skew:.0} s behind the control plane's, so the total is \
             too short by as much."
        );
        if skew >= LARGE_SKEW {
            self.timeline.doubts.push(remark);
        } else if skew >= ROUNDING {
            self.timeline.note(remark);
        }
    }
}
