//! Where a load is, or was stuck, in words.

use std::fmt::Write;
use std::time::Duration;

use super::explain::size;
use crate::text::one_line;
use crate::timeline::{
    Frame, Outcome, PROCESS_TITLE, ProcessState, Progress, ROOT, Stall, Timeline,
};

/// How many frames are shown, not counting those that are [plumbing](Frame::is_plumbing).
const SHOWN_FRAMES: usize = 3;
const SHOWN_PROCESSES: usize = 3;
const SHOWN_STEPS: usize = 3;

/// What is printed when a load has stayed in one place.
pub fn stall_block(load: &Timeline) -> String {
    let Some(stall) = load.whereabouts.current_stall() else { return String::new() };
    let mut lines = vec![("process", name(&stall.process))];
    for (place, frame) in top_of_stack(&stall.process).into_iter().enumerate() {
        lines.push((if place == 0 { "in" } else { "from" }, frame.to_string()));
    }
    lines.extend(stall.process.waits_on.clone().map(|wait| ("waits on", wait)));
    lines.push(("shows", signs_of_progress(stall)));
    let others = load.whereabouts.processes.iter().filter(|other| other.pid != stall.process.pid);
    lines.extend(others.take(SHOWN_PROCESSES).map(|other| ("also", place(other))));

    let mut block = format!("warmline: {} is {}\n", one_line(&load.model), stall_heading(stall));
    for (label, words) in lines {
        let _ = writeln!(block, "  {label:8}  {}", one_line(&words));
    }
    block
}

/// As in "blocked, in one place for 20 s".
pub fn stall_heading(stall: &Stall) -> String {
    let verdict = match stall.verdict {
        Progress::Progressing => "progressing, in one place",
        Progress::Busy => "busy in one place",
        Progress::Blocked => "blocked, in one place",
    };
    format!("{verdict} for {:.0} s", stall.seconds)
}

pub fn signs_of_progress(stall: &Stall) -> String {
    let cpu = match stall.verdict {
        _ if stall.cores >= 0.005 => format!("{:.2} cores", stall.cores),
        Progress::Busy => "little CPU".into(),
        _ => "no CPU".into(),
    };
    match stall.bytes_per_second {
        rate @ 1.0.. => format!("{cpu}, and bytes moving at {}/s", size(rate)),
        _ => format!("{cpu}, and no bytes moving"),
    }
}

pub fn name(process: &ProcessState) -> String {
    format!("{} (pid {})", process.title, process.pid)
}

/// A process, its innermost function that is not plumbing, and its wait.
pub fn place(process: &ProcessState) -> String {
    let mut words = name(process);
    if let Some(frame) = process.stack.iter().find(|frame| !frame.is_plumbing) {
        let _ = write!(words, " in {frame}");
    }
    if let Some(wait) = &process.waits_on {
        let _ = write!(words, ", waiting on {wait}");
    }
    words
}

/// The innermost frames, and the program's own if they are all a library's.
fn top_of_stack(process: &ProcessState) -> Vec<&Frame> {
    let plumbing = process.stack.iter().take_while(|frame| frame.is_plumbing).count();
    let (top, rest) = process.stack.split_at(process.stack.len().min(plumbing + SHOWN_FRAMES));
    let is_the_programs = |frame: &&Frame| !frame.is_plumbing && !frame.file.contains("-packages/");
    let has_the_programs = top.iter().any(|frame| is_the_programs(&frame));
    top.iter().chain(rest.iter().find(is_the_programs).filter(|_| !has_the_programs)).collect()
}

/// The labelled lines below a waterfall: its stalls, and where a load that is not ready was.
pub(super) fn remarks(load: &Timeline) -> Vec<(&'static str, String)> {
    let mut remarks = Vec::new();
    for stall in
        load.whereabouts.stalls.iter().filter(|stall| stall.verdict != Progress::Progressing)
    {
        let (heading, place) = (stall_heading(stall), place(&stall.process));
        remarks.push(("stall", format!("{heading} from {:.0} s: {place}", stall.start)));
    }
    // A failed load gets no `last seen` line, which would only show the process exiting.
    if matches!(load.root().ending.outcome, Outcome::Cancelled | Outcome::Incomplete) {
        let label = if load.root().end.is_some() { "last seen" } else { "now" };
        let is_shown_as_stall = load
            .whereabouts
            .current_stall()
            .is_some_and(|stall| stall.verdict != Progress::Progressing);
        let processes = load
            .whereabouts
            .processes
            .iter()
            .take(1 + SHOWN_PROCESSES)
            .skip(is_shown_as_stall.into());
        remarks.extend(processes.map(|process| (label, place(process))));
    }
    remarks
}

/// A line for each innermost step that is under way, or else for where the load is.
pub fn open_steps(load: &Timeline, now: Duration) -> Vec<String> {
    let spans = load.spans();
    let mut lines = Vec::new();
    let is_open = |&index: &usize| spans[index].end.is_none();
    for (index, children) in load.children().iter().enumerate().skip(1) {
        if !is_open(&index) || children.iter().any(is_open) {
            continue;
        }
        let path = std::iter::once(index).chain(load.ancestors(index)).filter(|&step| step != ROOT);
        let mut names = Vec::from_iter(path.take(SHOWN_STEPS).map(|step| &*spans[step].name));
        names.reverse();
        let title = load.inherited(index, PROCESS_TITLE).map(|title| format!("{title}: "));
        let mut words = vec![title.unwrap_or_default() + &names.join(" › ")];
        words.extend(
            super::explain::what(&spans[index], spans[index].length(now)).into_iter().skip(1),
        );
        lines.push(one_line(&words.join(", ")).into_owned());
    }
    if lines.is_empty() {
        lines
            .extend(load.whereabouts.processes.first().map(|first| one_line(&place(first)).into()));
    }
    lines.dedup();
    lines.truncate(1 + SHOWN_PROCESSES);
    lines
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_stall_shows_the_top_of_the_stack_and_the_programs_own_frame() {
        let frame = |function: &str, file: &str| Frame {
            function: function.into(),
            file: file.into(),
            line: 7,
            is_plumbing: file.ends_with("socket.py"),
        };
        let mut stack = vec![frame("readinto", "/usr/lib/python3.12/socket.py")];
        stack.extend(["a", "b", "c", "d"].map(|name| frame(name, "/v/site-packages/hub/get.py")));
        stack.push(frame("load\x1b", "/srv/app.py"));
        let waits_on = Some("the peer 10.0.0.1:443".into());
        let process = ProcessState { pid: 12, title: "python app.py".into(), waits_on, stack };
        let mut load = Timeline::of("chat");
        load.whereabouts.stalls.push(Stall {
            verdict: Progress::Blocked,
            start: 3.0,
            seconds: 20.2,
            is_over: false,
            cores: 0.0,
            bytes_per_second: 0.0,
            process,
        });
        assert_eq!(
            stall_block(&load),
            r"warmline: chat is blocked, in one place for 20 s
  process   python app.py (pid 12)
  in        readinto (socket.py:7)
  from      a (hub/get.py:7)
  from      b (hub/get.py:7)
  from      c (hub/get.py:7)
  from      load\u{1b} (app.py:7)
  waits on  the peer 10.0.0.1:443
  shows     no CPU, and no bytes moving
"
        );
    }
}
