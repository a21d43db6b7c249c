//! The GPUs' memory, which a driver may free some time after its process has gone.

use std::process::Command;
use std::time::{Duration, Instant};

use super::StopReason;
use super::interrupt::Interrupt;
use super::progress::BenchProgress;

/// How much a desktop's own use of GPU memory varies.
const SLACK_MIB: u64 = 256;
const TIMEOUT: Duration = Duration::from_secs(60);
const POLL: Duration = Duration::from_millis(250);

#[derive(Debug)]
pub(super) struct GpuMemory {
    used_by_others: u64,
}

impl GpuMemory {
    /// Notes the memory in use before the first start. `None` with no NVIDIA driver.
    pub(super) fn of_machine() -> Option<Self> {
        Some(Self { used_by_others: used_mib()? })
    }

    pub(super) fn wait_until_free(
        &mut self,
        interrupt: &Interrupt,
        progress: &BenchProgress,
    ) -> Result<(), StopReason> {
        let began = Instant::now();
        while let Some(used) = used_mib().filter(|used| *used > self.used_by_others + SLACK_MIB) {
            interrupt.check()?;
            if began.elapsed() > TIMEOUT {
                progress.say(
                    "more GPU memory is in use than at first; taking it for another program's",
                );
                self.used_by_others = used;
            }
            std::thread::sleep(POLL);
        }
        Ok(())
    }
}

fn used_mib() -> Option<u64> {
    let query = ["--query-gpu=memory.used", "--format=csv,noheader,nounits"];
    let answer = Command::new("nvidia-smi").args(query).output().ok()?;
    let lines = String::from_utf8_lossy(&answer.stdout);
    answer.status.success().then(|| lines.lines().flat_map(|line| line.trim().parse::<u64>()).sum())
}
