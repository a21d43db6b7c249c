//! Slow or stuck: whether a load has stayed in one place, and whether it is getting anywhere there.
//!
//! A place is a stack. A loop visits several, so the load has moved only when it leaves all those
//! that it knows.

use std::collections::{HashMap, VecDeque};
use std::hash::{BuildHasher, RandomState};
use std::time::{Duration, Instant};

use warmline::__private::timeline::Progress;

use super::sample::{ProcessSample, Wait, WaitRole, below};

/// With more known places than this, all are forgotten.
const MAX_PLACES: usize = 100_000;
/// A rare line of a loop is no move, if a known place has been seen within this time.
const SETTLED_AFTER: Duration = Duration::from_secs(1);
/// A verdict describes this much of the recent past, at most.
pub(super) const WINDOW: Duration = Duration::from_secs(10);

/// Rates above those of a heartbeat or a poll, for each second.
const RECEIVED_BYTES: f64 = 1e3;
const LOCAL_BYTES: f64 = 2e4;
const MONITOR_BYTES: f64 = 1e6;
const MEMORY_BYTES: f64 = 2e5;
const BUSY_CORES: f64 = 0.25;
const CORES_BETWEEN_SLEEPS: f64 = 0.05;
/// Thresholds, as shares of the window's samples.
const NEW_CODE: f64 = 0.2;
const RUNNING: f64 = 0.3;
const SLEEPING: f64 = 0.5;
const TRANSFERRING: f64 = 0.5;
const ELSEWHERE: f64 = 0.8;

/// Compilers can work on one file for minutes, with nothing to show until the end.
const COMPILERS: [&str; 10] =
    ["cc1", "cc1plus", "cicc", "clang", "clang++", "ld", "lto1", "nvcc", "ptxas", "rustc"];

/// What some processes did between two samples.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct WorkDone {
    pub(super) cpu: Duration,
    /// Bytes from peers outside the tree.
    pub(super) received_bytes: u64,
    /// Bytes of files and pipes, and from peers in the tree.
    pub(super) local_bytes: u64,
    pub(super) memory_bytes: u64,
    /// Bytes that reached the processes which wait on a peer in the tree.
    pub(super) served_bytes: u64,
    /// Whether the thread that holds the load up wrote anything, as to its log.
    pub(super) has_written: bool,
}

struct Tick {
    at: Instant,
    is_new: bool,
    is_away_from_files: bool,
    is_running: bool,
    is_sleeping: bool,
    /// Whether the thread has woken from this same sleep before.
    is_looping: bool,
    is_transferring: bool,
    is_compiling: bool,
    work: WorkDone,
}

#[derive(Default)]
pub(super) struct Movement {
    hasher: RandomState,
    /// When each place was first seen, by its hash.
    places: HashMap<u64, Instant>,
    /// For each process, when it was sampled of late, and when it had first been in that place.
    arrivals: HashMap<i32, VecDeque<(Instant, Instant)>>,
    moved_at: Option<Instant>,
    ticks: VecDeque<Tick>,
}

#[derive(Debug, PartialEq)]
pub(super) struct StallVerdict {
    pub(super) progress: Progress,
    pub(super) cores: f64,
    pub(super) bytes_per_second: f64,
}

impl Movement {
    /// A log, a phase or the hook has begun or ended a step, so the load has moved.
    pub(super) fn stepped(&mut self, at: Instant) {
        self.moved_at = self.moved_at.max(Some(at));
    }

    pub(super) fn still_since(&self) -> Option<Instant> {
        self.moved_at
    }

    /// Returns the process that the load is waiting for.
    pub(super) fn observe<'a>(
        &mut self,
        at: Instant,
        tree: &'a [ProcessSample],
    ) -> Option<&'a ProcessSample> {
        let interval = self.ticks.back().map_or(Duration::ZERO, |tick| at - tick.at);
        if self.places.len() > MAX_PLACES {
            self.places.clear();
        }
        self.arrivals.retain(|pid, _| tree.iter().any(|process| process.pid == *pid));
        for process in tree.iter().filter(|process| !process.is_a_helper()) {
            // A script that retries starts the same program again and again, under new ids.
            let lead = process.lead();
            let place = match &lead.wait {
                _ if process.is_python && !lead.stack.own.is_empty() => {
                    self.hasher.hash_one(&lead.stack.own)
                }
                wait @ (Wait::File(_) | Wait::Peer(_)) => {
                    self.hasher.hash_one((&process.title, wait))
                }
                _ => self.hasher.hash_one(&process.title),
            };
            let first_seen = *self.places.entry(place).or_insert(at);

            let arrivals = self.arrivals.entry(process.pid).or_default();
            arrivals.push_back((at, first_seen));
            arrivals.retain(|&(seen, _)| at - seen <= SETTLED_AFTER.max(interval * 2));
            self.moved_at = self.moved_at.max(self.arrival(process.pid));
        }

        let holder = self.holder(tree)?;
        let wait = &holder.lead().wait;
        let is_a_compiler = |process: &ProcessSample| COMPILERS.contains(&&*process.title);
        self.ticks.push_back(Tick {
            at,
            is_new: self.arrivals.get(&holder.pid).and_then(VecDeque::back) == Some(&(at, at)),
            is_away_from_files: matches!(wait, Wait::FileLock(_) | Wait::Peer(_) | Wait::Sleep),
            is_running: *wait == Wait::Running,
            is_sleeping: *wait == Wait::Sleep,
            is_looping: holder.is_python && holder.lead().wakes > 0,
            is_transferring: wait.is_a_transfer(),
            is_compiling: *wait == Wait::Running && is_a_compiler(holder),
            work: WorkDone::default(),
        });
        self.ticks.retain(|tick| at - tick.at <= WINDOW);
        Some(holder)
    }

    /// Whether the process has only just reached its place, so that this may be the end of a stall.
    pub(super) fn has_just_arrived(&self, pid: i32) -> bool {
        let Some(arrivals) = self.arrivals.get(&pid) else { return false };
        let ends = arrivals.front().zip(arrivals.back());
        ends.is_some_and(|(&(oldest_sample, _), &(_, first_seen))| first_seen >= oldest_sample)
    }

    /// Adds what the holder and its children have done since this was last called.
    pub(super) fn worked(&mut self, work: WorkDone) {
        self.ticks.back_mut().into_iter().for_each(|tick| tick.work = work);
    }

    fn arrival(&self, pid: i32) -> Option<Instant> {
        self.arrivals.get(&pid)?.iter().map(|&(_, first)| first).min()
    }

    /// The process that holds the load up. One that waits for another is passed over, and of equals
    /// the last to move is chosen.
    fn holder<'a>(&self, tree: &'a [ProcessSample]) -> Option<&'a ProcessSample> {
        let claim = |process: &ProcessSample| {
            let lead = process.lead();
            let is_below_python = |parent: &ProcessSample| {
                parent.is_python && below(tree, parent.pid).iter().any(|p| p.pid == process.pid)
            };
            // A lock that the program takes itself is not how it waits for a child.
            let takes_a_lock =
                matches!(lead.wait, Wait::Lock { .. }) && !lead.stack.is_handing_on();
            let has_a_worker = || {
                let is_a_worker =
                    |p: &&ProcessSample| p.is_python && !p.is_a_helper() && !awaits_work(p);
                below(tree, process.pid).iter().any(is_a_worker)
            };
            let is_a_child = tree.iter().any(|parent| parent.pid == process.parent);
            match lead.role() {
                _ if process.is_a_helper() => 0,
                _ if matches!(lead.wait, Wait::Tool(_)) => 4,
                WaitRole::Working => 6,
                WaitRole::Outside => 5,
                _ if !process.is_python && tree.iter().any(is_below_python) => 0,
                WaitRole::Idle => 1,
                _ if is_a_child && !process.is_python && lead.wait == Wait::Sleep => 1,
                _ if is_a_child && awaits_work(process) => 2,
                WaitRole::Waiting
                    if lead.wait == Wait::Child || (!takes_a_lock && has_a_worker()) =>
                {
                    2
                }
                WaitRole::Waiting | WaitRole::Sleeping => 3,
            }
        };
        tree.iter().max_by_key(|process| (claim(process), self.arrival(process.pid)))
    }

    /// The verdict on the last `window`.
    pub(super) fn verdict(&self, window: Duration) -> StallVerdict {
        let now = self.ticks.back().map(|tick| tick.at);
        let ticks = Vec::from_iter(self.ticks.iter().filter(|tick| Some(tick.at + window) > now));
        let share = |has: fn(&Tick) -> bool| {
            ticks.iter().filter(|tick| has(tick)).count() as f64 / ticks.len().max(1) as f64
        };
        let rate = |amount: fn(&WorkDone) -> f64| {
            ticks.iter().map(|tick| amount(&tick.work)).sum::<f64>() / window.as_secs_f64()
        };
        let received = rate(|work| work.received_bytes as f64);
        let local = rate(|work| work.local_bytes as f64);
        // Beside such a thread, a few bytes from files are a memory monitor's or a poll's.
        let is_beside_it =
            share(|tick| tick.is_away_from_files) >= ELSEWHERE && local < MONITOR_BYTES;
        let local = if is_beside_it { 0.0 } else { local };
        let served = rate(|work| work.served_bytes as f64);
        let local = if served >= LOCAL_BYTES { local.max(served) } else { local };
        let memory = rate(|work| work.memory_bytes as f64);
        let cores = rate(|work| work.cpu.as_secs_f64());

        let trickles = share(|tick| tick.is_transferring) >= TRANSFERRING && received + local > 0.0;
        let moves_bytes = trickles || received >= RECEIVED_BYTES || local >= LOCAL_BYTES;
        // A loop that only looks for something between its sleeps is as good as blocked.
        let works_between_sleeps = share(|tick| tick.is_sleeping) >= SLEEPING
            && share(|tick| tick.is_looping || tick.is_running) > 0.0
            && (cores >= CORES_BETWEEN_SLEEPS || share(|tick| tick.work.has_written) > 0.0);
        let progress = if moves_bytes
            || memory >= MEMORY_BYTES
            || share(|tick| tick.is_new) >= NEW_CODE
            || share(|tick| tick.is_compiling) >= RUNNING
        {
            Progress::Progressing
        } else if cores >= BUSY_CORES
            || share(|tick| tick.is_running) >= RUNNING
            || works_between_sleeps
        {
            Progress::Busy
        } else {
            Progress::Blocked
        };
        // A download's bytes are also written, and held, so the three are not added.
        let bytes =
            if received >= RECEIVED_BYTES { received } else { received.max(local).max(memory) };
        let bytes_per_second = if progress == Progress::Progressing { bytes.round() } else { 0.0 };
        StallVerdict { progress, cores: (cores * 100.0).round() / 100.0, bytes_per_second }
    }
}

/// Whether the process waits for work on a queue or pipe of multiprocessing's, and so holds nothing
/// up.
fn awaits_work(process: &ProcessSample) -> bool {
    let lead = process.lead();
    lead.role() == WaitRole::Waiting
        && lead.wait != Wait::Child
        && lead.stack.is_calling("multiprocessing/")
}

#[cfg(test)]
mod tests {
    use super::super::record::tests::{process, thread};
    use super::*;

    struct StallSummary {
        still_seconds: u64,
        progress: Progress,
        holder: i32,
    }

    /// After 30 s of ten samples a second, in each of which `work` is done.
    fn after_30_s(work: WorkDone, tree: impl Fn(u64) -> Vec<ProcessSample>) -> StallSummary {
        let (mut movement, zero) = (Movement::default(), Instant::now());
        let mut holder = 0;
        for tick in 0..=300 {
            let at = zero + Duration::from_millis(tick * 100);
            holder = movement.observe(at, &tree(tick)).unwrap().pid;
            movement.worked(work);
        }
        let still_seconds = 30 - (movement.still_since().unwrap() - zero).as_secs();
        StallSummary { still_seconds, progress: movement.verdict(WINDOW).progress, holder }
    }

    #[test]
    fn a_loop_is_one_place_though_it_has_a_rare_line() {
        let line = |tick| if tick == 250 { 9 } else { tick % 3 };
        let looping = |tick| vec![process(1, &format!("a.py:spin:{}", line(tick)), Wait::Running)];
        let outcome = after_30_s(WorkDone::default(), looping);
        assert_eq!((outcome.still_seconds, outcome.progress), (30, Progress::Busy));
    }

    #[test]
    fn a_process_has_just_arrived_until_the_move_is_sure() {
        let (mut movement, zero) = (Movement::default(), Instant::now());
        for tick in 0..80 {
            let tree =
                [process(1, if tick < 50 { "a.py:wait" } else { "a.py:serve" }, Wait::Sleep)];
            movement.observe(zero + Duration::from_millis(tick * 100), &tree);
            let is_still_the_first_stay = movement.still_since() == Some(zero);
            if tick > 10 && is_still_the_first_stay {
                assert_eq!(movement.has_just_arrived(1), tick >= 50, "{tick}");
            }
        }
        assert!(!movement.has_just_arrived(1) && movement.still_since() > Some(zero));
    }

    #[test]
    fn one_sleep_after_another_is_a_move() {
        let sleeps = |tick| vec![process(1, &format!("a.py:main:{}", tick / 110), Wait::Sleep)];
        assert_eq!(after_30_s(WorkDone::default(), sleeps).still_seconds, 8);
    }

    #[test]
    fn a_download_progresses_by_any_byte_and_a_poll_does_not() {
        let work = WorkDone { received_bytes: 10, ..WorkDone::default() };
        let peer = Wait::Peer("10.0.0.1:443".into());
        for (work, wait, progress) in [
            (work, peer.clone(), Progress::Progressing),
            (WorkDone::default(), peer, Progress::Blocked),
            (work, Wait::Sleep, Progress::Blocked),
            (WorkDone { served_bytes: 10_000, ..work }, Wait::Sleep, Progress::Progressing),
            (WorkDone { served_bytes: 100, ..work }, Wait::Sleep, Progress::Blocked),
        ] {
            let outcome = after_30_s(work, |_| vec![process(1, "a.py:fetch", wait.clone())]);
            assert_eq!(outcome.progress, progress, "{wait:?}");
        }
    }

    #[test]
    fn a_loop_that_works_or_logs_between_its_sleeps_is_not_blocked() {
        let works = WorkDone { cpu: Duration::from_millis(10), ..WorkDone::default() };
        let logs = WorkDone { has_written: true, ..WorkDone::default() };
        for (work, wakes, progress) in [
            (works, 3, Progress::Busy),
            (logs, 3, Progress::Busy),
            (WorkDone::default(), 3, Progress::Blocked),
            // In one long sleep, that is another thread's.
            (works, 0, Progress::Blocked),
        ] {
            let mut looping = process(1, "a.py:load_shard", Wait::Sleep);
            looping.threads[0].wakes = wakes;
            assert_eq!(after_30_s(work, |_| vec![looping.clone()]).progress, progress, "{work:?}");
        }
    }

    #[test]
    fn a_compile_progresses_by_new_code_or_by_a_compiler() {
        let line = |tick| if tick % 2 == 0 { 0 } else { tick };
        let tracing = |tick| vec![process(1, &format!("a.py:trace:{}", line(tick)), Wait::Running)];
        assert_eq!(after_30_s(WorkDone::default(), tracing).progress, Progress::Progressing);

        let compiler = process(2, "a.py:none", Wait::Running);
        let compiler = ProcessSample { is_python: false, title: "cc1plus".into(), ..compiler };
        let building =
            |_| vec![process(1, "a.py:build", Wait::Tool("cc1plus".into())), compiler.clone()];
        assert_eq!(after_30_s(WorkDone::default(), building).progress, Progress::Progressing);
    }

    #[test]
    fn a_periodic_side_process_and_a_monitors_reads_hide_no_hang() {
        let monitor = WorkDone { local_bytes: 9000, ..WorkDone::default() };
        let outcome = after_30_s(monitor, |tick| {
            let side = if tick % 75 < 15 { "a.py:report" } else { "a.py:rest" };
            vec![
                process(1, "a.py:fetch", Wait::Peer("10.0.0.1:443".into())),
                process(2, side, Wait::Sleep),
            ]
        });
        assert_eq!(
            (outcome.still_seconds, outcome.holder, outcome.progress),
            (29, 1, Progress::Blocked)
        );
    }

    #[test]
    fn an_idle_child_and_a_sleeping_thread_hand_the_question_back() {
        let (standard, lock) = ("/usr/lib/python3.12", Wait::Lock { is_timed: false });
        let mut main = process(1, &format!("a.py:load, {standard}/queue.py:Queue.get"), lock);
        main.threads.push(thread(Some(9), "a.py:report_usage", Wait::Sleep));
        assert!(main.lead().id.is_none());
        let idle = format!("a.py:write_logs, {standard}/multiprocessing/queues.py:Queue.get");
        let tree = |_| vec![main.clone(), process(2, &idle, Wait::Pipe { inode: 1 })];
        assert_eq!(after_30_s(WorkDone::default(), tree).holder, 1);
    }

    #[test]
    fn a_parent_hands_the_question_on_and_a_heartbeat_does_not_take_it() {
        let mut worker = process(2, "a.py:work", Wait::Lock { is_timed: false });
        worker.threads.push(thread(Some(9), "a.py:heartbeat", Wait::Sleep));
        assert!(worker.lead().id.is_none());
        let tree = |tick: u64| {
            let launcher =
                process(1, &format!("a.py:launch:{}", tick.min(30)), Wait::Pipe { inode: 1 });
            vec![launcher, worker.clone()]
        };
        let outcome = after_30_s(WorkDone::default(), tree);
        assert_eq!((outcome.holder, outcome.progress), (2, Progress::Blocked));
    }
}
