//! Reading until the child has ended.

use std::io::{PipeReader, PipeWriter};
use std::os::fd::{AsFd, BorrowedFd};
use std::sync::Arc;

use rustix::event::{PollFd, PollFlags, poll};
use rustix::io::retry_on_intr;

/// Becomes readable, for good, once the child has ended.
#[derive(Clone, Debug)]
pub(super) struct ChildEnded(Arc<PipeReader>);

impl ChildEnded {
    /// Drop the returned writer to signal that the child has ended.
    pub(super) fn new() -> std::io::Result<(Self, PipeWriter)> {
        std::io::pipe().map(|(reader, writer)| (Self(Arc::new(reader)), writer))
    }

    /// Waits until one of `inputs` can be read or the child has ended, and returns whether it has.
    pub(super) fn wait<'a>(&'a self, inputs: impl IntoIterator<Item = BorrowedFd<'a>>) -> bool {
        let all = std::iter::once(self.0.as_fd()).chain(inputs);
        let mut all: Vec<_> = all.map(|fd| PollFd::from_borrowed_fd(fd, PollFlags::IN)).collect();
        let _ = retry_on_intr(|| poll(&mut all, None));
        !all[0].revents().is_empty()
    }
}
