#![cfg(target_os = "linux")]

use std::process::Command;

use end_to_end::{Running, Scrape, free_address, program};

fn idle() {
    let _telemetry = warmline::init("t").unwrap();
    crate::until_killed();
}

fn scrape_with(program: &mut Command, names: &[&str]) -> (Scrape, Running) {
    let address = free_address();
    let mut server = Running::start(program.env("WARMLINE_LISTEN", &address));
    let has_all = |scrape: &Scrape| names.iter().all(|name| scrape.sum(name, &[]).is_some());
    let scrape = server
        .until("the samples", |_| Scrape::of(&format!("http://{address}/metrics")).filter(has_all));
    (scrape, server)
}

#[test]
fn cpu_memory_and_disk_are_measured() {
    let (scrape, _) = scrape_with(&mut program(idle), &["system_cpu_utilization_ratio"]);
    assert!((0.0..=1.0).contains(&scrape.sum("system_cpu_utilization_ratio", &[]).unwrap()));
    assert!(
        scrape.sum("system_memory_usage_bytes", &[("system_memory_state", "used")]) > Some(1e6)
    );

    let df =
        String::from_utf8(Command::new("df").args(["-Pk", "/"]).output().unwrap().stdout).unwrap();
    let columns: Vec<f64> = df.split_whitespace().filter_map(|word| word.parse().ok()).collect();
    let ours = scrape.sum("system_filesystem_usage_bytes", &[]).unwrap();
    assert!((ours / ((columns[1] + columns[2]) * 1024.0) - 1.0).abs() < 0.02, "{ours} and {df}");
}

/// A stand-in for the driver's library, as test machines have no GPU. The first of its two devices
/// can't tell its utilization, as under MIG.
const NVML: &str = r#"
#[no_mangle] extern "C" fn nvmlInit_v2() -> u32 { 0 }
#[no_mangle] extern "C" fn nvmlInitWithFlags(_: u32) -> u32 { 0 }
#[no_mangle] extern "C" fn nvmlShutdown() -> u32 { 0 }
#[no_mangle] extern "C" fn nvmlDeviceGetCount_v2(count: &mut u32) -> u32 { *count = 2; 0 }
#[no_mangle] extern "C" fn nvmlDeviceGetHandleByIndex_v2(index: u32, device: &mut usize) -> u32 { *device = index as usize + 1; 0 }
#[no_mangle] extern "C" fn nvmlDeviceGetUtilizationRates(device: usize, rates: &mut [u32; 2]) -> u32 { *rates = [85, 10]; if device == 1 { 3 } else { 0 } }
#[no_mangle] extern "C" fn nvmlDeviceGetMemoryInfo_v2(_: usize, memory: &mut [u64; 5]) -> u32 { memory[1..].copy_from_slice(&[8 << 30, 0, 6 << 30, 2 << 30]); 0 }
"#;

/// Splits the first device, which then has one instance, in its second place.
const MIG: &str = r#"
#[no_mangle] extern "C" fn nvmlDeviceGetMaxMigDeviceCount(device: usize, count: &mut u32) -> u32 { *count = if device == 1 { 7 } else { 0 }; 0 }
#[no_mangle] extern "C" fn nvmlDeviceGetMigDeviceHandleByIndex(_: usize, index: u32, device: &mut usize) -> u32 { *device = 9; if index == 1 { 0 } else { 6 } }
"#;

fn stand_in(source: &str) -> tempfile::TempDir {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("nvml.rs"), source).unwrap();
    let build = ["--crate-type=cdylib", "-o", "libnvidia-ml.so.1", "nvml.rs"];
    Running::start(Command::new("rustc").current_dir(&folder).args(build)).succeeds();
    folder
}

#[test]
fn a_mig_instance_stands_for_its_gpu_and_hidden_gpus_are_left_out() {
    let mut program = program(idle);
    let memory = "hw_gpu_memory_usage_bytes";
    for (source, visible, ids) in
        [(format!("{NVML}{MIG}"), "0", &["0:1", "1"][..]), (NVML.into(), "1", &["1"])]
    {
        let folder = stand_in(&source);
        program.env("LD_LIBRARY_PATH", folder.path()).env("CUDA_VISIBLE_DEVICES", visible);
        let (scrape, server) = scrape_with(
            &mut program,
            &["hw_gpu_utilization_ratio", "system_cpu_utilization_ratio"],
        );
        let measured = scrape.samples.keys().filter(|(name, _)| name == memory);
        assert_eq!(Vec::from_iter(measured.map(|(_, labels)| &labels["hw_id"])), ids);
        assert_eq!(server.stderr(), "");
    }
}

#[test]
fn a_failing_gpu_query_costs_one_warning_and_that_figure_alone() {
    let mut program = program(idle);
    let folder = stand_in(NVML);
    std::fs::write(folder.path().join("ts"), "metrics_mode=prometheus").unwrap();
    program.env("LD_LIBRARY_PATH", folder.path()).env_remove("CUDA_VISIBLE_DEVICES");

    let (scrape, mut server) =
        scrape_with(&mut program, &["hw_gpu_utilization_ratio", "system_cpu_utilization_ratio"]);
    assert_eq!(
        ["0", "1"].map(|id| scrape.sum("hw_gpu_utilization_ratio", &[("hw_id", id)])),
        [None, Some(0.85)]
    );
    assert_eq!(scrape.sum("hw_gpu_memory_utilization_ratio", &[("hw_id", "0")]), Some(0.25));
    let warnings =
        server.until("a warning", |server| Some(server.stderr()).filter(|text| !text.is_empty()));
    assert!(
        matches!(warnings.lines().collect::<Vec<_>>()[..], [only] if only.contains("GPU utilization")),
        "{warnings}"
    );

    let (scrape, _) = scrape_with(
        program.env("WARMLINE_TS_CONFIG", folder.path().join("ts")),
        &["GPUUtilization", "CPUUtilization"],
    );
    let figures = ["GPUUtilization", "GPUMemoryUsed", "GPUMemoryUtilization"];
    assert_eq!(
        figures.map(|name| scrape.sum(name, &[("DeviceId", "1"), ("Level", "Host")])),
        [85.0, 2048.0, 25.0].map(Some)
    );
}
