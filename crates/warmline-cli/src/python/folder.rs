//! The folder that holds the hook's source and its switches, and the file that it writes to.

use std::ffi::OsString;
use std::fs::{self, File, Permissions};
use std::io::{self, ErrorKind, Read, Write};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::Path;
use std::time::{Duration, Instant};

use tempfile::NamedTempFile;

use crate::private_folder::{self, PrivateFolder};

macro_rules! package {
    ($($name:literal),*) => {
        [$((
            concat!("_warmline_hook/", $name, ".py"),
            include_str!(concat!("../../hook/_warmline_hook/", $name, ".py")),
        )),*]
    };
}

const PACKAGE: [(&str, &str); 15] = package![
    "__init__",
    "buffering",
    "calls",
    "channel",
    "collection",
    "errors",
    "facts",
    "imports",
    "monitoring",
    "path",
    "reporting",
    "steps",
    "table",
    "watching",
    "wrapping"
];
const STARTER: &str = include_str!("../../hook/sitecustomize.py");
const STARTER_NAMES: [&str; 3] = ["sitecustomize.py", "usercustomize.py", "opentelemetry.py"];

const PREFIX: &str = "warmline-python-";
const STEPS: &str = "steps";
/// A file that has grown past this is replaced with an empty one.
const MAX_FILE_BYTES: u64 = 4 << 20;
/// A cleaner that goes by age takes the source, and leaves the file of steps.
const BETWEEN_INSPECTIONS: Duration = Duration::from_secs(30);

/// An empty file, whose being there tells the hook something.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum HookFlag {
    Loading,
    PauseGc,
    FlushAlways,
    FlushIfTagged,
    HidePath,
    EmptyEntry,
}

impl HookFlag {
    fn file_name(self) -> &'static str {
        match self {
            Self::Loading => "loading",
            Self::PauseGc => "pause-gc",
            Self::FlushAlways => "flush-always",
            Self::FlushIfTagged => "flush-if-tagged",
            Self::HidePath => "hide-path",
            Self::EmptyEntry => "empty-entry",
        }
    }
}

#[derive(Debug)]
pub(super) struct Folder {
    outer: PrivateFolder,
    switches: Vec<HookFlag>,
    steps: Tail,
    /// A line may still reach it from a process that had just opened it.
    replaced: Option<Tail>,
    inspected: Instant,
}

impl Folder {
    pub(super) fn new() -> io::Result<Self> {
        let (outer, steps) = PrivateFolder::with(PREFIX, |outer| {
            std::env::join_paths([outer.entry()]).map_err(io::Error::other)?;
            write_source(outer.entry(), write_unseen)?;
            Tail::create(outer.entry())
        })?;
        Ok(Self { outer, switches: Vec::new(), steps, replaced: None, inspected: Instant::now() })
    }

    pub(super) fn path(&self) -> &Path {
        self.outer.entry()
    }

    /// The child's `PYTHONPATH`: this folder, then ours less the hook of any `warmline run` above.
    pub(super) fn python_path(&self) -> OsString {
        let mut joined = OsString::from(self.path());
        let inherited = std::env::var_os("PYTHONPATH").unwrap_or_default();
        // An empty entry would add the working directory.
        if inherited.is_empty() {
            return joined;
        }
        for entry in std::env::split_paths(&inherited) {
            if !entry.join("_warmline_hook").is_dir() {
                joined.push(":");
                joined.push(entry);
            }
        }
        joined
    }

    pub(super) fn set(&mut self, switch: HookFlag, is_on: bool) -> io::Result<()> {
        if self.switches.contains(&switch) == is_on {
            return Ok(());
        }
        let file = self.path().join(switch.file_name());
        let changed = if is_on {
            self.switches.push(switch);
            write_if_missing(&file, "")
        } else {
            self.switches.retain(|other| *other != switch);
            fs::remove_file(file)
        };
        // What has been cleaned away is put right by `restore`.
        changed
            .or_else(|error| if error.kind() == ErrorKind::NotFound { Ok(()) } else { Err(error) })
    }

    /// Puts back what has been cleaned away. Returns whether the file of steps was among it.
    pub(super) fn restore(&mut self) -> io::Result<bool> {
        let is_deleted = self.steps.file.metadata()?.nlink() == 0;
        if !is_deleted && self.inspected.elapsed() < BETWEEN_INSPECTIONS {
            return Ok(false);
        }
        self.inspected = Instant::now();
        make_folder(self.outer.path(), private_folder::MODE)?;
        write_source(self.path(), write_if_missing)?;
        if is_deleted {
            let empty = Tail::create(self.path())?;
            self.replaced = Some(std::mem::replace(&mut self.steps, empty));
        }
        for switch in &self.switches {
            write_if_missing(&self.path().join(switch.file_name()), "")?;
        }
        Ok(is_deleted)
    }

    /// The whole lines that have been written since the last call.
    pub(super) fn new_lines(&mut self) -> Vec<u8> {
        let mut lines = self.replaced.take().map(|mut old| old.new_lines()).unwrap_or_default();
        lines.append(&mut self.steps.new_lines());
        if self.steps.bytes_read > MAX_FILE_BYTES
            && let Ok(empty) = Tail::create(self.path())
        {
            let mut old = std::mem::replace(&mut self.steps, empty);
            lines.append(&mut old.new_lines());
            self.replaced = Some(old);
        }
        lines
    }
}

fn write_source(path: &Path, write: fn(&Path, &str) -> io::Result<()>) -> io::Result<()> {
    make_folder(path, 0o755)?;
    make_folder(&path.join("_warmline_hook"), 0o755)?;
    let starters = STARTER_NAMES.map(|name| (name, STARTER));
    for (name, source) in PACKAGE.into_iter().chain(starters) {
        write(&path.join(name), source)?;
    }
    Ok(())
}

fn make_folder(path: &Path, mode: u32) -> io::Result<()> {
    if let Err(error) = fs::create_dir(path) {
        // Once it has been cleaned away, another user can make a folder of this name.
        let is_ours = |found: fs::Metadata| {
            found.is_dir() && found.uid() == rustix::process::geteuid().as_raw()
        };
        if !fs::symlink_metadata(path).is_ok_and(is_ours) {
            return Err(error);
        }
    }
    fs::set_permissions(path, Permissions::from_mode(mode))
}

/// For a folder that nobody is reading yet.
fn write_unseen(path: &Path, text: &str) -> io::Result<()> {
    let mut file = File::create_new(path)?;
    file.write_all(text.as_bytes())?;
    file.set_permissions(Permissions::from_mode(0o644))
}

fn write_if_missing(path: &Path, text: &str) -> io::Result<()> {
    if path.exists() { Ok(()) } else { write_whole(path, text, 0o644).map(drop) }
}

/// Nobody sees the file before it has its text and its mode.
fn write_whole(path: &Path, text: &str, mode: u32) -> io::Result<File> {
    let mut file = NamedTempFile::new_in(path.parent().unwrap_or(path))?;
    file.write_all(text.as_bytes())?;
    file.as_file().set_permissions(Permissions::from_mode(mode))?;
    Ok(file.persist(path)?)
}

#[derive(Debug)]
struct Tail {
    file: File,
    bytes_read: u64,
    unfinished_line: Vec<u8>,
}

impl Tail {
    fn create(folder: &Path) -> io::Result<Self> {
        let file = write_whole(&folder.join(STEPS), "", 0o622)?;
        Ok(Self { file, bytes_read: 0, unfinished_line: Vec::new() })
    }

    fn new_lines(&mut self) -> Vec<u8> {
        let mut text = std::mem::take(&mut self.unfinished_line);
        // What could not be read now is read next time.
        self.bytes_read += self.file.read_to_end(&mut text).unwrap_or(0) as u64;
        let whole = memchr::memrchr(b'\n', &text).map_or(0, |last| last + 1);
        self.unfinished_line = text.split_off(whole);
        text
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_line_is_lost_when_the_file_is_replaced() {
        let mut folder = Folder::new().unwrap();
        let path = folder.path().join(STEPS);
        let open = || File::options().append(true).open(&path).unwrap();
        let mut slow_writer = open();
        open().write_all(&b"1\n".repeat(MAX_FILE_BYTES as usize)).unwrap();
        assert_eq!(folder.new_lines().len() as u64, 2 * MAX_FILE_BYTES);
        assert_eq!(fs::metadata(&path).unwrap().len(), 0);

        slow_writer.write_all(b"2\n").unwrap();
        open().write_all(b"3\n4").unwrap();
        assert_eq!(folder.new_lines(), b"2\n3\n");
        open().write_all(b"\n").unwrap();
        assert_eq!(folder.new_lines(), b"4\n");
    }

    #[test]
    fn a_link_in_the_place_of_a_cleaned_folder_is_not_followed() {
        let (mut folder, elsewhere) = (Folder::new().unwrap(), tempfile::tempdir().unwrap());
        fs::remove_dir_all(folder.outer.path()).unwrap();
        std::os::unix::fs::symlink(elsewhere.path(), folder.outer.path()).unwrap();
        assert!(folder.restore().is_err());
        assert_eq!(fs::read_dir(elsewhere.path()).unwrap().count(), 0);
    }
}
