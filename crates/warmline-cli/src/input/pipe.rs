//! A pipe that may never end, as from `kubectl logs -f`.

use std::io::{self, Cursor, ErrorKind, Read};
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{Receiver, RecvTimeoutError, sync_channel};
use std::time::{Duration, Instant};

/// How long a reader waits for the writer, in all, before it is told that the pipe has paused.
const PAUSE: Duration = Duration::from_millis(400);
const CHUNK_BYTES: usize = 64 << 10;

pub(super) fn may_never_end(path: &Path) -> bool {
    let path = if path == "-" { Path::new("/dev/stdin") } else { path };
    !path.is_file() && !path.is_dir()
}

/// A pipe's text, which ends at SIGINT or SIGTERM. A read fails with `WouldBlock` at each pause.
pub(super) struct Pipe {
    chunks: Receiver<io::Result<Vec<u8>>>,
    chunk: Cursor<Vec<u8>>,
    waited: Duration,
    is_interrupted: Arc<AtomicBool>,
}

impl Pipe {
    pub(super) fn reading(file: Box<dyn Read + Send>) -> io::Result<Self> {
        let is_interrupted = Arc::new(AtomicBool::new(false));
        #[cfg(unix)]
        for signal in [signal_hook::consts::SIGINT, signal_hook::consts::SIGTERM] {
            // A second signal ends the process, as usual.
            signal_hook::flag::register_conditional_default(signal, is_interrupted.clone())?;
            signal_hook::flag::register(signal, is_interrupted.clone())?;
        }
        let (sender, chunks) = sync_channel(4);
        std::thread::Builder::new().spawn(move || {
            let mut text = match crate::logs::decoded(file) {
                Ok(text) => text,
                Err(error) => return drop(sender.send(Err(error))),
            };
            let mut buffer = vec![0; CHUNK_BYTES];
            loop {
                let chunk = text.read(&mut buffer).map(|count| buffer[..count].to_vec());
                if chunk.as_ref().is_ok_and(Vec::is_empty) || sender.send(chunk).is_err() {
                    return;
                }
            }
        })?;
        Ok(Self { chunks, chunk: Cursor::default(), waited: Duration::ZERO, is_interrupted })
    }
}

impl Read for Pipe {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.chunk.read(buffer)?;
        if count > 0 || buffer.is_empty() || self.is_interrupted.load(Ordering::Relaxed) {
            return Ok(count);
        }
        // A busy server never falls silent, so short waits add up to a pause.
        let began = Instant::now();
        let next = match PAUSE.checked_sub(self.waited) {
            Some(left) => self.chunks.recv_timeout(left),
            None => Err(RecvTimeoutError::Timeout),
        };
        self.waited += began.elapsed();
        match next {
            Ok(chunk) => {
                self.chunk = Cursor::new(chunk?);
                self.chunk.read(buffer)
            }
            Err(RecvTimeoutError::Disconnected) => Ok(0),
            Err(RecvTimeoutError::Timeout) => {
                self.waited = Duration::ZERO;
                Err(ErrorKind::WouldBlock.into())
            }
        }
    }
}

/// Reads on through a [`Pipe`]'s pauses.
pub(super) struct IgnoringPauses<R>(pub(super) R);

impl<R: Read> Read for IgnoringPauses<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        loop {
            match self.0.read(buffer) {
                Err(error) if error.kind() == ErrorKind::WouldBlock => {}
                result => return result,
            }
        }
    }
}
