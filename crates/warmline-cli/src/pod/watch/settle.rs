//! Completes the record of a start that is over.

use std::time::Duration;

use super::ledger::EndedStart;
use crate::pod::log_reader::LogReader;
use crate::pod::record::{Pod, PodLogs, PodRecord};
use crate::pod::start::PodStart;

/// The waits before further tries, which together outlast a restart of the API server.
const RETRIES: [u64; 7] = [1, 2, 4, 8, 15, 30, 60];

pub(super) struct Settled {
    pub(super) pod: Pod,
    pub(super) start: PodStart,
    pub(super) is_new: bool,
}

/// `copies` are what was read of the pod's logs while it was starting.
pub(super) async fn settle(reader: &LogReader, ended: EndedStart, copies: PodLogs) -> Settled {
    let mut record = PodRecord::new(ended.pod, Ok(ended.events));
    record.was_seen_starting = ended.was_seen_starting;
    (record.logs, record.history) = (copies, ended.history);
    record.named_server.clone_from(&reader.container);
    if !ended.has_vanished {
        let mut waits = RETRIES.into_iter();
        while !complete(reader, &mut record).await
            && let Some(wait) = waits.next()
        {
            tokio::time::sleep(Duration::from_secs(wait)).await;
        }
    }
    let mut start = PodStart::of(&record);
    if ended.has_vanished {
        let doubt = "The pod went while the watch was down, so how far it got is unknown.";
        start.load.doubtful.push(doubt.into());
    }
    Settled { pod: record.pod, start, is_new: ended.is_new }
}

/// Returns whether the API server gave all that it will.
async fn complete(reader: &LogReader, record: &mut PodRecord) -> bool {
    // After an outage, the watch of events can come back later than that of pods.
    let lacks_events = record.pod.main_containers().any(|container| {
        container.last.is_some() && record.events_of(container, &["Started"]).next().is_none()
    });
    let mut has_events = true;
    if lacks_events {
        match reader.cluster.around(&record.pod).events(Some(&record.pod.uid)).await {
            Ok(events) => record.add_events(events),
            Err(problem) => has_events = !problem.is_transient,
        }
    }
    let has_logs = reader.read(record).await;
    has_events && has_logs
}
