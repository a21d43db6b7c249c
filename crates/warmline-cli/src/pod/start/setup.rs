//! The kubelet's work before the server: volumes, images, init containers and sidecars.

use std::ops::ControlFlow::{Break, Continue};

use super::image::Pull;
use super::readiness::FirstReady;
use super::timeline::PodStep;
use super::{IMAGE_PULL, INIT_CONTAINER, POD_SETUP, POST_START, Reconstruction, StepResult};
use crate::pod::record::{Container, PodEvent, ROUNDING, Time};

/// The warnings that explain a container which is still being created.
const SETUP_FAILURES: [&str; 5] = [
    "FailedAttachVolume",
    "FailedCreatePodSandBox",
    "FailedMount",
    "FailedPrepareDynamicResources",
    "NetworkNotReady",
];
/// How long the API server keeps events by default, in seconds.
const EVENTS_LAST: f64 = 3600.0;

impl Reconstruction<'_> {
    /// The kubelet pulls image volumes before any container's image.
    pub(super) fn image_volumes(&mut self) -> StepResult {
        for pull in Pull::of_volumes(self.record) {
            self.prepare(pull.began);
            match pull.ended {
                Some(pulled) => _ = self.timeline.then(pull.step().until(pulled)),
                None if self.record.pod.containers.iter().any(|it| it.last.is_some()) => {}
                None => {
                    let failures = self.record.events(&["Failed"]);
                    let why = match failures.filter(|it| it.container.is_none()).last() {
                        Some(failure) => failure.message.clone(),
                        None => format!("{} is still being pulled", pull.image),
                    };
                    self.stuck_in(pull.step(), &why)?;
                }
            }
        }
        Continue(())
    }

    /// Adds the steps up to the first start of `container`.
    pub(super) fn set_up(&mut self, container: &Container) -> StepResult {
        let first_start = self.first_start(container);
        let Some(pull) = self.first_pull(container) else {
            let previous_start = container.previous.as_ref().map(|attempt| attempt.started);
            return match first_start.or(previous_start).or(container.started()) {
                Some(started) => {
                    self.skip_to(started);
                    Continue(())
                }
                None => self.never_started(container, None),
            };
        };

        self.prepare(pull.began);
        let Some(pulled) = pull.ended else {
            return self.never_started(container, Some(pull.step()));
        };
        self.timeline.then(pull.step().until(pulled));
        let Some(started) = first_start else {
            return self.never_started(container, None);
        };
        let failures = self.record.events_of(container, &["Failed"]);
        let failure = failures.filter(|it| it.first >= pulled && it.last < started).last();
        let detail = match failure {
            Some(failure) => format!("{}: {}", container.name, self.quote(failure)),
            None => container.name.clone(),
        };
        let create = PodStep::new("create container", POD_SETUP).detail(detail);
        self.timeline.then_if_long(create.until(started));
        Continue(())
    }

    /// Adds the steps before an image's pull, which began at `until`.
    fn prepare(&mut self, until: Time) {
        // The kubelet starts one container at a time, and waits for each one's hook.
        let ran_before =
            self.record.pod.containers.iter().rfind(|container| {
                self.first_start(container).is_some_and(|started| started < until)
            });
        if let Some(hooked) = ran_before.filter(|it| it.has_post_start_hook) {
            return self.timeline.then_if_long(post_start_hook(hooked).until(until));
        }

        let attached = self.record.events(&["SuccessfulAttachVolume"]).map(|event| event.first);
        if let Some(last) = attached.filter(|&at| at <= until).last() {
            self.timeline.then_if_long(PodStep::new("attach volumes", POD_SETUP).until(last));
        }
        let mut failures = self.record.events(&SETUP_FAILURES).filter(|it| it.first < until);
        let step = match failures.find(|it| it.last >= self.timeline.cursor().floor()) {
            Some(failure) if failure.reason == "FailedMount" => {
                PodStep::new("mount volumes", POD_SETUP).detail(self.quote(failure))
            }
            Some(failure) => PodStep::new("set up pod", POD_SETUP).detail(self.quote(failure)),
            None => PodStep::new("set up pod", POD_SETUP),
        };
        self.timeline.then_if_long(step.until(until));
    }

    fn quote(&self, event: &PodEvent) -> String {
        self.record.pod.without_private(event.message.trim_start_matches("Error: "))
    }

    pub(super) fn init_container(&mut self, container: &Container) -> StepResult {
        self.set_up(container)?;
        self.earlier_attempts(container);
        let step = PodStep::new(&container.name, INIT_CONTAINER).detail("init container");
        let index = self.timeline.next_index();
        let progress = match container.exit() {
            Some(exit) if exit.code == 0 => {
                self.timeline.then(step.until(exit.at));
                Continue(())
            }
            Some(_) => self.died_in(step, container),
            None => self.stuck_in(step, &format!("{} has not finished", container.name)),
        };
        if self.timeline.next_index() > index {
            let end = if let Break(end) = &progress { Some(end) } else { None };
            self.steps_from_log(Some(index), container, end);
        }
        progress
    }

    /// A sidecar holds up the next container until its startup probe succeeds. Only that
    /// container's first event dates this.
    pub(super) fn sidecar(&mut self, sidecar: &Container, next: Option<&Container>) -> StepResult {
        self.set_up(sidecar)?;
        let step =
            PodStep::new(&sidecar.name, INIT_CONTAINER).detail("sidecar, until it had started");
        let Some(next) = next else { return Continue(()) };
        let is_awaited = sidecar.startup_probe.is_some() || sidecar.restarts > 0;
        match self.first_pull(next) {
            Some(pull) if is_awaited => self.timeline.then_if_long(step.until(pull.began)),
            Some(_) => {}
            None if next.last.is_some() => {}
            None if sidecar.exit().is_some() => return self.died_in(step, sidecar),
            None if is_awaited => {
                let why = format!("the sidecar {} has not passed its startup probe", sidecar.name);
                return self.stuck_in(step, &why);
            }
            None => {}
        }
        Continue(())
    }

    fn first_pull(&self, container: &Container) -> Option<Pull> {
        let first_start = self.first_start(container);
        // The events that are left may be of a restart.
        if first_start.is_none() && container.last.is_some() {
            return None;
        }
        Pull::of(self.record, container, first_start)
    }

    pub(super) fn died_in(&mut self, step: PodStep, container: &Container) -> StepResult {
        let Some(death) = self.death(container) else { return Continue(()) };
        let end = self.end_by(death);
        self.timeline.then(step.until(end.at).ending(end.ending.clone()));
        Break(end)
    }

    /// Leaves the time up to `started` unattributed, as no event says what it went on.
    fn skip_to(&mut self, started: Time) {
        if started - self.timeline.cursor() > ROUNDING {
            self.note_missing_events();
        }
        self.timeline.skip_to(started);
    }

    fn note_missing_events(&mut self) {
        let cause = match &self.record.events {
            Ok(_) => "Events are missing, as Kubernetes keeps them for an hour",
            Err(problem) => &format!("The events could not be read ({problem})"),
        };
        self.timeline.note(format!("{cause}. So pulls and set-up are unattributed."));
    }

    /// `pull` is one that has begun and not ended.
    fn never_started(&mut self, container: &Container, pull: Option<PodStep>) -> StepResult {
        let waiting = container.waiting.as_ref();
        let stated = waiting.map(|waiting| match &waiting.message {
            Some(message) if waiting.is_for_the_image() => format!("{}: {message}", waiting.reason),
            Some(message) => {
                format!("{}: {}", waiting.reason, self.record.pod.without_private(message))
            }
            None => waiting.reason.clone(),
        });
        if waiting.is_some_and(|waiting| waiting.is_for_the_image()) {
            // The status of a back-off may not repeat the registry's answer.
            let failures = self.record.events_of(container, &["Failed"]);
            let failure = failures.filter(|it| it.message.starts_with("Failed to pull")).last();
            let why = failure.map(|event| event.message.clone()).or(stated).unwrap_or_default();
            let step =
                pull.unwrap_or(PodStep::new("pull image", IMAGE_PULL).detail(&container.image));
            return self.stuck_in(step, &why);
        }
        if let Some(step) = pull {
            return self.stuck_in(step, &format!("{} is still being pulled", container.image));
        }
        // The status says `ContainerCreating` until the hook returns.
        if container.has_post_start_hook
            && let Some(started) = self.record.events_of(container, &["Started"]).next()
        {
            let create = PodStep::new("create container", POD_SETUP).detail(&container.name);
            self.timeline.then_if_long(create.until(started.first));
            let why = format!("the postStart hook of {} has not returned", container.name);
            return self.stuck_in(post_start_hook(container), &why);
        }

        let failures = self.record.events(&SETUP_FAILURES);
        let failure = failures.filter(|event| event.last >= self.timeline.cursor()).last();
        let cause = failure.map(|event| event.message.clone()).or(stated);
        let cause = cause.unwrap_or_else(|| "its node has not reported on it".into());
        let why = format!("{} has not started: {cause}", container.name);
        // The status is the same during a pull as during set-up.
        let lacks_events = match &self.record.events {
            Ok(events) => {
                events.is_empty() && self.record.now - self.timeline.cursor() > EVENTS_LAST
            }
            Err(_) => true,
        };
        if lacks_events && matches!(self.readiness, FirstReady::NotYet) {
            self.note_missing_events();
            return Break(self.stuck(&why));
        }
        self.stuck_in(PodStep::new("set up pod", POD_SETUP), &why)
    }
}

pub(super) fn post_start_hook(container: &Container) -> PodStep {
    PodStep::new("postStart hook", POST_START).detail(format!("of {}", container.name))
}
