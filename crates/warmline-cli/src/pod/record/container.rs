//! One container: its probes, and the two attempts that its status remembers.

use k8s_openapi::api::core::v1 as api;

use super::{Time, time};

/// What meshes and serving platforms add to a pod.
const HELPERS: [&str; 7] = [
    "agent",
    "envoy",
    "gke-gcsfuse-sidecar",
    "istio-proxy",
    "kube-rbac-proxy",
    "linkerd-proxy",
    "queue-proxy",
];
const ACCELERATORS: [&str; 5] = ["/gpu", "/mig-", "/tpu", "/neuron", "/gaudi"];
/// How a container exits after SIGKILL and SIGTERM.
const SIGNALLED: [i32; 2] = [137, 143];
/// The reasons of containerd, CRI-O and Docker for a command that could not be started.
const START_ERRORS: [&str; 4] =
    ["ContainerCannotRun", "CreateContainerError", "RunContainerError", "StartError"];
/// The messages of other reasons can quote a hook's command and its output.
const QUOTABLE_WAITS: [&str; 5] = [
    "CreateContainerConfigError",
    "ErrImageNeverPull",
    "ErrImagePull",
    "ImagePullBackOff",
    "InvalidImageName",
];

#[derive(Clone, Copy, Debug, PartialEq)]
pub(in crate::pod) enum ContainerRole {
    Init,
    /// An init container that keeps running.
    Sidecar,
    Main,
}

#[derive(Clone, Debug)]
pub(in crate::pod) struct Container {
    pub(in crate::pod) name: String,
    pub(in crate::pod) image: String,
    pub(in crate::pod) role: ContainerRole,
    /// The number of attempts before `last`.
    pub(in crate::pod) restarts: i32,
    pub(in crate::pod) last: Option<Attempt>,
    pub(in crate::pod) previous: Option<Attempt>,
    pub(in crate::pod) waiting: Option<WaitingState>,
    pub(in crate::pod) is_ready: bool,
    pub(in crate::pod) startup_probe: Option<ContainerProbe>,
    pub(in crate::pod) readiness_probe: Option<ContainerProbe>,
    pub(in crate::pod) liveness_probe: Option<ContainerProbe>,
    pub(in crate::pod) memory_limit: Option<String>,
    pub(in crate::pod) has_accelerator: bool,
    pub(in crate::pod) has_post_start_hook: bool,
    /// For a container with no startup probe, the action that one could take, as JSON.
    pub(in crate::pod) spare_probe_action: Option<String>,
}

#[derive(Clone, Debug)]
pub(in crate::pod) struct Attempt {
    pub(in crate::pod) started: Time,
    pub(in crate::pod) exit: Option<ContainerExit>,
}

#[derive(Clone, Debug)]
pub(in crate::pod) struct ContainerExit {
    pub(in crate::pod) at: Time,
    pub(in crate::pod) code: i32,
    pub(in crate::pod) reason: String,
    /// Why the runtime could not start the command.
    pub(in crate::pod) start_error: Option<String>,
}

#[derive(Clone, Debug)]
pub(in crate::pod) struct WaitingState {
    pub(in crate::pod) reason: String,
    pub(in crate::pod) message: Option<String>,
}

/// A probe's settings, with its times in seconds.
#[derive(Clone, Copy, Debug)]
pub(in crate::pod) struct ContainerProbe {
    pub(in crate::pod) delay: f64,
    pub(in crate::pod) period: f64,
    pub(in crate::pod) failures: f64,
    pub(in crate::pod) timeout: f64,
    successes: f64,
}

impl Container {
    pub(super) fn new(
        spec: &api::Container,
        role: ContainerRole,
        status: Option<&api::ContainerStatus>,
        pod_deleted: Option<Time>,
    ) -> Self {
        let state = status.and_then(|status| status.state.as_ref());
        let current = state.and_then(Attempt::new);
        let before = status.and_then(|status| Attempt::new(status.last_state.as_ref()?));
        // While a container waits to be restarted, its last attempt is already in `lastState`.
        let (mut last, previous) = match current {
            Some(current) => (Some(current), before),
            None => (before, None),
        };
        if let (Some(last), Some(deleted)) = (&mut last, pod_deleted) {
            // An exit after the deletion is no crash. Within one second, only its code can tell.
            let was_stopped = |exit: &ContainerExit| exit.code == 0 || exit.was_signalled();
            last.exit
                .take_if(|exit| exit.at > deleted || (exit.at == deleted && was_stopped(exit)));
        }

        let limits = spec.resources.as_ref().and_then(|resources| resources.limits.as_ref());
        Self {
            name: spec.name.clone(),
            image: spec.image.clone().unwrap_or_default(),
            role,
            restarts: status.map_or(0, |status| status.restart_count),
            last,
            previous,
            waiting: state.and_then(|state| WaitingState::new(state.waiting.as_ref()?)),
            is_ready: status.is_some_and(|status| status.ready),
            startup_probe: spec.startup_probe.as_ref().map(ContainerProbe::new),
            readiness_probe: spec.readiness_probe.as_ref().map(ContainerProbe::new),
            liveness_probe: spec.liveness_probe.as_ref().map(ContainerProbe::new),
            memory_limit: limits.and_then(|limits| Some(limits.get("memory")?.0.clone())),
            has_accelerator: limits
                .is_some_and(|limits| limits.keys().any(|it| is_accelerator(it))),
            has_post_start_hook: spec.lifecycle.as_ref().is_some_and(|it| it.post_start.is_some()),
            spare_probe_action: spare_probe_action(spec),
        }
    }

    pub(in crate::pod) fn started(&self) -> Option<Time> {
        Some(self.last.as_ref()?.started)
    }

    /// How the last attempt ended.
    pub(in crate::pod) fn exit(&self) -> Option<&ContainerExit> {
        self.last.as_ref()?.exit.as_ref()
    }

    /// The latest that the probes would notice a server that answers from `answers_at`.
    pub(in crate::pod) fn noticed_by(&self, answers_at: Time) -> Time {
        let started = self.started().unwrap_or(answers_at);
        self.probes().fold(answers_at, |time, probe| {
            time.max(started + probe.delay) + probe.period * probe.successes
        })
    }

    /// The probes that must pass before the container is ready.
    pub(in crate::pod) fn probes(&self) -> impl Iterator<Item = &ContainerProbe> {
        self.startup_probe.iter().chain(&self.readiness_probe)
    }

    /// Whether it is an init container that has done its work.
    pub(in crate::pod) fn has_completed(&self) -> bool {
        self.role == ContainerRole::Init && self.exit().is_some_and(|exit| exit.code == 0)
    }
}

pub(crate) fn is_known_helper(container: &str) -> bool {
    HELPERS.contains(&container)
}

pub(crate) fn is_accelerator(resource: &str) -> bool {
    ACCELERATORS.iter().any(|kind| resource.contains(kind))
}

/// A command or a header may hold a secret, so a probe with either gives an empty one.
fn spare_probe_action(spec: &api::Container) -> Option<String> {
    let has_headers = |it: &api::Probe| it.http_get.iter().any(|get| get.http_headers.is_some());
    let mut probes = spec.readiness_probe.iter().chain(&spec.liveness_probe);
    let probe = probes.find(|probe| probe.exec.is_none() && !has_headers(probe));
    let api::Probe { http_get, tcp_socket, grpc, timeout_seconds, .. } =
        probe.cloned().unwrap_or_default();
    let action =
        api::Probe { http_get, tcp_socket, grpc, timeout_seconds, ..api::Probe::default() };
    serde_json::to_string(&action).ok().filter(|_| spec.startup_probe.is_none())
}

/// The runtime's own wrappers come before the cause, as in `… exec: "pyhton": executable file not
/// found in $PATH: unknown`.
fn start_error(reason: &str, message: Option<&str>) -> Option<String> {
    let message = message.filter(|_| START_ERRORS.contains(&reason))?;
    let cause = message.find("exec: ").map_or(message, |start| &message[start..]);
    Some(cause.trim().trim_end_matches(": unknown").into())
}

impl ContainerExit {
    pub(in crate::pod) fn was_signalled(&self) -> bool {
        SIGNALLED.contains(&self.code)
    }
}

impl Attempt {
    fn new(state: &api::ContainerState) -> Option<Self> {
        if let Some(running) = &state.running {
            return Some(Self { started: time(running.started_at.as_ref())?, exit: None });
        }
        let ended = state.terminated.as_ref()?;
        let at = time(ended.finished_at.as_ref())?;
        // A container that could not be started has 1970 here.
        let started = time(ended.started_at.as_ref()).filter(|&time| time > 0.0).unwrap_or(at);
        let reason = ended.reason.clone().unwrap_or_default();
        let start_error = start_error(&reason, ended.message.as_deref());
        Some(Self {
            started,
            exit: Some(ContainerExit { at, code: ended.exit_code, reason, start_error }),
        })
    }
}

impl WaitingState {
    fn new(waiting: &api::ContainerStateWaiting) -> Option<Self> {
        let reason = waiting.reason.clone()?;
        let is_quotable = QUOTABLE_WAITS.contains(&reason.as_str());
        let message = waiting.message.as_deref();
        let message =
            start_error(&reason, message).or(message.filter(|_| is_quotable).map(Into::into));
        Some(Self { reason, message })
    }

    pub(in crate::pod) fn is_for_the_image(&self) -> bool {
        self.reason.contains("Image")
    }
}

impl ContainerProbe {
    fn new(probe: &api::Probe) -> Self {
        Self {
            delay: probe.initial_delay_seconds.unwrap_or(0).into(),
            period: probe.period_seconds.unwrap_or(10).into(),
            failures: probe.failure_threshold.unwrap_or(3).into(),
            timeout: probe.timeout_seconds.unwrap_or(1).into(),
            successes: probe.success_threshold.unwrap_or(1).into(),
        }
    }

    /// The time that a container has before this probe gives up.
    pub(in crate::pod) fn allowance(self) -> f64 {
        self.delay + self.period * self.failures
    }
}
