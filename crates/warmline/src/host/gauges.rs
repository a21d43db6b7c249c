//! From samples to gauges, under OpenTelemetry's names or TorchServe's.

use warmline_core::store::{Amount, Feed};
use warmline_declarations::units;

use super::{Space, system};
use crate::cache::Cache;

/// One gauge under both OpenTelemetry's name and TorchServe's. As a rule, at most one of the two is
/// declared.
struct HostGauge([Feed; 2]);

impl HostGauge {
    fn new(cache: &Cache, (otel, label): (&str, &str), torchserve: &str) -> Self {
        Self([cache.feed(otel, &[label]), cache.feed(torchserve, &["DeviceId"])])
    }

    fn set_bytes(&self, label: &str, bytes: Option<u64>) {
        self.set(label, bytes.map(|bytes| bytes as f64), |bytes, unit| {
            bytes / units::bytes_in(unit).unwrap_or(1.0)
        });
    }

    fn set_share(&self, label: &str, share: Option<f64>) {
        self.set(
            label,
            share,
            |share, unit| if unit == "1" { share } else { (share * 1000.0).round() / 10.0 },
        );
    }

    /// A figure that can't be read is left out, where keeping the last one would mislead.
    fn set(&self, label: &str, value: Option<f64>, in_unit: fn(f64, &str) -> f64) {
        for feed in &self.0 {
            let (Some(series), Some(unit)) = (feed.series(&[label]), feed.unit()) else { continue };
            match value {
                Some(value) => series.record(Amount::Number(in_unit(value, unit))),
                None => series.end(),
            }
        }
    }
}

struct SpaceGauges {
    used: HostGauge,
    free: HostGauge,
    share: HostGauge,
}

impl SpaceGauges {
    fn new(cache: &Cache, otel: &str, [used, free, share]: [&str; 3]) -> Self {
        let [usage, utilization, state] =
            ["usage", "utilization", "state"].map(|last| format!("{otel}.{last}"));
        Self {
            used: HostGauge::new(cache, (&usage, &state), used),
            free: HostGauge::new(cache, (&usage, &state), free),
            share: HostGauge::new(cache, (&utilization, &state), share),
        }
    }

    fn set(&self, space: Option<Space>) {
        self.used.set_bytes("used", space.map(|space| space.used));
        self.free.set_bytes("free", space.map(|space| space.free));
        self.share.set_share("used", space.and_then(Space::share_used));
    }
}

pub(super) struct SystemGauges {
    cpu: HostGauge,
    memory: SpaceGauges,
    disk: SpaceGauges,
}

impl SystemGauges {
    pub(super) fn new(cache: &Cache) -> Self {
        Self {
            cpu: HostGauge::new(cache, ("system.cpu.utilization", ""), "CPUUtilization"),
            memory: SpaceGauges::new(
                cache,
                "system.memory",
                ["MemoryUsed", "MemoryAvailable", "MemoryUtilization"],
            ),
            disk: SpaceGauges::new(
                cache,
                "system.filesystem",
                ["DiskUsage", "DiskAvailable", "DiskUtilization"],
            ),
        }
    }

    pub(super) fn set(&self, sample: &system::SystemSample) {
        self.cpu.set_share("", sample.cpu_share);
        self.memory.set(sample.memory);
        self.disk.set(sample.disk);
    }
}

#[cfg(feature = "gpu")]
pub(super) struct GpuGauges {
    busy: HostGauge,
    memory_used: HostGauge,
    memory_share: HostGauge,
}

#[cfg(feature = "gpu")]
impl GpuGauges {
    pub(super) fn new(cache: &Cache) -> Self {
        Self {
            busy: HostGauge::new(cache, ("hw.gpu.utilization", "hw.id"), "GPUUtilization"),
            memory_used: HostGauge::new(cache, ("hw.gpu.memory.usage", "hw.id"), "GPUMemoryUsed"),
            memory_share: HostGauge::new(
                cache,
                ("hw.gpu.memory.utilization", "hw.id"),
                "GPUMemoryUtilization",
            ),
        }
    }

    pub(super) fn set(&self, gpu: &super::gpu::GpuSample) {
        let id = &gpu.id;
        self.busy.set_share(id, gpu.busy_share);
        self.memory_used.set_bytes(id, gpu.memory.map(|memory| memory.used));
        self.memory_share.set_share(id, gpu.memory.and_then(Space::share_used));
    }
}
