//! The loads in the files that a user names: our reports, and servers' logs.

mod copies;
mod file;
mod pipe;

use std::io;
use std::path::{Path, PathBuf};

use warmline::__private::report::Load;
use warmline::__private::timeline::Attribute;

use crate::CommandError;
use crate::logs::Form;
use crate::profile::Candidates;
use copies::DistinctLoads;
use file::{Content, say, unreadable};

const MAX_FILES: usize = 10_000;
const MAX_FOLDER_DEPTH: usize = 8;

/// The loads in reports, logs and folders of them, oldest first in each. `-` is standard input, and
/// `profile` is a profile's name or file. A start that was saved twice counts once.
pub(crate) fn loads_in(
    paths: &[PathBuf],
    profile: Option<&str>,
) -> Result<Vec<Load>, CommandError> {
    read_all(&files_in(paths)?, &Candidates::new(profile)?, None, false)
}

/// As [`loads_in`]. If there are none, it says what was looked for and fails with a finding.
fn some_loads_in(
    paths: &[PathBuf],
    profile: Option<&str>,
    form: Option<Form>,
) -> Result<Vec<Load>, CommandError> {
    some(read_all(&files_in(paths)?, &Candidates::new(profile)?, form, true)?)
}

pub(crate) fn some_loads(path: &Path, profile: Option<&str>) -> Result<Vec<Load>, CommandError> {
    some_loads_in(&[path.into()], profile, None)
}

/// As [`some_loads_in`]. If the input is one pipe, `on_pause` gets the loads that are over while it
/// stays open, and Ctrl-C ends it.
pub(crate) fn follow(
    paths: &[PathBuf],
    profile: Option<&str>,
    form: Option<Form>,
    on_pause: &mut dyn FnMut(&[Load]),
) -> Result<Vec<Load>, CommandError> {
    let path = match paths {
        [path] if pipe::may_never_end(path) => path,
        _ => return some_loads_in(paths, profile, form),
    };
    let candidates = Candidates::new(profile)?;
    let pipe = pipe::Pipe::reading(file::open(path)?).map_err(|error| unreadable(path, &error))?;
    let Content { loads, if_none } = file::read(path, pipe, &candidates, form, on_pause)?;
    if loads.is_empty() {
        say(path, &if_none);
    }
    some(loads)
}

fn some(loads: Vec<Load>) -> Result<Vec<Load>, CommandError> {
    if loads.is_empty() { Err(CommandError::Finding) } else { Ok(loads) }
}

fn read_all(
    files: &[PathBuf],
    candidates: &Candidates,
    form: Option<Form>,
    explains: bool,
) -> Result<Vec<Load>, CommandError> {
    let mut all = DistinctLoads::default();
    for path in files {
        let text =
            crate::logs::decoded(file::open(path)?).map_err(|error| unreadable(path, &error))?;
        let Content { mut loads, if_none } = file::read(path, text, candidates, form, &mut |_| {})?;
        if files.len() > 1 {
            if loads.is_empty() {
                say(path, "it has no start-up");
            }
            for root in loads.iter_mut().filter_map(|load| load.spans.first_mut()) {
                root.attributes.set("file", Attribute::Text(file::name(path)));
            }
        } else if loads.is_empty() && explains {
            say(path, &if_none);
        }
        let copies = all.add(loads);
        if copies > 0 {
            let loads = crate::count(copies, "load");
            say(path, &format!("it shares {loads} with an earlier file; each counts once"));
        }
    }
    Ok(all.into_loads())
}

/// The paths, with each folder replaced by its files.
fn files_in(paths: &[PathBuf]) -> Result<Vec<PathBuf>, CommandError> {
    let mut files = Vec::new();
    for path in paths {
        if path == "-" || !path.is_dir() {
            files.push(path.clone());
            continue;
        }
        let before = files.len();
        add_folder(path, 0, &mut files).map_err(|error| unreadable(path, &error))?;
        if files.len() == before {
            say(path, "this folder has no files");
        }
    }
    Ok(files)
}

fn add_folder(folder: &Path, depth: usize, files: &mut Vec<PathBuf>) -> io::Result<()> {
    let mut entries = folder.read_dir()?.collect::<io::Result<Vec<_>>>()?;
    entries.retain(|entry| !entry.file_name().as_encoded_bytes().starts_with(b"."));
    entries.sort_by_key(std::fs::DirEntry::file_name);
    for entry in entries {
        // A link to a file is read, as the kubelet's are. One to a folder could lead in a circle.
        if entry.file_type()?.is_dir() && depth < MAX_FOLDER_DEPTH {
            add_folder(&entry.path(), depth + 1, files)?;
        } else if entry.path().is_file() {
            files.push(entry.path());
        }
        if files.len() > MAX_FILES {
            return Err(io::Error::other(format!("it has over {MAX_FILES} files")));
        }
    }
    Ok(())
}
