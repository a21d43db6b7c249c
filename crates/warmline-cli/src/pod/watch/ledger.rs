//! Which pods are still starting, and which have been counted, with no clock and no cluster.

use std::collections::{HashMap, HashSet, VecDeque};
use std::time::Duration;

use k8s_openapi::api::core::v1 as api;
use kube::runtime::watcher::Event as Change;

use crate::pod::record::{Container, Pod, PodEvent, PodRecord, Time, WatchHistory};

/// Events come by another watch, and may be a moment behind their pod's status.
const WAIT_FOR_EVENTS: f64 = 1.0;
/// A container that crashed just before its pod's deletion is reported a moment after it.
const WAIT_FOR_EXITS: f64 = 4.0;
/// A dead container's log may be gone before it can be asked for again, so its copy is waited for.
const WAIT_FOR_LOGS: f64 = 30.0;
/// How long events are kept for a pod that we have not seen, and that may be outside the selector.
const WAIT_FOR_POD: f64 = 60.0;
const MAX_EVENTS_OF_A_POD: usize = 100;

#[derive(Debug)]
pub(super) struct Ledger {
    began: Time,
    /// A start that was over before this time is not reported.
    horizon: Time,
    /// Every pod that exists, by its uid.
    pods: HashMap<String, TrackedPod>,
    events: HashMap<String, HeldEvents>,
    has_listed_events: bool,
    /// While the pods are listed anew, those that have not turned up yet.
    unlisted: HashSet<String>,
    ended: VecDeque<EndedStart>,
}

#[derive(Debug)]
struct TrackedPod {
    siblings: String,
    /// The pod's latest state, until its start is over.
    starting: Option<Box<Pod>>,
    history: WatchHistory,
}

/// How a pod's state reached us.
#[derive(Clone, Copy, PartialEq)]
enum Delivery {
    /// By the watch, after every earlier change.
    Watched,
    /// By a new list, after a gap in which `Ready` may have flapped.
    Listed,
}

#[derive(Debug)]
struct HeldEvents {
    since: Time,
    events: Vec<PodEvent>,
}

/// A start that is over, with the pod as it was at that moment.
#[derive(Debug)]
pub(super) struct EndedStart {
    pub(super) pod: Pod,
    pub(super) events: Vec<PodEvent>,
    pub(super) was_seen_starting: bool,
    pub(super) history: WatchHistory,
    /// Whether the start ended while we ran, so that no earlier watcher has counted it.
    pub(super) is_new: bool,
    /// The pod went while the watch was down, so its end is unknown.
    pub(super) has_vanished: bool,
    due: Time,
}

impl Ledger {
    pub(super) fn new(now: Time, since: Duration) -> Self {
        Self {
            began: now,
            horizon: now - since.as_secs_f64(),
            pods: HashMap::new(),
            events: HashMap::new(),
            has_listed_events: false,
            unlisted: HashSet::new(),
            ended: VecDeque::new(),
        }
    }

    pub(super) fn pod_changed(&mut self, change: Change<api::Pod>, now: Time) {
        match change {
            Change::Init => self.unlisted = self.pods.keys().cloned().collect(),
            Change::InitApply(pod) => self.update(pod.into(), Delivery::Listed, now),
            Change::Apply(pod) => self.update(pod.into(), Delivery::Watched, now),
            Change::Delete(pod) => {
                let mut pod = Pod::from(pod);
                let uid = pod.uid.clone();
                pod.deleted.get_or_insert(now);
                self.update(pod, Delivery::Watched, now);
                self.pods.remove(&uid);
            }
            Change::InitDone => {
                for uid in std::mem::take(&mut self.unlisted) {
                    if let Some(mut pod) = self.pods.remove(&uid).and_then(|entry| entry.starting) {
                        pod.deleted = Some(now);
                        self.ended.push_back(EndedStart {
                            has_vanished: true,
                            ..EndedStart::seen(*pod, now)
                        });
                    }
                }
            }
        }
    }

    fn update(&mut self, mut pod: Pod, delivery: Delivery, now: Time) {
        self.unlisted.remove(&pod.uid);
        let was_starting = self.pods.contains_key(&pod.uid);
        let mut history = match self.pods.get_mut(&pod.uid) {
            Some(TrackedPod { starting: None, .. }) => return self.add_exits(pod),
            Some(TrackedPod { starting: Some(earlier), history, .. }) => {
                pod.remember_attempts(earlier);
                std::mem::take(history)
            }
            None => WatchHistory::default(),
        };
        let (uid, siblings) = (pod.uid.clone(), pod.siblings.clone());
        if pod.is_starting() {
            history.add(&pod);
            self.pods.insert(uid, TrackedPod { siblings, starting: Some(Box::new(pod)), history });
            return;
        }
        self.pods
            .insert(uid, TrackedPod { siblings, starting: None, history: WatchHistory::default() });
        let was_seen_starting = was_starting && delivery == Delivery::Watched;
        let is_new = was_starting || pod.created >= self.began.floor();
        if is_new || end_of_start(&pod) >= self.horizon {
            self.ended.push_back(EndedStart {
                was_seen_starting,
                is_new,
                history,
                ..EndedStart::seen(pod, now)
            });
        } else {
            self.events.remove(&pod.uid);
        }
    }

    /// Takes from a later state of a deleted pod the exits that came before the deletion.
    fn add_exits(&mut self, mut later: Pod) {
        let Some(ended) = self.ended.iter_mut().find(|ended| ended.pod.uid == later.uid) else {
            return;
        };
        if ended.pod.deleted.is_none() || ended.pod.ready_since().is_some() {
            return;
        }
        later.remember_attempts(&ended.pod);
        for (known, later) in ended.pod.containers.iter_mut().zip(later.containers) {
            if later.exit().is_some() && later.started() >= known.started() {
                *known = later;
            }
        }
    }

    /// Ends the start of a pod that `Ready` will never tell of.
    pub(super) fn conclude(&mut self, uid: &str, now: Time) {
        if let Some(pod) = self.pods.get_mut(uid).and_then(|entry| entry.starting.take()) {
            let is_new = pod.created >= self.began.floor();
            if is_new || pod.created >= self.horizon {
                self.ended.push_back(EndedStart { is_new, ..EndedStart::seen(*pod, now) });
            }
        }
    }

    pub(super) fn event_changed(&mut self, change: Change<api::Event>, now: Time) {
        match change {
            Change::InitApply(event) | Change::Apply(event) => {
                if let Some(event) = PodEvent::new(event) {
                    self.hold(event, now);
                }
            }
            Change::InitDone => self.has_listed_events = true,
            // What expires is kept, as a start can outlast its first events.
            Change::Init | Change::Delete(_) => {}
        }
    }

    fn hold(&mut self, event: PodEvent, now: Time) {
        let new = || HeldEvents { since: now, events: Vec::new() };
        let events = &mut self.events.entry(event.pod_uid.clone()).or_insert_with(new).events;
        match events.iter().position(|held| held.name == event.name) {
            Some(index) => events[index] = event,
            None if events.len() < MAX_EVENTS_OF_A_POD => events.push(event),
            None => {
                // A long wait for a node must not crowd out what follows it.
                let is_refusal = |held: &PodEvent| held.reason == "FailedScheduling";
                let index = events.iter().rposition(is_refusal).unwrap_or(events.len() - 1);
                events[index] = event;
            }
        }
    }

    /// Drops the events that no start will ask for.
    pub(super) fn drop_unclaimed_events(&mut self, now: Time) {
        let awaited: HashSet<_> = self.ended.iter().map(|ended| &ended.pod.uid).collect();
        self.events.retain(|uid, held| match self.pods.get(uid) {
            _ if awaited.contains(uid) => true,
            Some(entry) => entry.starting.is_some(),
            None => now - held.since < WAIT_FOR_POD,
        });
    }

    pub(super) fn next_due(
        &mut self,
        now: Time,
        awaits_log: impl Fn(&Pod) -> bool,
    ) -> Option<EndedStart> {
        let is_due = |ended: &EndedStart| {
            let waits = || ended.pod.ready_since().is_none() && awaits_log(&ended.pod);
            ended.due <= now && (ended.due + WAIT_FOR_LOGS <= now || !waits())
        };
        let due = self.ended.iter().position(|ended| self.has_listed_events && is_due(ended))?;
        let mut ended = self.ended.remove(due)?;
        ended.events = self.events.remove(&ended.pod.uid).map_or(Vec::new(), |held| held.events);
        Some(ended)
    }

    /// The pods that are still starting, without their logs.
    pub(super) fn starting(&self) -> impl Iterator<Item = PodRecord> {
        self.starting_pods().map(|pod| {
            let events = self.events.get(&pod.uid).map_or(Vec::new(), |held| held.events.clone());
            PodRecord::new(pod.clone(), Ok(events))
        })
    }

    /// The pods whose logs are still wanted: those that are starting, and then those that are over.
    pub(super) fn unsettled(&self) -> impl Iterator<Item = &Pod> {
        self.starting_pods().chain(self.ended.iter().map(|ended| &ended.pod))
    }

    /// The unsettled pods that may lose their logs before they are asked for.
    pub(super) fn unready(&self) -> impl Iterator<Item = &Pod> {
        self.unsettled().filter(|pod| pod.ready_since().is_none())
    }

    fn starting_pods(&self) -> impl Iterator<Item = &Pod> {
        self.pods.values().filter_map(|entry| entry.starting.as_deref())
    }

    pub(super) fn siblings(&self) -> HashSet<&str> {
        let of_pods = self.pods.values().map(|entry| entry.siblings.as_str());
        of_pods.chain(self.ended.iter().map(|ended| ended.pod.siblings.as_str())).collect()
    }
}

impl EndedStart {
    fn seen(pod: Pod, now: Time) -> Self {
        let is_cut_short = pod.deleted.is_some() && pod.ready_since().is_none();
        Self {
            due: now + if is_cut_short { WAIT_FOR_EXITS } else { WAIT_FOR_EVENTS },
            pod,
            history: WatchHistory::default(),
            events: Vec::new(),
            was_seen_starting: true,
            is_new: true,
            has_vanished: false,
        }
    }
}

/// When the start ended, as far as the pod's status tells.
fn end_of_start(pod: &Pod) -> Time {
    let exits = pod.containers.iter().filter_map(Container::exit).map(|exit| exit.at);
    pod.ready_since().or(pod.deleted).unwrap_or_else(|| exits.fold(pod.created, f64::max))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn pod(ready: &str) -> api::Pod {
        let time = "1970-01-01T00:00:00Z";
        let condition = json!({"type": "Ready", "status": ready, "lastTransitionTime": time});
        let metadata = json!({"uid": "1", "creationTimestamp": time});
        serde_json::from_value(json!({"metadata": metadata, "status": {"conditions": [condition]}}))
            .unwrap()
    }

    #[test]
    fn a_start_that_ends_in_a_gap_of_the_watch_counts_once_but_was_not_seen() {
        for (ending, was_seen) in
            [(Change::Apply(pod("True")), true), (Change::InitApply(pod("True")), false)]
        {
            let mut ledger = Ledger::new(100.0, Duration::ZERO);
            ledger.event_changed(Change::InitDone, 100.0);
            for change in [Change::InitApply(pod("False")), ending, Change::Delete(pod("True"))] {
                ledger.pod_changed(change, 100.0);
            }
            let ended = ledger.next_due(200.0, |_| false).unwrap();
            assert_eq!((ended.is_new, ended.was_seen_starting), (true, was_seen));
            assert!(ledger.next_due(200.0, |_| false).is_none() && ledger.pods.is_empty());
        }
    }

    #[test]
    fn a_failed_start_waits_for_its_log_and_not_for_ever() {
        let mut ledger = Ledger::new(100.0, Duration::ZERO);
        ledger.event_changed(Change::InitDone, 100.0);
        for change in [Change::Apply(pod("False")), Change::Delete(pod("False"))] {
            ledger.pod_changed(change, 100.0);
        }
        assert!(ledger.next_due(120.0, |_| true).is_none());
        assert!(ledger.next_due(140.0, |_| true).is_some());
    }
}
