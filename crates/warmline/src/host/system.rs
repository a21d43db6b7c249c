//! CPU, memory and disk: the container's where it has a limit, else the machine's.

use std::time::Instant;

use procfs::{Current, CurrentSI, KernelStats, Meminfo};
use warmline_core::clock::Clock;
use warmline_core::usage::{Cgroup, MemoryLimit};

use super::Space;

#[derive(Debug)]
pub(super) struct SystemSample {
    pub(super) cpu_share: Option<f64>,
    pub(super) memory: Option<Space>,
    pub(super) disk: Option<Space>,
}

#[derive(Clone, Copy)]
enum CpuReading {
    Limited { seconds_used: f64, cores: f64, at: Instant },
    Machine { busy_ticks: u64, all_ticks: u64 },
}

pub(super) struct System {
    cgroup: Cgroup,
    last_cpu: Option<CpuReading>,
}

impl System {
    pub(super) fn new() -> Self {
        Self { cgroup: Cgroup::of_process(), last_cpu: None }
    }

    pub(super) fn sample(&mut self) -> SystemSample {
        let now = self.read_cpu();
        let before = std::mem::replace(&mut self.last_cpu, now);
        SystemSample {
            cpu_share: before.zip(now).and_then(|(before, now)| cpu_share(before, now)),
            memory: self.memory(),
            disk: rustix::fs::statvfs("/").ok().map(|disk| Space {
                used: disk.f_blocks.saturating_sub(disk.f_bfree).saturating_mul(disk.f_frsize),
                free: disk.f_bavail.saturating_mul(disk.f_frsize),
            }),
        }
    }

    fn read_cpu(&self) -> Option<CpuReading> {
        let KernelStats { total, cpu_time, .. } = KernelStats::current().ok()?;
        if let Some(limit) = self.cgroup.cpu().filter(|limit| limit.cores < cpu_time.len() as f64) {
            let (seconds_used, at) = (limit.used.as_secs_f64(), Clock::System.now());
            return Some(CpuReading::Limited { seconds_used, cores: limit.cores, at });
        }
        let other: u64 = [total.irq, total.softirq, total.steal].into_iter().flatten().sum();
        let busy_ticks = total.user + total.nice + total.system + other;
        let all_ticks = busy_ticks + total.idle + total.iowait.unwrap_or(0);
        Some(CpuReading::Machine { busy_ticks, all_ticks })
    }

    fn memory(&self) -> Option<Space> {
        let machine = Meminfo::current().ok()?;
        if let Some(MemoryLimit { bytes, used }) = self.cgroup.memory() {
            if bytes < machine.mem_total {
                return Some(Space { used, free: bytes.saturating_sub(used) });
            }
        }
        let free = machine.mem_available.unwrap_or(machine.mem_free);
        Some(Space { used: machine.mem_total.saturating_sub(free), free })
    }
}

fn cpu_share(before: CpuReading, now: CpuReading) -> Option<f64> {
    use CpuReading::{Limited, Machine};
    let share = match (before, now) {
        (
            Limited { seconds_used: used_before, at: then, .. },
            Limited { seconds_used, cores, at },
        ) => {
            (seconds_used - used_before)
                / (at.saturating_duration_since(then).as_secs_f64() * cores)
        }
        (
            Machine { busy_ticks: busy_before, all_ticks: all_before },
            Machine { busy_ticks, all_ticks },
        ) => {
            busy_ticks.saturating_sub(busy_before) as f64
                / all_ticks.saturating_sub(all_before) as f64
        }
        _ => return None,
    };
    share.is_finite().then(|| share.clamp(0.0, 1.0))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn cpu_use_is_a_share_of_the_limit() {
        let start = Clock::System.now();
        let at = |seconds, seconds_used| CpuReading::Limited {
            seconds_used,
            cores: 0.5,
            at: start + std::time::Duration::from_secs(seconds),
        };
        assert_eq!(cpu_share(at(0, 1.0), at(10, 5.0)), Some(0.8));
        assert_eq!(cpu_share(at(0, 1.0), at(0, 1.0)), None);
    }
}
