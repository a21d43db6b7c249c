//! HTTP for the probe, `--request` and Prometheus. The cluster's client shares its connector.

use std::error::Error;
use std::time::Duration;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use http::header::{ACCEPT, AUTHORIZATION, HOST, PROXY_AUTHORIZATION};
use http::{HeaderMap, HeaderValue, Method, Request, Response, Uri};
use http_body_util::Full;
use hyper::body::{Bytes, Incoming};
use hyper_rustls::{HttpsConnector, HttpsConnectorBuilder, MaybeHttpsStream};
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::client::legacy::connect::proxy::{SocksV5, Tunnel};
use hyper_util::client::proxy::matcher::{Intercept, Matcher};
use hyper_util::rt::TokioIo;
use kube::client::ConfigExt;
use percent_encoding::percent_decode_str;
use rustls::ClientConfig;
use tokio::net::TcpStream;
use tower::util::BoxCloneSyncService;
use tower::{BoxError, ServiceExt, service_fn};
use tower_http::follow_redirect::FollowRedirect;
use tower_http::follow_redirect::policy::{self, Action, Attempt, FilterCredentials, PolicyExt};
use url::{Position, Url};
use warmline::__private::export::proxies_from_environment;

const MAX_REDIRECTS: usize = 10;
/// A followed log or a slow answer can be silent for long, so only a keep-alive shows that its
/// connection has died.
const KEEP_ALIVE: Duration = Duration::from_secs(30);

type Body = Full<Bytes>;

/// Opens a stream to a server's address, before that server's TLS.
pub(crate) type Connector =
    BoxCloneSyncService<Uri, MaybeHttpsStream<TokioIo<TcpStream>>, BoxError>;

/// Makes a new connection for each request.
pub(crate) struct Client {
    pub(crate) tls: ClientConfig,
    pub(crate) proxies: Matcher,
    /// Whether a redirect to another host is returned, and not followed.
    pub(crate) stays_on_host: bool,
}

impl Client {
    /// Follows the proxy variables, and trusts the system's certificate authorities.
    pub(crate) fn from_environment(url: &Url) -> Result<Self, BoxError> {
        let mut config = kube::Config::new(Uri::default());
        let mut tls = config.rustls_client_config();
        // A slim image has no authorities, and plain HTTP needs none.
        if tls.is_err() && url.scheme() == "http" {
            config.root_cert = Some(Vec::new());
            tls = config.rustls_client_config();
        }
        Ok(Self { tls: tls?, proxies: proxies_from_environment(), stays_on_host: false })
    }

    /// A POST if there is a `body`, and else a GET. A user and password in `url` log in.
    pub(crate) async fn send(
        &self,
        url: &Url,
        headers: HeaderMap,
        body: Option<Bytes>,
    ) -> Result<Response<Incoming>, BoxError> {
        let method = if body.is_some() { Method::POST } else { Method::GET };
        let mut request = Request::builder()
            .method(method)
            .uri(url.as_str())
            .body(Full::new(body.unwrap_or_default()))?;
        request.headers_mut().insert(ACCEPT, HeaderValue::from_static("*/*"));
        if !url.username().is_empty() || url.password().is_some() {
            let login = format!("{}:{}", url.username(), url.password().unwrap_or_default());
            let login = BASE64_STANDARD.encode(Vec::from_iter(percent_decode_str(&login)));
            request.headers_mut().insert(AUTHORIZATION, format!("Basic {login}").try_into()?);
        }
        request.headers_mut().extend(headers);

        let mut redirects = 0;
        let limits = policy::redirect_fn(move |redirect: &Attempt<'_>| {
            redirects += 1;
            if self.stays_on_host && redirect.location().host() != redirect.previous().host() {
                Ok(Action::Stop)
            } else if redirects > MAX_REDIRECTS {
                Err(BoxError::from("too many redirects"))
            } else {
                Ok(Action::Follow)
            }
        });
        let policy = limits
            .and::<_, Body, _>(FilterCredentials::new())
            .and(policy::clone_body_fn(|body: &Body| Some(body.clone())));
        let exchange = service_fn(|request| self.exchange(request));
        FollowRedirect::with_policy(exchange, policy).oneshot(request).await
    }

    async fn exchange(&self, mut request: Request<Body>) -> Result<Response<Incoming>, BoxError> {
        let url = Url::parse(&request.uri().to_string())?;
        let host = &url[Position::BeforeHost..Position::AfterPort];
        let mut target = url[Position::BeforePath..].to_owned();
        let (mut address, mut proxy) =
            (request.uri().clone(), self.proxies.intercept(request.uri()));
        // An HTTP proxy takes a plain request whole, and only TLS through a tunnel.
        if let Some(proxy) = proxy.take_if(|proxy| url.scheme() == "http" && !is_socks(proxy)) {
            (address, target) = (proxy.uri().clone(), format!("http://{host}{target}"));
            let login = proxy.basic_auth().map(|login| (PROXY_AUTHORIZATION, login.clone()));
            request.headers_mut().extend(login);
        }
        request.headers_mut().entry(HOST).or_insert(host.try_into()?);
        *request.uri_mut() = target.try_into()?;

        let stream =
            with_tls(&self.tls, connector(&self.tls, proxy, None)).oneshot(address).await?;
        let (mut sender, connection) = hyper::client::conn::http1::handshake(stream).await?;
        tokio::spawn(connection);
        Ok(sender.send_request(request).await?)
    }
}

/// `tls` is for a proxy whose own URL is `https`.
pub(crate) fn connector(
    tls: &ClientConfig,
    proxy: Option<Intercept>,
    timeout: Option<Duration>,
) -> Connector {
    let mut tcp = HttpConnector::new();
    tcp.enforce_http(false);
    tcp.set_nodelay(true);
    tcp.set_connect_timeout(timeout);
    tcp.set_keepalive(Some(KEEP_ALIVE));
    let Some(proxy) = proxy else {
        return Connector::new(tcp.map_response(MaybeHttpsStream::Http).map_err(BoxError::from));
    };
    if is_socks(&proxy) {
        let mut socks = SocksV5::new(proxy.uri().clone(), tcp);
        if let Some((user, password)) = proxy.raw_auth() {
            socks = socks.with_auth(user.into(), password.into());
        }
        return Connector::new(socks.map_response(MaybeHttpsStream::Http).map_err(BoxError::from));
    }
    let mut tunnel = Tunnel::new(proxy.uri().clone(), with_tls(tls, tcp));
    if let Some(credentials) = proxy.basic_auth() {
        tunnel = tunnel.with_auth(credentials.clone());
    }
    Connector::new(tunnel.map_err(BoxError::from))
}

fn with_tls<C>(tls: &ClientConfig, connector: C) -> HttpsConnector<C> {
    let https = HttpsConnectorBuilder::new().with_tls_config(tls.clone()).https_or_http();
    https.enable_http1().wrap_connector(connector)
}

fn is_socks(proxy: &Intercept) -> bool {
    matches!(proxy.uri().scheme_str(), Some("socks5" | "socks5h"))
}

/// The innermost cause, such as `Connection refused`. The outer ones only name the layers.
pub(crate) fn root_cause(error: &(dyn Error + 'static)) -> String {
    let causes = std::iter::successors(Some(error), |&cause| cause.source());
    causes.last().unwrap_or(error).to_string()
}
