//! NVIDIA GPUs, through the NVML that their driver installs.

use std::collections::HashSet;

use nvml_wrapper::error::NvmlError;
use nvml_wrapper::{Device, Nvml};
use warmline_core::console;

use super::Space;

#[derive(Debug)]
pub(super) struct GpuSample {
    /// The GPU's index as `nvidia-smi` has it, and after a colon that of a MIG instance.
    pub(super) id: String,
    pub(super) busy_share: Option<f64>,
    pub(super) memory: Option<Space>,
}

pub(super) struct Gpus {
    nvml: Option<Nvml>,
    visible: Vec<Gpu>,
    warned: HashSet<&'static str>,
}

/// A whole GPU, or one MIG instance of it.
#[derive(Debug)]
struct Gpu {
    index: u32,
    instance: Option<u32>,
    uuid: String,
    /// The product's name.
    kind: String,
}

/// The result of an NVML query. A failure loses only that value, and each query warns once.
fn answer<T>(
    warned: &mut HashSet<&'static str>,
    query: &'static str,
    result: Result<T, NvmlError>,
) -> Option<T> {
    let warn = |error: &NvmlError| {
        if warned.insert(query) {
            console::warn(format!("cannot read GPU {query}: {error}"));
        }
    };
    result.inspect_err(warn).ok()
}

impl Gpus {
    pub(super) fn new() -> Self {
        let mut warned = HashSet::new();
        // The name without `.1` comes only with development packages.
        let nvml = match Nvml::builder().lib_path("libnvidia-ml.so.1".as_ref()).init() {
            // A machine with no NVIDIA driver is not worth a warning.
            Err(NvmlError::LibloadingError(_))
                if !std::path::Path::new("/dev/nvidiactl").exists() =>
            {
                None
            }
            result => answer(&mut warned, "metrics", result),
        };
        let count =
            nvml.as_ref().and_then(|nvml| answer(&mut warned, "count", nvml.device_count()));
        let mut visible = nvml.as_ref().map_or(Vec::new(), |nvml| list(nvml, count.unwrap_or(0)));
        if let Ok(chosen) = std::env::var("CUDA_VISIBLE_DEVICES") {
            let is_by_bus = std::env::var("CUDA_DEVICE_ORDER").is_ok_and(|by| by == "PCI_BUS_ID");
            keep_chosen(&mut visible, &chosen, is_by_bus);
        }
        Self { nvml, visible, warned }
    }

    pub(super) fn sample(&mut self) -> Vec<GpuSample> {
        let (Some(nvml), warned) = (&self.nvml, &mut self.warned) else {
            return Vec::new();
        };
        let mut samples = Vec::new();
        for gpu in &self.visible {
            let id = match gpu.instance {
                Some(instance) => format!("{}:{instance}", gpu.index),
                None => gpu.index.to_string(),
            };
            let mut sample = GpuSample { id, busy_share: None, memory: None };
            if let Some(device) = answer(warned, "devices", gpu.device(nvml)) {
                // NVML has no utilization for an instance.
                if gpu.instance.is_none() {
                    let rates = answer(warned, "utilization", device.utilization_rates());
                    sample.busy_share = rates.map(|rates| f64::from(rates.gpu) / 100.0);
                }
                sample.memory = answer(warned, "memory", device.memory_info()).map(|memory| {
                    Space { used: memory.used, free: memory.total.saturating_sub(memory.used) }
                });
            }
            samples.push(sample);
        }
        samples
    }
}

impl Gpu {
    fn device<'a>(&self, nvml: &'a Nvml) -> Result<Device<'a>, NvmlError> {
        let whole = nvml.device_by_index(self.index)?;
        match self.instance {
            Some(instance) => whole.mig_device_by_index(instance),
            None => Ok(whole),
        }
    }
}

/// Under MIG a container may read only its own instances, so they stand for their GPU.
fn list(nvml: &Nvml, count: u32) -> Vec<Gpu> {
    let mut all = Vec::new();
    for index in 0..count {
        let whole = nvml.device_by_index(index).ok();
        let describe = |instance, device: Option<&Device<'_>>| Gpu {
            index,
            instance,
            uuid: device.and_then(|device| device.uuid().ok()).unwrap_or_default(),
            kind: device.and_then(|device| device.name().ok()).unwrap_or_default(),
        };
        let before = all.len();
        if let Some(whole) = &whole {
            for instance in 0..whole.mig_device_count().unwrap_or(0) {
                if let Ok(device) = whole.mig_device_by_index(instance) {
                    all.push(describe(Some(instance), Some(&device)));
                }
            }
        }
        if all.len() == before {
            all.push(describe(None, whole.as_ref()));
        }
    }
    all
}

/// Keeps the GPUs that `CUDA_VISIBLE_DEVICES` names, or all if that can't be told. CUDA numbers the
/// fastest GPU first and NVML goes by the bus, so their numbers agree only if all are of one kind.
fn keep_chosen(all: &mut Vec<Gpu>, chosen: &str, is_by_bus: bool) {
    let is_alike = all.windows(2).all(|pair| pair[0].kind == pair[1].kind);
    let numbers_agree = (is_by_bus || is_alike) && all.iter().all(|gpu| gpu.instance.is_none());
    let mut kept = HashSet::new();
    for entry in chosen.split(',').map(str::trim) {
        let is_uuid = entry.starts_with("GPU-") || entry.starts_with("MIG-");
        let found = match entry.parse::<u32>() {
            Ok(index) if numbers_agree => all.iter().find(|gpu| gpu.index == index),
            Ok(_) => return,
            Err(_) if is_uuid => all.iter().find(|gpu| gpu.uuid.starts_with(entry)),
            Err(_) => None,
        };
        match found {
            Some(gpu) => kept.insert((gpu.index, gpu.instance)),
            // An instance can also be named by its GPU.
            None if is_uuid => return,
            // CUDA stops at the first entry that names no device, such as `-1`.
            None => break,
        };
    }
    all.retain(|gpu| kept.contains(&(gpu.index, gpu.instance)));
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_gpus_that_cuda_would_use_are_kept() {
        for (kinds, chosen, is_by_bus, expected) in [
            ("aaa", "2,0", false, vec![0, 2]),
            ("aaa", "1,-1,2", false, vec![1]),
            ("aaa", "", false, vec![]),
            ("aba", "GPU-1", false, vec![1]),
            ("aba", "1", true, vec![1]),
            ("aba", "1", false, vec![0, 1, 2]),
        ] {
            let gpu = |(kind, index): (char, u32)| Gpu {
                index,
                instance: None,
                uuid: format!("GPU-{index}f00"),
                kind: kind.into(),
            };
            let mut all = kinds.chars().zip(0..).map(gpu).collect();
            keep_chosen(&mut all, chosen, is_by_bus);
            assert_eq!(Vec::from_iter(all.iter().map(|gpu| gpu.index)), expected, "{chosen}");
        }
    }
}
