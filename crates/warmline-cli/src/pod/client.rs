//! The connection to the API server. kube's own takes no odd certificate (see `tls`), and no
//! password for a SOCKS proxy.

use hyper_rustls::{FixedServerNameResolver, HttpsConnectorBuilder};
use hyper_util::client::proxy::matcher::{Intercept, Matcher};
use hyper_util::rt::{TokioExecutor, TokioTimer};
use kube::client::ConfigExt;
use kube::client::retry::RetryPolicy;
use kube::{Client, Config};
use tower::retry::RetryLayer;
use tower::{BoxError, ServiceBuilder};

use super::tls;
use crate::http_client::connector;

pub(super) fn new(config: &Config) -> kube::Result<Client> {
    let tls = tls::settings(config).map_err(kube::Error::Service)?;
    let proxy = proxy(config).map_err(kube::Error::Service)?;
    let connector = connector(&tls, proxy, config.connect_timeout);
    let mut https = HttpsConnectorBuilder::new().with_tls_config(tls).https_or_http();
    if let Some(name) = config.tls_server_name.clone() {
        let name = name.try_into().map_err(|error| kube::Error::Service(Box::new(error)))?;
        https = https.with_server_name_resolver(FixedServerNameResolver::new(name));
    }
    let http = hyper_util::client::legacy::Client::builder(TokioExecutor::new())
        .pool_timer(TokioTimer::new())
        .build(https.enable_http1().wrap_connector(connector));
    let service = ServiceBuilder::new()
        .layer(config.base_uri_layer())
        .layer(RetryLayer::new(RetryPolicy::server_retry()))
        .option_layer(config.auth_layer()?)
        .layer(config.extra_headers_layer()?)
        .map_err(BoxError::from)
        .service(http);
    Ok(Client::new(service, config.default_namespace.clone()))
}

fn proxy(config: &Config) -> Result<Option<Intercept>, BoxError> {
    let Some(url) = &config.proxy_url else { return Ok(None) };
    let proxy = Matcher::builder().all(url.to_string()).build().intercept(&config.cluster_url);
    Ok(Some(proxy.ok_or("its proxy is not http, https or socks5")?))
}
