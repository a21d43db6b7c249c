//! `--out`: the one folder that `tune` writes to.

use std::cell::Cell;
use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use super::output::{FILES, START_SCRIPT, Tuned, WARMLINE};
use crate::CommandError;
use crate::bench::remove_login;

pub(super) const DEFAULT: &str = "warmline-tune";
pub(super) const CACHES: &str = "caches";
const BYTECODE: &str = "bytecode";
const SCRATCH: &str = "scratch";

#[derive(Debug)]
pub(super) struct OutFolder {
    path: PathBuf,
    _lock: File,
    has_results: Cell<bool>,
}

impl OutFolder {
    /// The first of `warmline-tune`, `warmline-tune-2` and so on that has no result yet.
    pub(super) fn next_default() -> PathBuf {
        let mut path = PathBuf::from(DEFAULT);
        let mut number = 1;
        while taken_name(&path).is_some() {
            number += 1;
            path = format!("{DEFAULT}-{number}").into();
        }
        path
    }

    /// Locks the folder. An earlier result is never replaced, as a server may be running from it.
    pub(super) fn claim(path: &Path) -> Result<Self, CommandError> {
        Self::try_claim(path).map_err(|error| cannot_write(path, &error))
    }

    fn try_claim(path: &Path) -> io::Result<Self> {
        fs::create_dir_all(path)?;
        let path = path.canonicalize()?;
        if path.to_str().is_none_or(|text| text.contains(char::is_control)) {
            return Err(io::Error::other("its name is not plain text"));
        }
        let lock = File::open(&path)?;
        lock.try_lock().map_err(|_| io::Error::other("another tune is using it"))?;
        if let Some(name) = taken_name(&path) {
            let why = format!("it has a `{name}` already; remove that, or choose another folder");
            return Err(io::Error::other(why));
        }
        fs::create_dir(path.join(SCRATCH))?;
        Ok(Self { path, _lock: lock, has_results: Cell::new(false) })
    }

    pub(super) fn cannot_write(&self, error: &io::Error) -> CommandError {
        cannot_write(&self.path, error)
    }

    pub(super) fn path(&self) -> &Path {
        &self.path
    }

    pub(super) fn bytecode(&self) -> PathBuf {
        self.path.join(BYTECODE)
    }

    pub(super) fn caches(&self) -> PathBuf {
        self.path.join(CACHES)
    }

    /// The folder for one start. Its path is always the same, as some caches' keys hold theirs.
    pub(super) fn empty_scratch(&self) -> io::Result<PathBuf> {
        let scratch = self.path.join(SCRATCH);
        remove(&scratch)?;
        fs::create_dir(&scratch).map(|()| scratch)
    }

    /// Writes the results, and removes all that they don't use.
    pub(super) fn keep(&self, tuned: &Tuned<'_>) -> io::Result<()> {
        remove_login(&self.caches());
        let caches = fs::read_dir(self.caches())?.flatten().map(|entry| entry.path());
        for folder in caches.chain([self.bytecode()]).filter(|folder| !tuned.uses(folder)) {
            remove(&folder)?;
        }
        let _ = fs::remove_dir(self.caches());
        for (name, text) in FILES.iter().zip(tuned.files()) {
            fs::write(self.path.join(name), text)?;
        }
        fs::set_permissions(self.path.join(START_SCRIPT), PermissionsExt::from_mode(0o755))?;
        if let Some(warmline) = tuned.wrapper() {
            fs::copy(warmline, self.path.join(WARMLINE))?;
        }
        self.has_results.set(true);
        Ok(())
    }
}

impl Drop for OutFolder {
    fn drop(&mut self) {
        let _ = remove(&self.path.join(SCRATCH));
        if !self.has_results.get() {
            for name in our_names() {
                let _ = remove(&self.path.join(name));
            }
        }
    }
}

fn our_names() -> impl Iterator<Item = &'static str> {
    [BYTECODE, CACHES, SCRATCH, WARMLINE].into_iter().chain(FILES)
}

fn taken_name(folder: &Path) -> Option<&'static str> {
    our_names().find(|name| folder.join(name).symlink_metadata().is_ok())
}

fn remove(path: &Path) -> io::Result<()> {
    let removed = if path.is_dir() { fs::remove_dir_all(path) } else { fs::remove_file(path) };
    match removed {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
        removed => removed,
    }
}

fn cannot_write(path: &Path, error: &io::Error) -> CommandError {
    CommandError::Unusable(format!("cannot write to --out {}: {error}", path.display()))
}
