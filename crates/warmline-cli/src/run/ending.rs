//! How the server's process ended, and why.

use rustix::process::Signal;
use warmline::__private::timeline::{Ending, Outcome};

use super::probe::ReadyProbe;
use super::process::Exit;
use crate::cause::ProcessExit;
use crate::supervisor::Supervisor;

/// The ending of the loads that `exit` cuts short. With `quotes_last_lines`, the reason is the
/// server's last output if no error stands out.
pub(super) fn ending(
    exit: &Exit,
    supervisor: &Supervisor,
    quotes_last_lines: bool,
    probe: Option<&ReadyProbe>,
) -> Ending {
    let cause = |death| supervisor.loads().cause(death, quotes_last_lines);
    // A wrapping shell reports its command's signal as the status 128 + N.
    let is_by = |signal: Signal| i32::from(exit.status()) == 128 + signal.as_raw();
    let death = if [Signal::KILL, Signal::TERM].into_iter().any(is_by) {
        ProcessExit::Killed
    } else if [Signal::SEGV, Signal::BUS, Signal::ILL, Signal::FPE].into_iter().any(is_by) {
        ProcessExit::Faulted
    } else {
        ProcessExit::Failed
    };
    let (outcome, mut reason) = match exit.told_to_stop_by {
        Some(signal) => (Outcome::Cancelled, format!("stopped by {signal}")),
        // The reason counts only for a load that this exit fails.
        None if exit.status() == 0 => {
            return Ending { outcome: Outcome::Ok, reason: cause(ProcessExit::Succeeded) };
        }
        None => (
            Outcome::Error,
            cause(death).map_or(exit.to_string(), |cause| format!("{exit}: {cause}")),
        ),
    };
    if let Some(refusal) = probe.and_then(ReadyProbe::refusal) {
        reason += &format!("; {refusal}");
    }
    Ending::because(outcome, reason)
}
