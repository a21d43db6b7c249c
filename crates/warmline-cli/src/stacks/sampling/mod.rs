//! Looks at the process tree from outside. Nothing here stops, signals or writes to a process.

mod closed_downloads;
mod counters;
mod holders;
mod last_bytes;
mod process;
mod python;
mod sock_diag;
mod sockets;
mod waits;

use std::collections::HashMap;
use std::time::Duration;

pub(super) use counters::Counters;
pub(super) use holders::explain_wait;

use self::process::SampledProcess;
use self::python::Interpreters;
use super::sample::{ProcessSample, Wait, WaitRole, below};

#[derive(Default)]
pub(super) struct Tree {
    processes: HashMap<i32, SampledProcess>,
    interpreters: Interpreters,
}

impl Tree {
    /// Each process comes after its parent.
    pub(super) fn sample(&mut self) -> Vec<ProcessSample> {
        let pids = crate::watch::recent_descendants();
        self.processes.retain(|pid, _| pids.contains(pid));
        let mut samples = Vec::new();
        for &pid in &pids {
            let watched = self.processes.entry(pid).or_insert_with(|| SampledProcess::new(pid));
            samples.extend(watched.sample(&mut self.interpreters, &pids).cloned());
        }
        name_tools(&mut samples);
        samples
    }

    /// The CPU time that attaching to interpreters has taken, which is spent once for each.
    pub(super) fn attaching_cost(&self) -> Duration {
        self.interpreters.attaching_cost
    }
}

/// A Python process that waits for a compiler, or any such child, is at work through it.
fn name_tools(samples: &mut [ProcessSample]) {
    for place in 0..samples.len() {
        let process = &samples[place];
        if !process.is_python || process.main().role() > WaitRole::Waiting {
            continue;
        }
        let children = below(samples, process.pid);
        let is_native = |child: &&&ProcessSample| {
            let has_nearer_python = |other: &&ProcessSample| {
                other.is_python && below(samples, other.pid).iter().any(|p| p.pid == child.pid)
            };
            !child.is_python && !children.iter().any(has_nearer_python)
        };
        // Any other wait is for the child only if that is computing.
        let is_for_a_child = matches!(process.main().wait, Wait::Child | Wait::Pipe { .. });
        let least = if is_for_a_child { WaitRole::Outside } else { WaitRole::Working };
        let at_work = children.iter().filter(|child| child.main().role() >= least);
        if let Some(tool) = at_work.rev().find(is_native) {
            samples[place].threads[0].wait = Wait::Tool(tool.title.clone());
        }
    }
}
