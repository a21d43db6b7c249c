//! A file that the server writes to directly, and that the relay follows as `tail -f` does.

use std::fs::File;
use std::ops::Range;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd, RawFd};
use std::os::unix::fs::FileExt;
use std::time::Duration;

use rustix::fs::{FileType, OFlags, fcntl_getfl, fstat};

use super::copy::CopySender;
use super::destination::OutputTarget;

/// While a file grows we look at it this often, as a watch would slow each of the server's writes.
const GROWING_POLL: Duration = Duration::from_millis(5);
/// How often a resting file is looked at, if it can't be watched.
const RESTING_POLL: Duration = Duration::from_millis(25);
const CHUNK_BYTES: u64 = 64 << 10;

pub(super) struct FollowedFile {
    pub(super) file: File,
    position: u64,
    inotify: Option<OwnedFd>,
}

impl FollowedFile {
    /// `None` unless `real` is a file that we may read.
    pub(super) fn open(real: BorrowedFd<'_>) -> Option<Self> {
        let status = fstat(real).ok()?;
        if FileType::from_raw_mode(status.st_mode) != FileType::RegularFile {
            return None;
        }
        let appends = fcntl_getfl(real).ok()?.contains(OFlags::APPEND);
        let position = if appends { status.st_size as u64 } else { rustix::fs::tell(real).ok()? };
        Some(Self { file: File::open(path_of(real)).ok()?, position, inotify: inotify::open() })
    }

    pub(super) fn descriptors(&self) -> impl Iterator<Item = RawFd> {
        std::iter::once(self.file.as_raw_fd()).chain(self.inotify.as_ref().map(OwnedFd::as_raw_fd))
    }

    /// Copies what is added to the file, until `warmline run` is gone.
    pub(super) fn follow(mut self, destination: &OutputTarget, copy: &mut CopySender<'_>) {
        let mut is_watched = false;
        while copy.is_read() {
            let marks = copy.marks_asked_for();
            let has_grown = self.copy_new(destination, copy);
            copy.send_marks(marks);
            match self.inotify.as_ref().map(AsFd::as_fd) {
                _ if has_grown => copy.wait(None, Some(GROWING_POLL)),
                Some(inotify) if is_watched => copy.wait(Some(inotify), None),
                // The loop reads once more, for what was written before the watch began.
                Some(inotify) if inotify::watch_once(inotify, &path_of(self.file.as_fd())) => {
                    is_watched = true;
                    continue;
                }
                _ => copy.wait(None, Some(RESTING_POLL)),
            }
            is_watched = false;
        }
    }

    fn copy_new(&mut self, destination: &OutputTarget, copy: &CopySender<'_>) -> bool {
        let (length, ours) = destination.file_contents();
        if length < self.position {
            // The file was emptied, as by logrotate's `copytruncate`.
            self.position = 0;
        }
        let start = self.position;
        for message in ours {
            self.copy(self.position..message.start, copy);
            self.position = message.end;
        }
        self.copy(self.position..length, copy);
        self.position = length;
        length > start
    }

    fn copy(&self, mut range: Range<u64>, copy: &CopySender<'_>) {
        while !range.is_empty() && copy.is_read() {
            let mut bytes = vec![0; CHUNK_BYTES.min(range.end - range.start) as usize];
            let Ok(length @ 1..) = self.file.read_at(&mut bytes, range.start) else { return };
            bytes.truncate(length);
            range.start += length as u64;
            copy.send_when_there_is_room(bytes);
        }
    }
}

/// A path that opens the file for reading even after a rename, or if `fd` only writes.
fn path_of(fd: BorrowedFd<'_>) -> String {
    format!("/proc/self/fd/{}", fd.as_raw_fd())
}

#[cfg(target_os = "linux")]
mod inotify {
    use std::os::fd::{BorrowedFd, OwnedFd};

    use rustix::fs::inotify::{CreateFlags, WatchFlags, add_watch, init};

    pub(super) fn open() -> Option<OwnedFd> {
        init(CreateFlags::CLOEXEC | CreateFlags::NONBLOCK).ok()
    }

    /// Makes `inotify` readable at the file's next change.
    pub(super) fn watch_once(inotify: BorrowedFd<'_>, path: &str) -> bool {
        while rustix::io::read(inotify, &mut [0; 256]).is_ok() {}
        add_watch(inotify, path, WatchFlags::MODIFY | WatchFlags::ONESHOT).is_ok()
    }
}

#[cfg(not(target_os = "linux"))]
mod inotify {
    use std::os::fd::{BorrowedFd, OwnedFd};

    pub(super) fn open() -> Option<OwnedFd> {
        None
    }

    pub(super) fn watch_once(_: BorrowedFd<'_>, _: &str) -> bool {
        false
    }
}
