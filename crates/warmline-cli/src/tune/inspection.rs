//! A look at a server that has just got ready: its processes, its memory and its answers.

use std::time::{Duration, Instant};

use super::findings::Inspection;
use crate::run::RequestSender;

const FEWEST_REQUESTS: usize = 3;
const MOST_REQUESTS: usize = 9;
/// After this long, no more than `FEWEST_REQUESTS` are sent.
const ASKING_TIME: Duration = Duration::from_secs(3);

/// Repeats `--request`, and then reads `processes`. An error says how a request failed.
pub(super) fn inspect(
    processes: &[i32],
    sender: Option<&RequestSender>,
    must_give_up: impl Fn() -> bool,
) -> Result<Inspection, String> {
    let mut inspection = Inspection::default();
    let began = Instant::now();
    while let Some(sender) = sender
        && inspection.answers.len() < MOST_REQUESTS
        && (inspection.answers.len() < FEWEST_REQUESTS || began.elapsed() < ASKING_TIME)
    {
        let asked = Instant::now();
        let answer = sender.ask(&must_give_up).map_err(|how| format!("a later --request {how}"))?;
        inspection.answers.push(answer);
        inspection.request_seconds.push(asked.elapsed().as_secs_f64());
    }
    add_processes(&mut inspection, processes);
    Ok(inspection)
}

#[cfg(target_os = "linux")]
fn add_processes(inspection: &mut Inspection, processes: &[i32]) {
    use procfs::process::Process;

    let warmline = std::env::current_exe().ok();
    let all = processes.iter().copied().flat_map(Process::new);
    for process in all.filter(|process| process.exe().ok() != warmline) {
        inspection.command_lines.extend(process.cmdline());
        // A page that several processes share counts once in the sum of their `Pss`.
        let maps = process.smaps_rollup().map(|rollup| rollup.memory_map_rollup.0);
        if let Some(bytes) = maps.iter().flatten().find_map(|map| map.extension.map.get("Pss")) {
            *inspection.memory_bytes.get_or_insert(0) += bytes;
        }
    }
}

#[cfg(not(target_os = "linux"))]
fn add_processes(_: &mut Inspection, _: &[i32]) {}
