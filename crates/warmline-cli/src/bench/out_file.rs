//! `--out`: the file that stores the report of all the starts.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use warmline::__private::report::Report;

use crate::CommandError;

#[derive(Debug)]
pub(super) struct OutFile {
    path: PathBuf,
}

impl OutFile {
    /// Fails now, and not after the last start, if the file can't be written. An earlier file
    /// stays as it is until a start has finished.
    pub(super) fn check(path: &Path) -> Result<Self, CommandError> {
        let out = Self { path: path.into() };
        out.try_writing().map_err(|error| out.cannot_write(&error))?;
        Ok(out)
    }

    fn try_writing(&self) -> io::Result<()> {
        if !self.path.exists() {
            let folder = std::path::absolute(&self.path)?.with_file_name("");
            fs::create_dir_all(&folder)?;
            tempfile::tempfile_in(folder)?;
        } else if self.path.is_file() || self.path.is_dir() {
            File::options().append(true).open(&self.path)?;
        }
        Ok(())
    }

    /// Keeps the finished starts even if we are killed. A pipe gets only the last report, and an
    /// error that lasts is reported at the end.
    pub(super) fn update(&self, report: &Report) {
        if self.path.is_file() || !self.path.exists() {
            let _ = self.finish(report);
        }
    }

    pub(super) fn finish(&self, report: &Report) -> Result<(), CommandError> {
        if report.loads.is_empty() {
            return Ok(());
        }
        fs::write(&self.path, report.to_json()).map_err(|error| self.cannot_write(&error))
    }

    fn cannot_write(&self, error: &io::Error) -> CommandError {
        CommandError::Unusable(format!("cannot write {}: {error}", self.path.display()))
    }
}
