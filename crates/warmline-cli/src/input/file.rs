//! One file: a report, or else a log.

use std::fs::File;
use std::io::{self, IsTerminal, Read, Write};
use std::path::Path;

use warmline::__private::report::{Load, Report};
use warmline::__private::text::one_line;

use super::pipe::IgnoringPauses;
use crate::CommandError;
use crate::logs;
use crate::profile::{Candidates, Profile};

const MAX_REPORT_BYTES: u64 = 256 << 20;
/// How many lines of a tool's remarks may come before a report, as with `kubectl exec 2>&1`.
const MAX_REMARKS: usize = 8;

pub(super) struct Content {
    pub(super) loads: Vec<Load>,
    /// What to say if there are none.
    pub(super) if_none: String,
}

pub(super) fn read(
    path: &Path,
    mut text: impl Read,
    candidates: &Candidates,
    form: Option<logs::Form>,
    on_pause: &mut dyn FnMut(&[Load]),
) -> Result<Content, CommandError> {
    let unusable = |error| unreadable(path, &error);
    let head = logs::head(&mut text).map_err(unusable)?;
    if head.is_empty() {
        return Ok(Content { loads: Vec::new(), if_none: "it is empty".into() });
    }
    if matches!(head[..], [1..0x80, 0, 1..0x80, 0, ..] | [0, 1..0x80, 0, 1..0x80, ..]) {
        let if_none = "it looks like UTF-16 with no byte-order mark; convert it with iconv".into();
        return Ok(Content { loads: Vec::new(), if_none });
    }
    if let Some(start) = report_start(&head) {
        if path.metadata().is_ok_and(|file| file.len() > MAX_REPORT_BYTES) {
            return Err(unusable(too_large()));
        }
        let loads = read_report(head[start..].chain(text)).map_err(unusable)?;
        return Ok(Content { loads, if_none: "the report has no load in it".into() });
    }
    let logs::LogContents { loads, servers, warnings } =
        logs::follow(head.chain(text), candidates, form, on_pause).map_err(unusable)?;
    warnings.iter().for_each(|warning| say(path, warning));
    let if_none =
        if loads.is_empty() { what_was_sought(candidates, &servers) } else { String::new() };
    Ok(Content { loads, if_none })
}

pub(super) fn name(path: &Path) -> String {
    if path == "-" { "standard input".into() } else { one_line(&path.to_string_lossy()).into() }
}

pub(super) fn say(path: &Path, message: &str) {
    let _ = writeln!(io::stderr(), "warmline: {}: {message}", name(path));
}

pub(super) fn unreadable(path: &Path, error: &io::Error) -> CommandError {
    CommandError::Unusable(format!("cannot read {}: {error}", name(path)))
}

pub(super) fn open(path: &Path) -> Result<Box<dyn Read + Send>, CommandError> {
    if path != "-" {
        return Ok(Box::new(File::open(path).map_err(|error| unreadable(path, &error))?));
    }
    if io::stdin().is_terminal() {
        let error = io::Error::other("it is a terminal; pipe a log in, or name a file");
        return Err(unreadable(path, &error));
    }
    Ok(Box::new(io::stdin()))
}

/// Where a report begins in `head`. A log can be JSON too, but its records have other keys.
fn report_start(head: &[u8]) -> Option<usize> {
    let line_starts = memchr::memchr_iter(b'\n', head).map(|end| end + 1).take(MAX_REMARKS);
    let is_json = |&start: &usize| head[start..].trim_ascii_start().starts_with(b"{");
    let start = std::iter::once(0).chain(line_starts).find(is_json)?;
    let json = &head[start..head.len().min(start + 4096)];
    let first_key = json.trim_ascii_start().get(1..)?.trim_ascii_start();
    let keys: [&[u8]; 2] = [br#""format""#, br#""loads""#];
    let has_both = keys.iter().all(|key| memchr::memmem::find(json, key).is_some());
    let begins_so = start == 0 && keys.iter().any(|key| first_key.starts_with(key));
    (has_both || begins_so).then_some(start)
}

fn read_report(file: impl Read) -> io::Result<Vec<Load>> {
    let mut file = IgnoringPauses(file).take(MAX_REPORT_BYTES + 1);
    let report = Report::from_reader(&mut file);
    if file.limit() == 0 {
        return Err(too_large());
    }
    match report {
        Ok(report) => Ok(report.loads),
        Err(error) if error.is_io() => Err(error.into()),
        Err(error) => {
            Err(io::Error::other(format!("not a valid report: {}", one_line(&error.to_string()))))
        }
    }
}

fn too_large() -> io::Error {
    io::Error::other(format!("this report is over {} MiB", MAX_REPORT_BYTES >> 20))
}

fn what_was_sought(candidates: &Candidates, recognised: &[String]) -> String {
    let is_recognised = |profile: &Profile| recognised.contains(&profile.name);
    let profiles = candidates
        .all()
        .into_iter()
        .filter(|profile| recognised.is_empty() || is_recognised(profile));
    let lines = profiles.map(|profile| {
        let first_step = profile
            .steps
            .iter()
            .filter(|step| !step.optional)
            .map(|step| &step.begin)
            .find(|begin| !begin.is_empty());
        let markers =
            [Some(&profile.start), first_step].into_iter().flatten().filter(|m| !m.is_empty());
        let mut markers = Vec::from_iter(markers.map(|marker| format!("`{}`", marker.example())));
        markers.dedup();
        format!("  {:16}  {}\n", profile.name, markers.join(" or "))
    });
    let advice = match recognised {
        [] => "For another server, write a profile and name it with --profile.",
        _ => "The start may have been rotated away, or be in the log of a previous container.",
    };
    format!("no start-up found. Looked for lines such as:\n{}{advice}", lines.collect::<String>())
}
