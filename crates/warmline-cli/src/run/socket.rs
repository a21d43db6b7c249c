//! The private socket that our clients report on.

use std::cell::RefCell;
use std::fs::{self, Permissions};
use std::io::{self, ErrorKind, PipeWriter, Read, Write};
use std::os::fd::AsFd;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::Path;
use std::rc::Rc;
use std::sync::{Arc, Mutex};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use warmline::__private::sync::lock;

use super::child_ended::ChildEnded;
use crate::logs::{Piece, Splitter};
use crate::private_folder::PrivateFolder;
use crate::supervisor::{Supervisor, TagReader};

pub(super) struct Socket {
    folder: PrivateFolder,
    accepting: JoinHandle<()>,
    child_running: PipeWriter,
    backlog: SocketBacklog,
}

/// A way to wait until the clients' lines so far are read. The socket's thread echoes a byte when
/// they are.
#[derive(Clone)]
pub(super) struct SocketBacklog(Arc<Mutex<UnixStream>>);

impl SocketBacklog {
    pub(super) fn clear(&self) {
        let mut thread = lock(&self.0);
        // The write and the read fail only once the thread has read all and ended.
        let _ = thread.write_all(&[0]).and_then(|()| thread.read_exact(&mut [0]));
    }
}

impl Socket {
    pub(super) fn open(supervisor: &Arc<Supervisor>) -> io::Result<Self> {
        let (folder, listener) = PrivateFolder::with("warmline-", |it| listen(it, supervisor))?;
        let (ended, child_running) = ChildEnded::new()?;
        let (backlog, requests) = UnixStream::pair()?;
        requests.set_nonblocking(true)?;
        let backlog = SocketBacklog(Arc::new(Mutex::new(backlog)));
        let supervisor = supervisor.clone();
        let accepting = thread::Builder::new()
            .name("socket".into())
            .spawn(move || serve(&listener, &supervisor, &ended, &requests))?;
        Ok(Self { folder, accepting, child_running, backlog })
    }

    pub(super) fn path(&self) -> &Path {
        self.folder.entry()
    }

    pub(super) fn backlog(&self) -> SocketBacklog {
        self.backlog.clone()
    }

    /// Waits until all that was sent has been read.
    pub(super) fn finish(self) {
        drop(self.child_running);
        let _ = self.accepting.join();
    }
}

fn listen(folder: &PrivateFolder, supervisor: &Supervisor) -> io::Result<UnixListener> {
    let listener = folder.bind(UnixListener::bind)?;
    listener.set_nonblocking(true)?;
    // The clients' settings are in a file, so that none has to wait for an answer.
    let settings = folder.entry().with_extension("json");
    fs::write(&settings, supervisor.client_settings())?;
    fs::set_permissions(settings, Permissions::from_mode(0o644))?;
    Ok(listener)
}

/// One thread reads every client, so that it can put their lines in order.
struct Clients<'a> {
    listener: &'a UnixListener,
    supervisor: &'a Supervisor,
    connected: RefCell<Vec<Rc<SocketClient>>>,
}

struct SocketClient {
    stream: UnixStream,
    /// Borrowed while it is being read, and `None` once it has left.
    reader: RefCell<Option<Lines>>,
}

struct Lines {
    splitter: Splitter,
    source: TagReader,
}

fn serve(
    listener: &UnixListener,
    supervisor: &Supervisor,
    ended: &ChildEnded,
    mut requests: &UnixStream,
) {
    let clients = Clients { listener, supervisor, connected: RefCell::default() };
    loop {
        let connected = clients.connected.borrow().clone();
        let streams = connected.iter().map(|client| client.stream.as_fd());
        let has_ended = ended.wait(streams.chain([listener.as_fd(), requests.as_fd()]));
        drop(connected);
        let is_asked = requests.read_exact(&mut [0]).is_ok();
        clients.catch_up();
        if is_asked {
            let _ = requests.write_all(&[0]);
        }
        clients.connected.borrow_mut().retain(|client| client.reader.borrow().is_some());
        if has_ended {
            // A worker that outlives the child has not died in its phase.
            for client in clients.connected.take() {
                if let Some(lines) = client.reader.take() {
                    lines.source.detach();
                }
            }
            return;
        }
    }
}

impl Clients<'_> {
    /// Reads what has been sent up to now.
    fn catch_up(&self) {
        self.accept();
        let connected = self.connected.borrow().clone();
        for client in connected {
            if let Ok(mut reader) = client.reader.try_borrow_mut() {
                reader.take_if(|lines| !self.read(&client.stream, lines));
            }
        }
    }

    fn accept(&self) {
        loop {
            let stream = match self.listener.accept() {
                Ok((stream, _)) if stream.set_nonblocking(true).is_ok() => stream,
                Err(error) if error.kind() == ErrorKind::WouldBlock => return,
                // `accept` has most likely run out of descriptors.
                _ => return thread::sleep(Duration::from_millis(10)),
            };
            let source = self.supervisor.connection(peer(&stream));
            let reader = RefCell::new(Some(Lines { splitter: Splitter::default(), source }));
            self.connected.borrow_mut().push(Rc::new(SocketClient { stream, reader }));
        }
    }

    /// Returns whether the client is still there. A line that it left unfinished is never read.
    fn read(&self, mut stream: &UnixStream, Lines { splitter, source }: &mut Lines) -> bool {
        // Read only what is there now, so that a busy client can't keep the others waiting.
        let mut due = rustix::io::ioctl_fionread(stream).unwrap_or(0);
        let mut buffer = vec![0; due.clamp(1, 64 << 10) as usize];
        loop {
            let length = match stream.read(&mut buffer) {
                Ok(0) => return false,
                Ok(length) => length,
                Err(error) => {
                    return matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted);
                }
            };
            splitter.push(&buffer[..length], |line| match line {
                Piece::Whole(line) => {
                    if TagReader::is_conclusive(line) {
                        self.catch_up();
                    }
                    source.line(line);
                }
                Piece::Overlong(start) => source.overlong_line(start),
            });
            let Some(left) = due.checked_sub(length as u64) else { return true };
            due = left;
        }
    }
}

#[cfg(target_os = "linux")]
fn peer(stream: &UnixStream) -> Option<u32> {
    rustix::net::sockopt::socket_peercred(stream).ok()?.pid.as_raw_pid().try_into().ok()
}

#[cfg(not(target_os = "linux"))]
fn peer(_: &UnixStream) -> Option<u32> {
    None
}
