//! A log file that is rotated as TorchServe's are: daily and at 100 MB, compressed, keeping five.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use flate2::Compression;
use flate2::write::GzEncoder;
use jiff::civil::Date;

const MAX_BYTES: u64 = 100 << 20;
const KEPT: usize = 5;
/// A bound for a file system whose inode numbers are not stable.
const MAX_REOPENS: usize = 100;

#[derive(Debug)]
pub(super) struct RotatingFile {
    pub(super) path: PathBuf,
    file: Option<File>,
    max_bytes: u64,
    /// The size at which rotating this file last failed. The next try is `max_bytes` later.
    stuck_at: u64,
    day: Option<Date>,
}

impl RotatingFile {
    pub(super) fn new(path: PathBuf) -> Self {
        Self { path, file: None, max_bytes: MAX_BYTES, stuck_at: 0, day: None }
    }

    /// Opens the file unless it is open. Every write calls this, so logging resumes once a broken
    /// folder is mended.
    pub(super) fn open(&mut self) -> io::Result<&mut File> {
        let file = match self.file.take() {
            Some(file) => file,
            None => {
                self.path.parent().map(fs::create_dir_all).transpose()?;
                File::options().create(true).append(true).open(&self.path)?
            }
        };
        Ok(self.file.insert(file))
    }

    /// Appends whole lines, even if rotating fails. The inner error is the rotation's.
    pub(super) fn append(&mut self, lines: &str, today: Date) -> io::Result<io::Result<()>> {
        let appended = self.append_in_turn(lines, today);
        if let Some(file) = &self.file {
            set_lock(file, false);
        }
        appended
    }

    fn append_in_turn(&mut self, lines: &str, today: Date) -> io::Result<io::Result<()>> {
        let bytes = self.take_turn()?.metadata()?.len();
        let is_new_day = self.day.replace(today).is_some_and(|day| day != today);
        let mut rotated = Ok(());
        if bytes > 0 && (is_new_day || bytes >= self.stuck_at + self.max_bytes) {
            rotated = self.rotate();
            self.stuck_at = if rotated.is_ok() { 0 } else { bytes };
        }
        self.take_turn()?.write_all(lines.as_bytes())?;
        Ok(rotated)
    }

    /// Locks the file that is at our path. Another process that shares the folder may rotate it
    /// while we wait.
    fn take_turn(&mut self) -> io::Result<&mut File> {
        for _ in 0..MAX_REOPENS {
            set_lock(self.open()?, true);
            if self.is_current() {
                break;
            }
            (self.file, self.day, self.stuck_at) = (None, None, 0);
        }
        self.open()
    }

    #[cfg(unix)]
    fn is_current(&self) -> bool {
        use std::os::unix::fs::MetadataExt;
        let inode =
            |metadata: io::Result<fs::Metadata>| metadata.ok().map(|metadata| metadata.ino());
        inode(fs::metadata(&self.path))
            == self.file.as_ref().and_then(|file| inode(file.metadata()))
    }

    #[cfg(not(unix))]
    fn is_current(&self) -> bool {
        true
    }

    fn rotate(&mut self) -> io::Result<()> {
        let archive = |age: usize| self.path.with_extension(format!("{age}.log.gz"));
        // No archive moves until the new one is whole: the disk may be full.
        let draft = archive(1).with_extension(format!("gz.{}.tmp", std::process::id()));
        compress(&self.path, &draft).inspect_err(|_| drop(fs::remove_file(&draft)))?;
        for age in (1..KEPT).rev().filter(|&age| archive(age).exists()) {
            fs::rename(archive(age), archive(age + 1))?;
        }
        fs::rename(draft, archive(1))?;
        // A new file, not an emptied one, is what log shippers follow.
        fs::remove_file(&self.path)?;
        self.file = None;
        Ok(())
    }
}

/// On a file system that has no locks, the lines are still written.
#[cfg(target_os = "linux")]
fn set_lock(file: &File, is_locked: bool) {
    use rustix::fs::{FlockOperation, flock};
    let operation = if is_locked { FlockOperation::LockExclusive } else { FlockOperation::Unlock };
    let _ = rustix::io::retry_on_intr(|| flock(file, operation));
}

#[cfg(not(target_os = "linux"))]
fn set_lock(_: &File, _: bool) {}

fn compress(from: &Path, to: &Path) -> io::Result<()> {
    let mut compressed = GzEncoder::new(File::create(to)?, Compression::fast());
    io::copy(&mut File::open(from)?, &mut compressed)?;
    compressed.finish().map(drop)
}

#[cfg(test)]
mod tests {
    use jiff::civil::date;

    use super::*;

    #[cfg(unix)]
    #[test]
    fn two_writers_rotate_once_and_lose_nothing() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("m.log");
        let mut logs = [(); 2].map(|()| RotatingFile::new(path.clone()));
        for day in [1, 2, 2] {
            logs.iter_mut()
                .for_each(|log| log.append("line\n", date(2026, 1, day)).unwrap().unwrap());
        }
        assert_eq!(fs::read_to_string(path).unwrap(), "line\n".repeat(4));
    }

    /// A lock belongs to an open file, so threads with their own exclude each other as processes do.
    #[cfg(target_os = "linux")]
    #[test]
    fn writers_that_race_at_the_size_limit_lose_and_double_nothing() {
        const LINES: usize = 5000;
        let folder = tempfile::tempdir().unwrap();
        let line = |writer: usize, nth: usize| format!("{writer} {nth:07}");
        std::thread::scope(|scope| {
            for writer in 0..4 {
                let mut log = RotatingFile::new(folder.path().join("m.log"));
                log.max_bytes = 45_000;
                scope.spawn(move || {
                    for nth in 0..LINES {
                        log.append(&(line(writer, nth) + "\n"), date(2026, 1, 1)).unwrap().unwrap();
                    }
                });
            }
        });
        let mut text = fs::read_to_string(folder.path().join("m.log")).unwrap();
        for age in 1..=4 {
            let file = File::open(folder.path().join(format!("m.{age}.log.gz"))).unwrap();
            let archived = io::read_to_string(flate2::read::GzDecoder::new(file)).unwrap();
            assert_eq!(archived.len(), 45_000);
            text += &archived;
        }
        let mut lines: Vec<_> = text.lines().collect();
        lines.sort_unstable();
        let written = (0..4).flat_map(|writer| (0..LINES).map(move |nth| line(writer, nth)));
        assert!(lines.into_iter().eq(written));
    }

    #[test]
    fn rotates_by_size_and_by_day_and_keeps_five() {
        let folder = tempfile::tempdir().unwrap();
        let mut log = RotatingFile::new(folder.path().join("m.log"));
        log.max_bytes = 8;
        for line in 0..8 {
            log.append(&format!("line no {line}\n"), date(2026, 1, 1)).unwrap().unwrap();
        }
        log.append("a\n", date(2026, 1, 1)).unwrap().unwrap();
        log.append("b\n", date(2026, 1, 2)).unwrap().unwrap();

        let unzip = |name| {
            let file = File::open(folder.path().join(name)).unwrap();
            io::read_to_string(flate2::read::GzDecoder::new(file)).unwrap()
        };
        assert_eq!(fs::read_to_string(folder.path().join("m.log")).unwrap(), "b\n");
        assert_eq!([unzip("m.1.log.gz"), unzip("m.5.log.gz")], ["a\n", "line no 4\n"]);
        assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 6);
    }
}
