//! CPU, memory, disk and GPUs. A thread of their own samples them, as a driver or a mount can hang.

mod gauges;
#[cfg(feature = "gpu")]
mod gpu;
mod system;

use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

use gauges::SystemGauges;
use system::System;
use warmline_core::console;

use crate::cache::Cache;

/// The wait before the second sample. CPU use is the difference between two readings, and is noise
/// over a shorter time.
const FIRST_INTERVAL: Duration = Duration::from_millis(250);

/// Sampling stops when this is dropped.
#[derive(Debug)]
pub(crate) struct Sampling {
    _running: Vec<mpsc::Sender<()>>,
}

pub(crate) fn start(cache: &Cache, interval: Duration) -> Sampling {
    let gauges = SystemGauges::new(cache);
    let running = [
        repeat("warmline-host", interval, move || {
            let mut system = System::new();
            move || gauges.set(&system.sample())
        }),
        #[cfg(feature = "gpu")]
        {
            let gauges = gauges::GpuGauges::new(cache);
            repeat("warmline-gpu", interval, move || {
                let mut gpus = gpu::Gpus::new();
                move || gpus.sample().iter().for_each(|gpu| gauges.set(gpu))
            })
        },
    ];
    Sampling { _running: running.into() }
}

fn repeat<F: FnMut()>(
    name: &str,
    interval: Duration,
    prepare: impl FnOnce() -> F + Send + 'static,
) -> mpsc::Sender<()> {
    let (running, stopped) = mpsc::channel();
    let run = move || {
        let mut sample = prepare();
        for wait in std::iter::once(FIRST_INTERVAL).chain(std::iter::repeat(interval)) {
            sample();
            if stopped.recv_timeout(wait) != Err(RecvTimeoutError::Timeout) {
                return;
            }
        }
    };
    if let Err(error) = std::thread::Builder::new().name(name.into()).spawn(run) {
        console::warn(format!("no host metrics: cannot start a thread: {error}"));
    }
    running
}

/// Bytes in use, and bytes that can still be had.
#[derive(Clone, Copy, Debug, PartialEq)]
struct Space {
    used: u64,
    free: u64,
}

impl Space {
    fn share_used(self) -> Option<f64> {
        let all = self.used as f64 + self.free as f64;
        if all > 0.0 { Some(self.used as f64 / all) } else { None }
    }
}
