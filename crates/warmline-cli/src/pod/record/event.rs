//! An event about a pod, from either of the two ways that Kubernetes dates them.

use k8s_openapi::api::core::v1 as api;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use warmline::__private::text::shorten;

use super::{Time, time};

const MAX_MESSAGE_BYTES: usize = 1024;

/// Kubernetes merges equal events into one, with a count and only the first and last time.
#[derive(Clone, Debug)]
pub(in crate::pod) struct PodEvent {
    pub(in crate::pod) name: String,
    pub(in crate::pod) pod_uid: String,
    pub(in crate::pod) container: Option<String>,
    pub(in crate::pod) reason: String,
    pub(in crate::pod) message: String,
    pub(in crate::pod) first: Time,
    pub(in crate::pod) last: Time,
    pub(in crate::pod) count: i32,
}

impl PodEvent {
    /// `None` for an event with no time or no pod.
    pub(in crate::pod) fn new(event: api::Event) -> Option<Self> {
        let precise = |given: Option<&MicroTime>| Some(given?.0.as_duration().as_secs_f64());
        let series = event.series.unwrap_or_default();
        let last = precise(series.last_observed_time.as_ref());
        let last = last.or(time(event.last_timestamp.as_ref()));
        let first = precise(event.event_time.as_ref());
        let first = first.or(time(event.first_timestamp.as_ref())).or(last)?;
        Some(Self {
            name: event.metadata.name.unwrap_or_default(),
            pod_uid: event.involved_object.uid?,
            container: event.involved_object.field_path.as_deref().and_then(container_name),
            reason: event.reason.unwrap_or_default(),
            message: shorten(event.message.unwrap_or_default(), MAX_MESSAGE_BYTES),
            first,
            last: last.unwrap_or(first),
            count: series.count.or(event.count).unwrap_or(1),
        })
    }
}

/// From `spec.containers{NAME}` or `spec.initContainers{NAME}`.
fn container_name(field_path: &str) -> Option<String> {
    Some(field_path.split_once('{')?.1.strip_suffix('}')?.into())
}
