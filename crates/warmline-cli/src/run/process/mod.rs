//! The server's process, and the two helpers that keep us out of its way.
//!
//! ```text
//! warmline run ─┬─ the server   in our process group, with all that we inherited
//!               ├─ wl-relay     in a session of its own; carries the output, whatever happens to us
//!               └─ wl-witness   in our process group; tells which signals the server got too
//! ```

mod exit;
mod forwarding;
mod helper;
mod inherited;
mod launch;
mod service_manager;
mod sys;
mod variables;

use std::ffi::OsString;
use std::io;

pub(super) use exit::Exit;
pub(super) use forwarding::Forwarder;
pub(super) use launch::Launch;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
pub(crate) use sys::is_ignored;
pub(super) use variables::Variables;

use self::helper::Helper;
use self::inherited::Inherited;
use super::output::{Output, StreamRoutes};

pub(super) struct Processes {
    pub(super) launch: Launch,
    pub(super) forwarder: Forwarder,
    pub(super) output: Output,
}

/// Forks the server's process, which waits for [`Launch::start`], and the helpers.
///
/// Call it before any thread is started. From here on, every signal waits for the [`Forwarder`].
pub(super) fn fork_all(command: &[OsString]) -> io::Result<Processes> {
    let inherited = Inherited::take_over()?;
    let mut routes = StreamRoutes::open(&inherited.open_outputs())?;
    let launch = Launch::fork(command, inherited, routes.take_server_streams())?;
    let server = launch.server();
    let (relay, output) = routes.connect()?;
    let relay = Helper::fork_relay(relay, server)?;
    let witness = Helper::fork_witness()?;
    allow_many_workers();
    Ok(Processes { launch, forwarder: Forwarder::new(server, relay, witness), output })
}

/// Each worker takes two of our descriptors. The server, forked already, keeps its own limit.
fn allow_many_workers() {
    let limit = getrlimit(Resource::Nofile);
    let _ = setrlimit(Resource::Nofile, Rlimit { current: limit.maximum, ..limit });
}
