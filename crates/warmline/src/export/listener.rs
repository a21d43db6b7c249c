//! Our own HTTP listener.

use std::collections::VecDeque;
use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use http::Request;
use http::header::HOST;
use http::uri::Authority;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::net::TcpListener;
use tokio::task::JoinHandle;
use tokio::time::{sleep, timeout};
use tower_service::Service;
use warmline_core::console;

use super::routes::{Routes, wrong_host};
use crate::InitError;
use crate::settings::Listen;
use crate::wire::outputs::{Outputs, bind};

/// Each connection takes a file descriptor from the server's own limit.
const MAX_CONNECTIONS: usize = 64;
const HEADER_TIMEOUT: Duration = Duration::from_secs(10);
const CONNECTION_TIMEOUT: Duration = Duration::from_secs(60);

/// Binds at once, so that the routes answer from the first moment.
pub(super) fn open(listen: &Listen) -> Result<Option<TcpListener>, InitError> {
    match listen {
        Listen::Off => Ok(None),
        Listen::At { address, place } => bind(address)
            .map(Some)
            .map_err(InitError::io(format!("listen on {address}, from {place}"))),
        Listen::Default(address) => Ok(bind_or_warn(address)),
        Listen::Wanted(address) => Ok(bind_or_warn(address)),
    }
}

fn bind_or_warn(address: &str) -> Option<TcpListener> {
    let warn = |error: &_| {
        console::warn(format!("no /metrics on {address}: {error}; set WARMLINE_LISTEN"))
    };
    bind(address).inspect_err(warn).ok()
}

struct Connection {
    task: JoinHandle<()>,
    has_asked: Arc<AtomicBool>,
}

/// The names that a loopback listener answers to, beside IP addresses. Under any other, the client
/// may be a web page whose own name has been pointed at this machine.
#[derive(Clone)]
pub(super) struct LocalNames(Arc<[String]>);

impl LocalNames {
    /// `None` for a listener that other machines are meant to reach.
    pub(super) fn of(address: SocketAddr, listen: &Listen) -> Option<Self> {
        let mut names =
            vec!["localhost".into(), gethostname::gethostname().to_string_lossy().into()];
        if let Listen::At { address, .. } | Listen::Wanted(address) = listen {
            names.extend(address.rsplit_once(':').map(|(host, _port)| host.into()));
        }
        address.ip().is_loopback().then(|| Self(names.into()))
    }

    fn accept<B>(&self, request: &Request<B>) -> bool {
        // A browser always sends `Host`, so a request without it is not from a web page.
        let Some(host) = request.headers().get(HOST) else { return true };
        Authority::try_from(host.as_bytes()).is_ok_and(|authority| {
            let name = authority.host().trim_matches(['[', ']']).trim_end_matches('.');
            name.parse::<IpAddr>().is_ok()
                || self.0.iter().any(|local| local.eq_ignore_ascii_case(name))
        })
    }
}

pub(super) async fn serve(outputs: Arc<Outputs>, routes: Routes, names: Option<LocalNames>) {
    let mut connections: VecDeque<Connection> = VecDeque::new();
    loop {
        let Ok(stream) = outputs.accept().await else {
            // Out of descriptors, most likely.
            sleep(Duration::from_millis(100)).await;
            continue;
        };
        connections.retain(|connection| !connection.task.is_finished());
        if connections.len() >= MAX_CONNECTIONS {
            // Evicting an idle client first keeps room for a probe, and cuts no scrape short.
            let idle = connections.iter().position(|open| !open.has_asked.load(Relaxed));
            connections.remove(idle.unwrap_or(0)).inspect(|oldest| oldest.task.abort());
        }
        let has_asked = Arc::<AtomicBool>::default();
        let service = service_fn({
            let (routes, has_asked, names) = (routes.clone(), has_asked.clone(), names.clone());
            move |request| {
                has_asked.store(true, Relaxed);
                match &names {
                    Some(names) if !names.accept(&request) => wrong_host(),
                    _ => routes.clone().call(request),
                }
            }
        });
        let connection = http1::Builder::new()
            .timer(TokioTimer::new())
            .header_read_timeout(HEADER_TIMEOUT)
            .keep_alive(false)
            .max_buf_size(64 << 10)
            .serve_connection(TokioIo::new(stream), service);
        let task = tokio::spawn(async { drop(timeout(CONNECTION_TIMEOUT, connection).await) });
        connections.push_back(Connection { task, has_asked });
        // Lets a request that has arrived be answered before a burst of others can displace it.
        tokio::task::yield_now().await;
    }
}
