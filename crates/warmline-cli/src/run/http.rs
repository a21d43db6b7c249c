//! The HTTP client of the probe and the request.

use http::Uri;
use hyper_util::client::proxy::matcher::Matcher;
use kube::client::ConfigExt;
use tower::BoxError;

use crate::http_client::Client;

/// As the kubelet does, the client uses no proxy, follows redirects on the same host alone, and
/// trusts any certificate: it is our own child that answers.
pub(super) fn client() -> Result<Client, BoxError> {
    let mut config = kube::Config::new(Uri::default());
    config.accept_invalid_certs = true;
    // Otherwise the system's authorities are loaded, while the server waits to be started.
    config.root_cert = Some(Vec::new());
    let tls = config.rustls_client_config()?;
    Ok(Client { tls, proxies: Matcher::builder().build(), stays_on_host: true })
}
