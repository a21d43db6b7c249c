//! Times several libraries at one job, taking turns so that a busy moment falls on all alike.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Instant;

pub(crate) const ROUNDS: usize = 21;
/// Under this, a difference says more about code alignment than about the libraries.
const TIE_NANOS: f64 = 2.0;

pub(crate) struct Runner<'a> {
    pub(crate) name: &'static str,
    /// Does the job this many times.
    work: Box<dyn Fn(u64) + Sync + 'a>,
    /// Finishes what the library put off, and is timed too.
    settle: Box<dyn Fn() + 'a>,
}

impl<'a> Runner<'a> {
    /// `call` is inlined into its loop, and is given the iteration's number.
    pub(crate) fn new(name: &'static str, call: impl Fn(u64) + Sync + 'a) -> Self {
        Self::batch(name, move |calls| (0..calls).for_each(|nth| call(std::hint::black_box(nth))))
    }

    pub(crate) fn batch(name: &'static str, work: impl Fn(u64) + Sync + 'a) -> Self {
        Self { name, work: Box::new(work), settle: Box::new(|| ()) }
    }

    pub(crate) fn settled_by(self, settle: impl Fn() + 'a) -> Self {
        Self { settle: Box::new(settle), ..self }
    }

    /// Nanoseconds for each call on each thread, from the first start to the last end.
    fn time(&self, threads: u64, calls: u64) -> f64 {
        let (work, waiting) = (&self.work, &AtomicU64::new(threads));
        // Left to the scheduler, two short runs often take turns on one core and never contend.
        let run = move |core| {
            core_affinity::set_for_current(core);
            waiting.fetch_sub(1, Relaxed);
            while waiting.load(Relaxed) > 0 {
                std::hint::spin_loop();
            }
            let start = Instant::now();
            work(calls);
            (start, Instant::now())
        };
        let cores =
            core_affinity::get_core_ids().unwrap().into_iter().cycle().take(threads as usize);
        let spans: Vec<_> = std::thread::scope(|scope| {
            let running: Vec<_> = cores.map(|core| scope.spawn(move || run(core))).collect();
            running.into_iter().map(|thread| thread.join().unwrap()).collect()
        });
        let working = spans.iter().map(|span| span.1).max().unwrap()
            - spans.iter().map(|span| span.0).min().unwrap();
        let settling = Instant::now();
        (self.settle)();
        (working + settling.elapsed()).as_nanos() as f64 / calls as f64
    }
}

pub(crate) fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}

pub(crate) struct Race {
    /// Each runner's median nanoseconds a call.
    pub(crate) nanos: Vec<f64>,
    /// How many calls each runner made in all.
    pub(crate) calls: u64,
}

/// Prints each runner's time and allocations.
pub(crate) fn race(cell: &str, runners: &[Runner<'_>], threads: u64, calls: u64) -> Race {
    let mut rounds = vec![Vec::new(); runners.len()];
    for _ in 0..ROUNDS {
        for (runner, times) in runners.iter().zip(&mut rounds) {
            times.push(runner.time(threads, calls));
        }
    }
    let nanos: Vec<_> = rounds.into_iter().map(median).collect();
    for (runner, nanos) in runners.iter().zip(&nanos) {
        let allocations =
            allocation_counter::measure(|| (runner.work)(calls)).count_total as f64 / calls as f64;
        (runner.settle)();
        println!("{cell:22} {:26} {nanos:9.1} ns {allocations:7.2} allocations", runner.name);
    }
    Race { nanos, calls: calls * (threads * ROUNDS as u64 + 1) }
}

pub(crate) fn print_ratio(cell: &str, ours: f64, theirs: f64) {
    if (ours - theirs).abs() < TIE_NANOS {
        println!("{cell:22} is a tie: {ours:.1} ns and {theirs:.1} ns");
    }
    println!("ratio {cell} {:.2}", ours / theirs);
}
