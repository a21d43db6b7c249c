//! What `/proc` says of a Python process: its title, and whether it lacks the hook.

use std::path::Path;

use rustix::io::Errno;
use rustix::process::{Pid, test_kill_process};
use warmline::__private::timeline::{Attribute, Attributes, PROCESS_PID, PROCESS_TITLE};

#[cfg(target_os = "linux")]
use self::linux::parent;
#[cfg(target_os = "linux")]
pub(super) use self::linux::{arguments, interpreters_without};

/// An interpreter that the hook has not reached.
#[derive(Debug)]
pub(super) struct Unhooked {
    pub(super) process: u32,
    pub(super) reason: &'static str,
    /// Whether this is a guess, which a line from the process's hook would disprove.
    pub(super) is_presumed: bool,
}

pub(super) fn is_gone(process: u32) -> bool {
    let id = i32::try_from(process).ok().and_then(Pid::from_raw);
    id.is_none_or(|id| test_kill_process(id) == Err(Errno::SRCH))
}

/// A worker that multiprocessing started is named after its parent, as its own command is `-c`.
pub(super) fn title(
    arguments: &[String],
    parents_arguments: impl FnOnce() -> Option<Vec<String>>,
) -> Option<String> {
    if !is_a_worker(arguments) {
        return own_title(arguments);
    }
    let parent = parents_arguments().filter(|parent| !is_a_worker(parent));
    let owner = parent.and_then(|parent| own_title(&parent));
    Some(format!("worker of {}", owner.or_else(|| own_title(&arguments[..1]))?))
}

fn is_a_worker(arguments: &[String]) -> bool {
    let starts = ["from multiprocessing.spawn import", "from multiprocessing.forkserver import"];
    let is_its_code = |code: &String| starts.iter().any(|start| code.contains(start));
    arguments.windows(2).any(|pair| pair[0] == "-c" && is_its_code(&pair[1]))
}

/// A title that the process gave itself, or its program and script. Further arguments may be secret.
fn own_title(arguments: &[String]) -> Option<String> {
    let file_name = |path: &str| Some(Path::new(path).file_name()?.to_str()?.to_owned());
    let (program, rest) = arguments.split_first()?;
    if rest.iter().all(String::is_empty) && !program.starts_with('/') {
        return Some(program.trim_end().into());
    }
    let program = file_name(program)?;
    let mut rest = rest.iter();
    while let Some(argument) = rest.next() {
        let Some(flags) = argument.strip_prefix('-') else {
            return Some(format!("{program} {}", file_name(argument)?));
        };
        // Flags can be joined to each other and to a value, as in `-uc CODE` or `-mpackage`.
        let Some(at) = flags.find(['c', 'm', 'W', 'X']).filter(|_| !flags.starts_with('-')) else {
            if flags.is_empty() {
                break;
            }
            continue;
        };
        let (flag, joined) = flags[at..].split_at(1);
        let value = if joined.is_empty() { rest.next().map_or("", String::as_str) } else { joined };
        match flag {
            "c" => return Some(format!("{program} -c")),
            "m" => return Some(format!("{program} -m {value}")),
            _ => {}
        }
    }
    Some(program)
}

pub(crate) fn title_of(process: u32) -> Option<String> {
    title(&arguments(process)?, || arguments(parent(process)?))
}

/// The attributes that say which process a step ran in.
pub(crate) fn of_process(process: u32) -> Attributes {
    let mut attributes = Attributes::default();
    attributes.set(PROCESS_PID, Attribute::Integer(process.into()));
    if let Some(title) = title_of(process) {
        attributes.set(PROCESS_TITLE, Attribute::Text(title));
    }
    attributes
}

#[cfg(target_os = "linux")]
mod linux {
    use std::ffi::OsStr;
    use std::path::Path;

    use procfs::process::{Process, StatFlags};

    use super::Unhooked;

    /// An interpreter has run the hook long before it has used this much CPU time.
    const STARTED_AFTER_SECONDS: f64 = 0.3;

    pub(in crate::python) fn arguments(process: u32) -> Option<Vec<String>> {
        let arguments = Process::new(process.try_into().ok()?).ok()?.cmdline().ok()?;
        // A process that has ended has none.
        if arguments.is_empty() { None } else { Some(arguments) }
    }

    pub(super) fn parent(process: u32) -> Option<u32> {
        Process::new(process.try_into().ok()?).ok()?.stat().ok()?.ppid.try_into().ok()
    }

    /// The interpreters below us that seem to run without the hook in `folder`.
    pub(in crate::python) fn interpreters_without(folder: &Path) -> Vec<Unhooked> {
        let processes = crate::watch::recent_descendants().into_iter().flat_map(Process::new);
        processes.filter_map(|process| unhooked(&process, folder)).collect()
    }

    fn unhooked(process: &Process, folder: &Path) -> Option<Unhooked> {
        let stat = process.stat().ok()?;
        // A fork has its parent's hook, and writes no line as it starts.
        let is_a_fork = stat.flags().ok()?.contains(StatFlags::PF_FORKNOEXEC);
        if is_a_fork || !process.exe().ok()?.file_name()?.to_str()?.starts_with("python") {
            return None;
        }
        let found = |reason, is_presumed| {
            Some(Unhooked { process: process.pid.cast_unsigned(), reason, is_presumed })
        };
        let environment = process.environ().ok()?;
        let path = environment.get(OsStr::new("PYTHONPATH"));
        if let Some(path) = path
            && std::env::split_paths(path).all(|entry| entry != folder)
        {
            // A `warmline run` below us puts its hook in the place of ours, and does the warning.
            if std::env::split_paths(path).any(|entry| entry.join("_warmline_hook").is_dir()) {
                return None;
            }
            return found(
                "something replaced PYTHONPATH; add to it, as in /app:$PYTHONPATH",
                false,
            );
        }
        let arguments = process.cmdline().ok()?;
        let mut flags = arguments.iter().skip(1).take_while(|argument| argument.starts_with('-'));
        if flags.any(|flag| flag.len() <= 4 && flag.contains(['I', 'E', 'S'])) {
            return found("Python was started with -I, -E or -S", true);
        }
        let cpu_seconds = (stat.utime + stat.stime) as f64 / procfs::ticks_per_second() as f64;
        if cpu_seconds < STARTED_AFTER_SECONDS {
            return None;
        }
        found(
            "it lacks our PYTHONPATH, has another sitecustomize in front, or is older than 3.8",
            true,
        )
    }
}

#[cfg(not(target_os = "linux"))]
pub(super) fn arguments(_: u32) -> Option<Vec<String>> {
    None
}

#[cfg(not(target_os = "linux"))]
fn parent(_: u32) -> Option<u32> {
    None
}

#[cfg(not(target_os = "linux"))]
pub(super) fn interpreters_without(_: &Path) -> Vec<Unhooked> {
    Vec::new()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_title_has_no_argument_of_the_program() {
        for (arguments, expected) in [
            (&["/v/bin/python3", "-X", "utf8", "/srv/app.py", "--key=1"][..], "python3 app.py"),
            (&["python", "-u", "-m", "uvicorn", "app:app"], "python -m uvicorn"),
            (&["python", "-c", "key = 1"], "python -c"),
            (&["VLLM::Worker_TP0  ", "", ""], "VLLM::Worker_TP0"),
            (&["/usr/bin/python3"], "python3"),
        ] {
            let arguments: Vec<_> = arguments.iter().map(|&argument| argument.into()).collect();
            assert_eq!(own_title(&arguments).as_deref(), Some(expected));
        }
    }

    #[test]
    fn a_spawned_worker_is_named_after_its_parent() {
        let words = |words: &[&str]| Vec::from_iter(words.iter().map(|&word| word.into()));
        let code = "from multiprocessing.spawn import spawn_main; spawn_main(pipe_handle=7)";
        let worker = words(&["/v/bin/python", "-B", "-c", code, "--multiprocessing-fork"]);
        for (parent, expected) in [
            (Some(words(&["python", "/srv/app.py", "SECRET"])), "worker of python app.py"),
            (Some(worker.clone()), "worker of python"),
            (None, "worker of python"),
        ] {
            assert_eq!(title(&worker, || parent).unwrap(), expected);
        }
    }

    #[test]
    fn no_argument_reaches_a_title_however_the_flags_are_joined() {
        for (command, expected) in [
            ("python -cpass SECRET", "python -c"),
            ("python -uc a/SECRET", "python -c"),
            ("python -Ximporttime -mserve SECRET", "python -m serve"),
            ("python - SECRET", "python"),
        ] {
            let arguments = Vec::from_iter(command.split(' ').map(String::from));
            assert_eq!(own_title(&arguments).unwrap(), expected);
        }
    }
}
