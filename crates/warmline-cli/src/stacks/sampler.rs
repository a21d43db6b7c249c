//! The thread that samples, and its pace.

use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::mpsc::{self, Receiver, SyncSender};
use std::sync::{Arc, Mutex, OnceLock, Weak};
use std::time::{Duration, Instant};

use warmline::__private::sync::lock;
use warmline::__private::timeline::evidence::seconds;
use warmline::__private::timeline::{Attribute, Attributes, Ending, Event, Part, Timeline};
use warmline::__private::tracker::{Inference, Tracker};
use warmline::__private::usage::thread_cpu;

use super::live::Live;
use super::record::SampleHistory;
use super::sampling::Tree;
use super::steps;

const SHORTEST_PAUSE: Duration = Duration::from_millis(50);
const LONGEST_PAUSE: Duration = Duration::from_secs(2);
/// A pause is this many times the CPU time of a sample, which holds the cost to 1% of a core.
const PAUSE_PER_COST: u32 = 100;
/// A short start has short steps, so at first the cost may be 1.7%.
const EARLY_PAUSE_PER_COST: u32 = 60;
const EARLY: Duration = Duration::from_secs(10);
/// With no probe, the first load opens only when the log or a client tells of it.
const EXPECTED_WITHIN: Duration = Duration::from_secs(60);
/// A server that is still there this long after a signal to stop has ignored it.
const GRACE: Duration = Duration::from_secs(60);
/// The attribute of a load that says how far apart its samples were, on average.
const INTERVAL: &str = "sampling_interval_seconds";

#[derive(Debug)]
pub(crate) struct Sampler {
    record: Mutex<SampleHistory>,
    any_opened: AtomicBool,
    told_to_stop_at: OnceLock<Instant>,
    wake: SyncSender<()>,
}

impl Sampler {
    pub(crate) fn start(
        tracker: &Arc<Tracker>,
        stall_after: Duration,
    ) -> std::io::Result<Arc<Self>> {
        let (wake, woken) = mpsc::sync_channel(1);
        let any_opened = AtomicBool::new(tracker.is_loading());
        let told_to_stop_at = OnceLock::new();
        let sampler =
            Arc::new(Self { record: Mutex::default(), any_opened, told_to_stop_at, wake });
        tracker.infer_by(sampler.clone());
        let (tracker, shared) = (Arc::downgrade(tracker), sampler.clone());
        let thread = std::thread::Builder::new().name("stacks".into());
        thread.spawn(move || shared.run(&tracker, stall_after, &woken))?;
        Ok(sampler)
    }

    /// Keeps the processes where they were last seen, so that the report does not show their exit.
    pub(crate) fn told_to_stop(&self) {
        self.told_to_stop_at.get_or_init(Instant::now);
    }

    fn is_stopping(&self) -> bool {
        self.told_to_stop_at.get().is_some_and(|at| at.elapsed() < GRACE)
    }

    fn run(&self, tracker: &Weak<Tracker>, stall_after: Duration, woken: &Receiver<()>) {
        let expected_until = Instant::now() + EXPECTED_WITHIN;
        loop {
            let (mut tree, mut live) = (Tree::default(), Live::new(stall_after));
            let (began, mut cost) = (Instant::now(), Duration::ZERO);
            loop {
                let factor =
                    if began.elapsed() < EARLY { EARLY_PAUSE_PER_COST } else { PAUSE_PER_COST };
                std::thread::sleep((cost * factor).clamp(SHORTEST_PAUSE, LONGEST_PAUSE));
                let Some(tracker) = tracker.upgrade() else { return };
                let is_expected = !self.any_opened.load(Relaxed) && Instant::now() < expected_until;
                if !tracker.is_loading() && !is_expected {
                    break;
                }
                if self.is_stopping() {
                    continue;
                }
                let spent = |tree: &Tree| thread_cpu().saturating_sub(tree.attaching_cost());
                let before = spent(&tree);
                self.sample(&mut tree, &mut live, &tracker);
                // Smoothed, so that one dear sample leaves no long hole.
                cost = (cost * 7 + spent(&tree).saturating_sub(before)) / 8;
            }
            drop((tree, live));
            *lock(&self.record) = SampleHistory::default();
            if woken.recv().is_err() {
                return;
            }
        }
    }

    /// Reading a process can hang on a stuck mount, so nothing is locked meanwhile.
    fn sample(&self, tree: &mut Tree, live: &mut Live, tracker: &Tracker) {
        let at = Instant::now();
        let processes = tree.sample();
        if !self.is_stopping() {
            let loads = tracker.open_loads();
            lock(&self.record).add(at, &processes, loads.len() > 1);
            live.update(at, &processes, &loads, tracker);
        }
    }
}

impl Inference for Sampler {
    fn steps(
        &self,
        load: &Timeline,
        during: Range<Instant>,
        ending: Option<&Ending>,
    ) -> Vec<Event<Instant>> {
        let record = lock(&self.record);
        // Nothing is sampled while the server shuts down, so no step may claim that time.
        let is_last = |at: &Instant| record.last_sample() <= Some(*at) && during.contains(at);
        let stopped_at = self.told_to_stop_at.get().copied().filter(is_last);
        let mut events = steps::events(&record, load, &during, stopped_at, ending);
        let mut attributes = Attributes::default();
        if let Some(interval) = record.mean_interval().filter(|_| !events.is_empty()) {
            attributes.set(INTERVAL, Attribute::Float(seconds(interval)));
        }
        if let Some(stall) = load.whereabouts.stalls.last() {
            attributes.merge(stall.attributes());
        }
        events.push(Event::Annotate { part: Part::Load, attributes });
        events
    }

    fn load_opened(&self) {
        self.any_opened.store(true, Relaxed);
        let _ = self.wake.try_send(());
    }
}
