//! The container's limits, from cgroups of version 2 or 1.

use std::path::{Path, PathBuf};
use std::time::Duration;

#[derive(Debug)]
pub struct Cgroup {
    mount: PathBuf,
    /// The text of `/proc/self/cgroup`.
    membership: String,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct CpuLimit {
    pub cores: f64,
    pub used: Duration,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct MemoryLimit {
    pub bytes: u64,
    /// The working set, which is what Kubernetes goes by.
    pub used: u64,
}

/// A share of each period, past which the group's processes are throttled.
#[derive(Clone, Debug, PartialEq)]
pub struct Quota {
    pub cores: f64,
    folder: PathBuf,
}

impl Quota {
    /// How long the group has been throttled, summed over the cores.
    pub fn throttled(&self) -> Option<Duration> {
        let stat = |key| keyed(&self.folder, "cpu.stat", key);
        let version_2 = stat("throttled_usec").map(Duration::from_micros);
        version_2.or_else(|| stat("throttled_time").map(Duration::from_nanos))
    }
}

impl Cgroup {
    pub fn of_process() -> Self {
        let membership = std::fs::read_to_string("/proc/self/cgroup").unwrap_or_default();
        Self::new("/sys/fs/cgroup".into(), membership)
    }

    pub fn new(mount: PathBuf, membership: String) -> Self {
        Self { mount, membership }
    }

    /// Our group and those around it, any of which can set a limit. Version 2 has the controller
    /// "". In a container only the outermost of these paths may exist.
    fn folders(&self, controller: &str) -> Vec<PathBuf> {
        let path = self.membership.lines().find_map(|line| {
            let (controllers, path) = line.split_once(':')?.1.split_once(':')?;
            controllers.split(',').any(|name| name == controller).then_some(path)
        });
        let groups =
            path.iter().flat_map(|path| Path::new(path.trim_start_matches('/')).ancestors());
        groups.map(|group| self.mount.join(controller).join(group)).collect()
    }

    /// The tightest memory limit.
    pub fn memory(&self) -> Option<MemoryLimit> {
        let read = |folder: &Path, limit, usage, reclaimable| {
            let bytes = number(folder, limit)?;
            let reclaimable = keyed(folder, "memory.stat", reclaimable).unwrap_or(0);
            Some(MemoryLimit { bytes, used: number(folder, usage)?.saturating_sub(reclaimable) })
        };
        let mut limits = Vec::new();
        for folder in self.folders("") {
            limits.extend(read(&folder, "memory.max", "memory.current", "inactive_file"));
        }
        for folder in self.folders("memory") {
            let (limit, usage) = ("memory.limit_in_bytes", "memory.usage_in_bytes");
            limits.extend(read(&folder, limit, usage, "total_inactive_file"));
        }
        limits.into_iter().min_by_key(|limit| limit.bytes)
    }

    /// How many of the group's processes the kernel has killed for lack of memory.
    pub fn oom_kills(&self) -> Option<u64> {
        let kills = |controller, file| {
            self.folders(controller).iter().find_map(|folder| keyed(folder, file, "oom_kill"))
        };
        kills("", "memory.events").or_else(|| kills("memory", "memory.oom_control"))
    }

    /// The tightest CPU quota.
    pub fn quota(&self) -> Option<Quota> {
        let folders = self.folders("").into_iter().chain(self.folders("cpu"));
        let quotas = folders.filter_map(|folder| Some(Quota { cores: quota(&folder)?, folder }));
        quotas.min_by(|a, b| a.cores.total_cmp(&b.cores))
    }

    /// The tightest CPU quota or set of cores.
    pub fn cpu(&self) -> Option<CpuLimit> {
        let version_2 = self.folders("").into_iter().filter_map(|folder| {
            let pinned = read(&folder, "cpuset.cpus.effective").and_then(|list| count_cores(&list));
            let cores = quota(&folder).into_iter().chain(pinned).reduce(f64::min)?;
            let used = Duration::from_micros(keyed(&folder, "cpu.stat", "usage_usec")?);
            Some(CpuLimit { cores, used })
        });
        let accounts = self.folders("cpu").into_iter().zip(self.folders("cpuacct"));
        let version_1 = accounts.filter_map(|(cpu, account)| {
            let used = Duration::from_nanos(number(&account, "cpuacct.usage")?);
            Some(CpuLimit { cores: quota(&cpu)?, used })
        });
        version_2.chain(version_1).min_by(|a, b| a.cores.total_cmp(&b.cores))
    }
}

/// One group's own quota, in cores.
fn quota(folder: &Path) -> Option<f64> {
    if let Some(text) = read(folder, "cpu.max") {
        let (quota, period) = text.trim().split_once(' ')?;
        return Some(quota.parse::<f64>().ok()? / period.parse::<f64>().ok()?);
    }
    Some(number(folder, "cpu.cfs_quota_us")? as f64 / number(folder, "cpu.cfs_period_us")? as f64)
}

fn read(folder: &Path, file: &str) -> Option<String> {
    std::fs::read_to_string(folder.join(file)).ok()
}

/// The number in a file. `max` and `-1`, which mean no limit, give `None`.
fn number(folder: &Path, file: &str) -> Option<u64> {
    read(folder, file)?.trim().parse().ok()
}

fn keyed(folder: &Path, file: &str, key: &str) -> Option<u64> {
    read(folder, file)?
        .lines()
        .find_map(|line| line.strip_prefix(key)?.strip_prefix(' ')?.parse().ok())
}

/// Counts a list such as `0-3,8`.
fn count_cores(list: &str) -> Option<f64> {
    let count = |range: &str| {
        let (first, last) = range.split_once('-').unwrap_or((range, range));
        Some(last.parse::<f64>().ok()? - first.parse::<f64>().ok()? + 1.0)
    };
    list.trim().split(',').map(count).sum()
}
