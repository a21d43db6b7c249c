//! A container's first pull, from the kubelet's events.

use std::sync::LazyLock;

use jiff::SignedDuration;
use regex::Regex;

use super::IMAGE_PULL;
use super::timeline::PodStep;
use crate::pod::record::{Container, PodEvent, PodRecord, ROUNDING, Time};

const LONG_PULL: f64 = 30.0;

/// Older kubelets leave out the size, and before that the wait and the time.
static PULLED: LazyLock<Option<Regex>> = LazyLock::new(|| {
    let time = r"\d[\dhmsµn.]*s";
    let wait = format!(r"(?: \((?<whole>{time}) including waiting\))?");
    Regex::new(&format!(r#"" in (?<own>{time}){wait}(?:\. Image size: (?<bytes>\d+))?"#)).ok()
});

#[derive(Debug)]
pub(super) struct Pull {
    pub(super) began: Time,
    /// `None` while the pull goes on, or fails.
    pub(super) ended: Option<Time>,
    pub(super) image: String,
    was_on_the_node: bool,
    figures: PullFigures,
    failures: i32,
}

/// What a `Pulled` event states.
#[derive(Debug, Default, PartialEq)]
struct PullFigures {
    /// The pull's time, with the wait in the kubelet's queue.
    seconds: Option<f64>,
    queued_seconds: f64,
    bytes: Option<f64>,
}

impl Pull {
    /// `None` if no event mentions the pull. `first_start` is when the container first ran.
    pub(super) fn of(
        record: &PodRecord,
        container: &Container,
        first_start: Option<Time>,
    ) -> Option<Self> {
        // A restart pulls again, and may follow the first start within a second.
        let margin = if container.restarts == 0 { ROUNDING } else { 0.0 };
        let first = |reasons| {
            let event = record.events_of(container, reasons).next()?;
            first_start.is_none_or(|start| event.first <= start + margin).then_some(event)
        };
        let (pulling, pulled) = (first(&["Pulling"]), first(&["Pulled"]));
        let was_on_the_node = pulled.is_some_and(|it| it.message.contains("already present"));
        let figures = pulled.map(|it| PullFigures::stated_in(&it.message)).unwrap_or_default();
        let began = match (pulling, pulled) {
            (Some(_), None) if first_start.is_some() => return None,
            (Some(pulling), _) => pulling.first,
            (None, Some(pulled)) if was_on_the_node => pulled.first,
            (None, Some(pulled)) => pulled.first - figures.seconds?,
            (None, None) => return None,
        };
        let failed = record.events_of(container, &["Failed"]);
        let failed = failed.filter(|event| event.message.starts_with("Failed to pull"));
        Some(Self {
            began,
            ended: pulled.map(|pulled| pulled.first),
            image: container.image.clone(),
            was_on_the_node,
            figures,
            failures: failed.map(|event| event.count).fold(0, i32::saturating_add),
        })
    }

    /// The pulls of the pod's image volumes, whose events name no container.
    pub(super) fn of_volumes(record: &PodRecord) -> Vec<Self> {
        let of_pod = |reasons| record.events(reasons).filter(|event| event.container.is_none());
        let image_in = |event: &PodEvent| Some(event.message.split('"').nth(1)?.to_owned());
        let pull = |pulling: &PodEvent| {
            let image = image_in(pulling)?;
            let is_of_image = |event: &&PodEvent| image_in(event).as_ref() == Some(&image);
            let pulled = of_pod(&["Pulled"]).find(is_of_image);
            let failed = of_pod(&["Failed"]).filter(is_of_image);
            Some(Self {
                began: pulling.first,
                ended: pulled.map(|pulled| pulled.first),
                was_on_the_node: false,
                figures: pulled.map(|it| PullFigures::stated_in(&it.message)).unwrap_or_default(),
                failures: failed.map(|event| event.count).fold(0, i32::saturating_add),
                image: format!("{image} as a volume"),
            })
        };
        of_pod(&["Pulling"]).filter_map(pull).collect()
    }

    /// The step states no rate, as the layers that the node already had count towards the size.
    pub(super) fn step(&self) -> PodStep {
        let mut parts = vec![self.image.clone()];
        if self.was_on_the_node {
            parts.push("already on the node".into());
        }
        match self.figures.bytes {
            Some(bytes @ 1e9..) => parts.push(format!("an image of {:.1} GB", bytes / 1e9)),
            Some(bytes) => parts.push(format!("an image of {:.0} MB", bytes / 1e6)),
            None => {}
        }
        if self.figures.queued_seconds >= 1.0 {
            parts.push(format!("{:.0} s in the kubelet's queue", self.figures.queued_seconds));
        }
        if self.failures > 0 {
            parts.push(crate::count(self.failures as usize, "failed pull"));
        }
        let step = PodStep::new("pull image", IMAGE_PULL).detail(parts.join(", "));
        if self.figures.seconds > Some(LONG_PULL) {
            return step.hint("put the image on the node's disk image, or stream it");
        }
        step
    }
}

impl PullFigures {
    fn stated_in(message: &str) -> Self {
        let Some(found) = PULLED.as_ref().and_then(|pattern| pattern.captures(message)) else {
            return Self::default();
        };
        // jiff reads Go's durations.
        let seconds =
            |name| Some(found.name(name)?.as_str().parse::<SignedDuration>().ok()?.as_secs_f64());
        let (own, whole) = (seconds("own"), seconds("whole"));
        Self {
            seconds: whole.or(own),
            queued_seconds: whole.zip(own).map_or(0.0, |(whole, own)| whole - own),
            bytes: found.name("bytes").and_then(|bytes| bytes.as_str().parse().ok()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_release_s_message_gives_what_it_states() {
        for (tail, seconds, queued_seconds, bytes) in [
            (
                " in 4m47.5s (5m3.5s including waiting). Image size: 9 bytes.",
                Some(303.5),
                16.0,
                Some(9.0),
            ),
            (" in 500ms (1h0m0.5s including waiting)", Some(3600.5), 3600.0, None),
            (" in 1.25s", Some(1.25), 0.0, None),
            ("", None, 0.0, None),
        ] {
            let message = format!("Successfully pulled image \"a/b:1\"{tail}");
            assert_eq!(
                PullFigures::stated_in(&message),
                PullFigures { seconds, queued_seconds, bytes }
            );
        }
    }
}
