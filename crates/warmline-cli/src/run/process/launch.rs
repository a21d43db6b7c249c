//! The server's process, from its fork to its command.
//!
//! It is forked before we have threads or files, and waits until its variables are known.

use std::ffi::{CString, OsString};
use std::io::{self, ErrorKind, Read, Write};
use std::net::Shutdown;
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::net::UnixStream;
use std::path::PathBuf;

use rustix::process::Pid;

use super::inherited::Inherited;
use super::service_manager::{self, NotifyProxy};
use super::sys::{self, Forked};
use super::variables::Variables;
use crate::run::output::StandardStream;

/// The forked process, waiting to run the command. Dropping this ends it with no command run.
pub(in crate::run) struct Launch {
    server: Pid,
    channel: UnixStream,
    inherited: Inherited,
}

/// What must last as long as the server does.
pub(in crate::run) struct Launched {
    _notifications: Option<NotifyProxy>,
}

impl Launch {
    pub(super) fn fork(
        command: &[OsString],
        inherited: Inherited,
        streams: Vec<(StandardStream, OwnedFd)>,
    ) -> io::Result<Self> {
        let words = command.iter().map(|word| CString::new(word.as_bytes()));
        let words: Vec<_> = words.collect::<Result<_, _>>()?;
        let (channel, theirs) = UnixStream::pair()?;
        let server = sys::fork(|process| {
            process.close(channel.as_raw_fd());
            for (stream, stand_in) in &streams {
                stream.replace_with(stand_in);
            }
            inherited.restore(&process);
            become_the_server(&process, &words, theirs)
        })?;
        // What is written to `/proc/1/fd/1` is the server's output, and is read as that.
        if let Some((StandardStream::Out, stand_in)) = streams.first()
            && rustix::process::getpid().is_init()
        {
            StandardStream::Out.replace_with(stand_in);
        }
        Ok(Self { server, channel, inherited })
    }

    pub(super) fn server(&self) -> Pid {
        self.server
    }

    /// Runs the command with these variables. We go on using `our_files`.
    pub(in crate::run) fn start(
        mut self,
        mut variables: Variables,
        our_files: &[PathBuf],
    ) -> io::Result<Launched> {
        let notifications = service_manager::pass_down(&mut variables, self.server);
        self.inherited.release(our_files);
        // If these writes fail, a signal has ended the process, and its status shows that.
        let _ = self.channel.write_all(&serde_json::to_vec(&variables)?);
        let _ = self.channel.shutdown(Shutdown::Write);
        let mut errno = [0; 4];
        match self.channel.read_exact(&mut errno) {
            Ok(()) => Err(io::Error::from_raw_os_error(i32::from_ne_bytes(errno))),
            // The command has replaced the process, which closed the channel.
            Err(_) => Ok(Launched { _notifications: notifications }),
        }
    }
}

/// Returns only if the command was not run, with the status that a shell would give.
fn become_the_server(process: &Forked, words: &[CString], mut channel: UnixStream) -> u8 {
    let variables = serde_json::from_reader::<_, Variables>(io::BufReader::new(&channel));
    let (Ok(variables), Some(program)) = (variables, words.first()) else { return 2 };
    variables.apply_to(process);
    // As `env` does it: a script with no `#!` line is run by `sh`.
    let Err(errno) = nix::unistd::execvp(program, words);
    let _ = channel.write_all(&(errno as i32).to_ne_bytes());
    if io::Error::from(errno).kind() == ErrorKind::NotFound { 127 } else { 126 }
}
