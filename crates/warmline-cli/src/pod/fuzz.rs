//! A pod and its events as a load, with no cluster behind them.

use k8s_openapi::api::core::v1 as api;
use warmline::__private::report::Load;

use super::record::{PodEvent, PodRecord};
use super::start::PodStart;

/// The first line is the pod, and each other is an event.
pub(crate) fn load_of_objects(lines: &[u8]) -> Option<Load> {
    let mut lines = lines.split(|&byte| byte == b'\n');
    let pod: api::Pod = serde_json::from_slice(lines.next()?).ok()?;
    let events = lines.filter_map(|line| PodEvent::new(serde_json::from_slice(line).ok()?));
    Some(PodStart::of(&PodRecord::new(pod.into(), Ok(events.collect()))).load)
}
