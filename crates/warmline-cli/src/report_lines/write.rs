//! Prints the loads of a server's start as they go.

use std::collections::{HashMap, HashSet};
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use warmline::__private::console;
use warmline::__private::export::traces_have_a_destination;
use warmline::__private::ids::Ids;
use warmline::__private::report::{Load, Span};
use warmline::__private::timeline::{Attribute, Attributes, Outcome};
use warmline::__private::tracker::LoadView;
use warmline::__private::wire::{PARENT_TRACEPARENT, traceparent};

use super::{POD_UID_VARIABLE, ReportLine, SWITCH_VARIABLE, WORKLOAD_VARIABLE, digest, ids_of_pod};

const POLL_WHILE_LOADING: Duration = Duration::from_millis(100);
/// Also the least time between two lines about an open load.
const POLL: Duration = Duration::from_secs(1);
/// The pause grows with a load's age, so that a start of ten minutes prints under 100 lines.
const AGE_PER_PAUSE: u32 = 20;
/// A step that is shorter than this share of its load is left to its parent.
const LEAST_SHARE: f64 = 0.002;
const MAX_STEPS: usize = 150;

fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

fn pod_of_process() -> Option<Ids> {
    variable(POD_UID_VARIABLE).map(|uid| ids_of_pod(&uid))
}

/// The ids of this process's first load, which is in its pod's trace if it was told of the pod.
pub(crate) fn first_ids() -> Ids {
    let own = Ids::random();
    pod_of_process().map_or(own, |pod| Ids { trace: pod.trace, ..own })
}

/// Makes the load with these ids and root attributes a child of its pod's start.
pub(crate) fn put_under_pod(root: &mut Attributes, ids: Ids) {
    if let Some(pod) = pod_of_process().filter(|pod| pod.trace == ids.trace) {
        root.set(PARENT_TRACEPARENT, Attribute::Text(traceparent(pod)));
    }
}

pub(crate) fn workload_of_process() -> Option<String> {
    variable(WORKLOAD_VARIABLE)
}

/// Prints the last line when it is dropped.
pub(crate) struct ReportLineWriter {
    stop: Sender<()>,
    thread: Option<JoinHandle<()>>,
}

impl ReportLineWriter {
    /// `None` where nobody would read the lines.
    pub(crate) fn start(loads: LoadView) -> Option<Self> {
        let is_the_command = std::process::id() == 1 || std::os::unix::process::parent_id() == 1;
        let is_wanted = match variable(SWITCH_VARIABLE) {
            Some(switch) => !switch.eq_ignore_ascii_case("off"),
            None => is_the_command && variable("KUBERNETES_SERVICE_HOST").is_some(),
        };
        if !is_wanted {
            return None;
        }
        let (stop, stopped) = mpsc::channel();
        let work = move || {
            let (mut printed, began) = (Printed::default(), Instant::now());
            let mut next_snapshot = began + POLL;
            loop {
                let pause = if loads.is_loading() { POLL_WHILE_LOADING } else { POLL };
                let is_stopped = stopped.recv_timeout(pause) != Err(RecvTimeoutError::Timeout);
                let is_loading = loads.is_loading();
                let is_last = is_stopped || (!is_loading && loads.is_ready());
                if is_last || !is_loading || Instant::now() >= next_snapshot {
                    let snapshot = loads.snapshot();
                    print(
                        printed.next_line(snapshot.iter().map(|(load, age)| Load::new(load, *age))),
                    );
                    next_snapshot = Instant::now() + POLL.max(began.elapsed() / AGE_PER_PAUSE);
                }
                if is_last {
                    return;
                }
            }
        };
        let thread = std::thread::Builder::new().name("report-lines".into()).spawn(work);
        Some(Self { stop, thread: Some(thread.ok()?) })
    }
}

impl Drop for ReportLineWriter {
    fn drop(&mut self) {
        let _ = self.stop.send(());
        let _ = self.thread.take().map(JoinHandle::join);
    }
}

fn print(line: ReportLine) {
    if !line.loads.is_empty() {
        let line = ReportLine { warmline_exports: traces_have_a_destination(), ..line };
        console::print(serde_json::to_string(&line).unwrap_or_default() + "\n");
    }
}

/// What a reader of the lines so far knows of each load, by the id of its root.
#[derive(Default)]
struct Printed(HashMap<String, PrintedLoad>);

#[derive(Default, PartialEq)]
struct PrintedLoad {
    spans: HashMap<String, Outcome>,
    /// Whether each stall is over.
    stalls: Vec<bool>,
}

impl Printed {
    /// A line with what the earlier lines lack.
    fn next_line(&mut self, loads: impl Iterator<Item = Load>) -> ReportLine {
        let mut line = ReportLine::default();
        for mut load in loads.filter(|load| !load.is_reload() && !super::is_recovered(load)) {
            let is_open = load.outcome == Outcome::Incomplete;
            keep_longest(&mut load, if is_open { POLL.as_secs_f64() / 2.0 } else { 0.0 });
            give_stable_ids(&mut load);
            let Some(root) = load.spans.first() else { continue };
            let known = self.0.entry(root.id.clone()).or_default();
            let now = PrintedLoad {
                spans: load.spans.iter().map(|span| (span.id.clone(), span.outcome)).collect(),
                stalls: load.stalls.iter().map(|stall| stall.is_over).collect(),
            };
            if *known == now {
                continue;
            }
            if is_open {
                let is_known = |span: &Span| known.spans.get(&span.id) == Some(&span.outcome);
                load.spans.retain(|span| span.outcome == Outcome::Incomplete || !is_known(span));
                line.gone
                    .extend(known.spans.keys().filter(|id| !now.spans.contains_key(*id)).cloned());
            }
            // `pod` shows only the stalls, and each process's stack is long.
            load.processes.clear();
            line.loads.push(load);
            *known = now;
        }
        line
    }
}

/// A short step stays too if it failed, or tells of the cache.
fn keep_longest(load: &mut Load, least: f64) {
    let length = |span: &Span| span.seconds.unwrap_or(0.0);
    let mut lengths: Vec<_> = load.spans.iter().map(length).collect();
    lengths.sort_by(|a, b| b.total_cmp(a));
    let least = least.max(load.seconds.unwrap_or(0.0) * LEAST_SHARE);
    let least = least.max(lengths.get(MAX_STEPS).copied().unwrap_or(0.0));
    let mut spare = 0..MAX_STEPS / 5;
    load.spans.retain(|span| {
        let has_failed = !matches!(span.outcome, Outcome::Ok | Outcome::Incomplete);
        let tells = has_failed || span.attributes.text("cache").is_some();
        span.is_root() || length(span) > least || (tells && spare.next().is_some())
    });
}

/// The steps that are inferred for an open load have new ids in each snapshot.
fn give_stable_ids(load: &mut Load) {
    let (mut renamed, mut taken) = (HashMap::new(), HashSet::new());
    for span in load.spans.iter_mut().filter(|span| !span.is_root()) {
        span.parent = span.parent.take().map(|id| renamed.get(&id).cloned().unwrap_or(id));
        let mut id = digest((&span.parent, &span.name, span.start.map(f64::to_bits)));
        while !taken.insert(id) {
            id = digest(id);
        }
        let id = format!("{id:016x}");
        renamed.insert(std::mem::replace(&mut span.id, id.clone()), id);
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::super::Reported;
    use super::*;

    /// A load of `age` seconds. Each step is its id, start, seconds and outcome.
    fn load(age: f64, outcome: &str, steps: &[(u32, f64, f64, &str)]) -> Load {
        let root = json!({"id": "0", "name": "model.load", "seconds": age, "outcome": outcome});
        let step = |&(id, start, seconds, outcome): &(u32, f64, f64, &str)| {
            json!({"id": id.to_string(), "parent": "0", "name": "step", "phase": "boot",
                   "start": start, "seconds": seconds, "outcome": outcome})
        };
        let spans: Vec<_> = [root].into_iter().chain(steps.iter().map(step)).collect();
        let load = json!({"model": "m", "outcome": outcome, "seconds": age, "spans": spans});
        serde_json::from_value(load).unwrap()
    }

    fn starts(load: &Load) -> Vec<f64> {
        load.spans.iter().filter_map(|span| span.start).collect()
    }

    #[test]
    fn each_line_has_only_news_and_together_they_give_the_load() {
        let (mut printed, mut reported) = (Printed::default(), Reported::default());
        let open = "incomplete";
        let (first, second) = ((1, 0.0, 3.0, "ok"), (2, 3.0, 2.0, "ok"));
        for (mut now, said) in [
            (load(2.0, open, &[(7, 0.0, 2.0, open)]), Some(vec![0.0])),
            (load(2.5, open, &[(8, 0.0, 2.5, open)]), None),
            (load(4.0, open, &[first, (9, 3.2, 0.8, open)]), Some(vec![0.0, 3.2])),
            (load(9.0, open, &[first, second, (3, 5.0, 4.0, open)]), Some(vec![3.0, 5.0])),
            (load(10.0, "ok", &[first, second, (3, 5.0, 5.0, "ok")]), Some(vec![0.0, 3.0, 5.0])),
        ] {
            let line = printed.next_line([now.clone()].into_iter());
            assert_eq!(line.loads.first().map(starts), said);
            if said.is_some() {
                let line = serde_json::to_vec(&line).unwrap();
                assert!(Reported::is_line(&line));
                reported.add(&line);
                give_stable_ids(&mut now);
                assert_eq!(reported.loads, [now]);
            }
        }
    }

    #[test]
    fn a_line_has_a_load_s_longest_steps_and_those_that_failed() {
        let step = |id| (id, f64::from(id), f64::from(id), "ok");
        let steps: Vec<_> = (1..=400).map(step).chain([(401, 401.0, 0.001, "error")]).collect();
        let line = Printed::default().next_line([load(801.0, "error", &steps)].into_iter());
        assert_eq!(starts(&line.loads[0]), Vec::from_iter((252..=401).map(f64::from)));
    }
}
