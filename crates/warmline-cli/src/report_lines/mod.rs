//! How `warmline run` in a pod tells `warmline pod` of the server's steps: as lines of JSON in the
//! container's log, which outlive a crash and take no right but that to read logs.
//!
//! While a load is open, a line has its open steps and those that have ended since the last line.
//! When it ends, a line has all of it.

mod read;
#[cfg(unix)]
mod write;

use std::hash::{Hash, Hasher};

use serde::{Deserialize, Serialize};
use siphasher::sip::SipHasher13;
use warmline::__private::ids::Ids;
use warmline::__private::report::Load;

pub(crate) use self::read::Reported;
#[cfg(unix)]
pub(crate) use self::write::{ReportLineWriter, first_ids, put_under_pod, workload_of_process};

/// `on` or `off`. The default is `on` for a container's command in Kubernetes.
pub(crate) const SWITCH_VARIABLE: &str = "WARMLINE_REPORT_LINES";
/// Makes the first load a part of this pod's trace.
pub(crate) const POD_UID_VARIABLE: &str = "WARMLINE_POD_UID";
/// Stands in for the command's name, which is `python` in most pods.
pub(crate) const WORKLOAD_VARIABLE: &str = "WARMLINE_WORKLOAD";

#[derive(Debug, Default, Serialize, Deserialize)]
struct ReportLine {
    /// Whether `run` exports these loads' spans itself. [`LINE_START`] needs this key first.
    warmline_exports: bool,
    loads: Vec<Load>,
    /// The ids of steps in earlier lines that have since been understood otherwise.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    gone: Vec<String>,
}

const LINE_START: &[u8] = br#"{"warmline_exports":"#;

/// The trace of a pod's start and its root span, the same for whoever asks, and whenever.
pub(crate) fn ids_of_pod(uid: &str) -> Ids {
    let span = digest(uid);
    Ids { trace: u128::from_str_radix(&uid.replace('-', ""), 16).unwrap_or(span.into()), span }
}

/// Whether an earlier process was killed in this load, and left its report behind.
pub(crate) fn is_recovered(load: &Load) -> bool {
    load.attributes().is_some_and(|root| root.flag("recovered"))
}

pub(crate) fn digest(value: impl Hash) -> u64 {
    let mut hasher = SipHasher13::new();
    value.hash(&mut hasher);
    hasher.finish()
}
