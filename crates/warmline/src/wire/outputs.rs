//! The listener and the output files, which a launcher passes on to the server that it starts.

use std::ffi::OsString;
use std::future::poll_fn;
use std::io;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Mutex;
use std::task::{Poll, Waker};

use tokio::net::{TcpListener, TcpStream};
use tokio::runtime::Handle;
use warmline_core::console;
use warmline_core::sync::lock;

const LISTEN: &str = "WARMLINE_LISTEN";
pub(crate) const REPORT_OUT: &str = "WARMLINE_REPORT_OUT";
pub(crate) const METRICS_OUT: &str = "WARMLINE_METRICS_OUT";

#[derive(Debug, Default)]
pub(crate) struct Outputs(Mutex<OutputsInner>);

#[derive(Debug, Default)]
struct OutputsInner {
    listener: Option<(TcpListener, Handle)>,
    accepting: Option<Waker>,
    /// The files that are ours to write, by their variables.
    files: Vec<(&'static str, PathBuf)>,
}

/// What a child is to take over, and what [`Outputs::take_back`] needs if it never starts.
pub(crate) struct Lent {
    listener: Option<(SocketAddr, Handle)>,
    files: Vec<(&'static str, PathBuf)>,
}

impl Lent {
    /// The child's settings. Ours may have come from code, which it would not inherit.
    pub(crate) fn variables(&self) -> impl Iterator<Item = (&'static str, OsString)> {
        let listen = self.listener.iter().map(|(address, _)| (LISTEN, address.to_string().into()));
        listen.chain(self.files.iter().map(|(name, path)| (*name, path.into())))
    }
}

/// Must be called inside the runtime that will accept.
pub(crate) fn bind(address: impl std::net::ToSocketAddrs) -> io::Result<TcpListener> {
    let listener = std::net::TcpListener::bind(address)?;
    listener.set_nonblocking(true)?;
    TcpListener::from_std(listener)
}

impl Outputs {
    pub(crate) fn listen(&self, listener: TcpListener) {
        let mut inner = lock(&self.0);
        inner.listener = Some((listener, Handle::current()));
        inner.accepting.take().into_iter().for_each(Waker::wake);
    }

    pub(crate) fn stop_listening(&self) {
        lock(&self.0).listener = None;
    }

    pub(crate) async fn accept(&self) -> io::Result<TcpStream> {
        poll_fn(|context| {
            let inner = &mut *lock(&self.0);
            inner.accepting = Some(context.waker().clone());
            let Some((listener, _)) = &inner.listener else { return Poll::Pending };
            listener.poll_accept(context).map_ok(|(stream, _)| stream)
        })
        .await
    }

    pub(crate) fn add_file(&self, variable: &'static str, path: PathBuf) {
        lock(&self.0).files.push((variable, path));
    }

    pub(crate) fn is_lent(&self, variable: &str) -> bool {
        lock(&self.0).files.iter().all(|(ours, _)| *ours != variable)
    }

    /// Gives up each output whose variable the child `lacks`.
    pub(crate) fn lend(&self, mut lacks: impl FnMut(&'static str) -> bool) -> Lent {
        let mut inner = lock(&self.0);
        let listener = inner.listener.take_if(|_| lacks(LISTEN));
        let (files, kept) = inner.files.drain(..).partition(|(variable, _)| lacks(variable));
        inner.files = kept;
        Lent {
            listener: listener
                .and_then(|(listener, runtime)| Some((listener.local_addr().ok()?, runtime))),
            files,
        }
    }

    pub(crate) fn take_back(&self, lent: Lent) {
        lock(&self.0).files.extend(lent.files);
        if let Some((address, runtime)) = lent.listener {
            let _inside = runtime.enter();
            match bind(address) {
                Ok(listener) => self.listen(listener),
                Err(error) => console::warn(format!("cannot listen on {address} again: {error}")),
            }
        }
    }
}
