//! A connection to the Collector, for either protocol.
//!
//! reqwest and tonic could connect for us, but their TLS is switched on by cargo features, which
//! would change the program's own clients too.

use std::error::Error;

use http::Uri;
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::client::legacy::connect::proxy::Tunnel;
use hyper_util::client::proxy::matcher::{Intercept, Matcher};
use hyper_util::rt::TokioIo;
use tokio::io::{AsyncRead, AsyncWrite};
use tower_service::Service;

use crate::settings::otel::{Destination, Protocol};

pub(super) type BoxError = Box<dyn Error + Send + Sync>;

pub(super) trait Stream: AsyncRead + AsyncWrite + Send + Unpin {}

impl<T: AsyncRead + AsyncWrite + Send + Unpin> Stream for T {}

#[derive(Clone)]
pub(super) struct Connector {
    url: Uri,
    proxy: Option<Intercept>,
    #[cfg(feature = "tls-own-provider")]
    tls: Option<super::tls::Tls>,
}

/// The proxies of `HTTP_PROXY` and its kin.
pub fn proxies_from_environment() -> Matcher {
    let exempt = std::env::var("NO_PROXY").or_else(|_| std::env::var("no_proxy"));
    // hyper-util applies `*` to names, but not to IP addresses.
    if exempt.is_ok_and(|hosts| hosts.split(',').any(|host| host.trim() == "*")) {
        return Matcher::builder().build();
    }
    Matcher::from_env()
}

impl Connector {
    pub(super) fn new(to: &Destination) -> Result<Self, Box<dyn Error>> {
        let proxy = match to.protocol {
            Protocol::Http => proxies_from_environment().intercept(&to.url),
            Protocol::Grpc => None,
        };
        if proxy.as_ref().is_some_and(|proxy| proxy.uri().scheme_str() != Some("http")) {
            return Err(
                "only an `http://` proxy can be used; name the Collector in NO_PROXY".into()
            );
        }
        Ok(Self {
            url: to.url.clone(),
            proxy,
            #[cfg(feature = "tls-own-provider")]
            tls: super::is_https(to).then(|| super::tls::Tls::new(to)).transpose()?,
        })
    }

    /// The proxy that reads each request, as one does for plain HTTP. TLS goes through a tunnel.
    pub(super) fn forwarding_proxy(&self) -> Option<&Intercept> {
        if self.url.scheme_str() == Some("http") { self.proxy.as_ref() } else { None }
    }

    pub(super) async fn connect(self) -> Result<TokioIo<Box<dyn Stream>>, BoxError> {
        let mut tcp = HttpConnector::new();
        tcp.enforce_http(false);
        tcp.set_nodelay(true);
        let stream = if let Some(proxy) = self.forwarding_proxy() {
            tcp.call(proxy.uri().clone()).await?
        } else if let Some(proxy) = &self.proxy {
            let mut tunnel = Tunnel::new(proxy.uri().clone(), tcp);
            if let Some(credentials) = proxy.basic_auth() {
                tunnel = tunnel.with_auth(credentials.clone());
            }
            tunnel.call(self.url.clone()).await?
        } else {
            tcp.call(self.url.clone()).await?
        };
        #[cfg(feature = "tls-own-provider")]
        if let Some(tls) = self.tls {
            return Ok(TokioIo::new(Box::new(tls.handshake(stream.into_inner()).await?)));
        }
        Ok(TokioIo::new(Box::new(stream.into_inner())))
    }
}
