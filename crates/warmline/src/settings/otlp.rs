//! Where each signal is sent, from code or else from the `OTEL_EXPORTER_OTLP_*` variables.

use std::fmt;
use std::time::Duration;

use http::{HeaderMap, HeaderName, HeaderValue, Uri};
use opentelemetry_otlp::{
    OTEL_EXPORTER_OTLP_PROTOCOL_GRPC as GRPC,
    OTEL_EXPORTER_OTLP_PROTOCOL_HTTP_PROTOBUF as HTTP_PROTOBUF,
    OTEL_EXPORTER_OTLP_TIMEOUT_DEFAULT as DEFAULT_TIMEOUT,
};
use warmline_core::console;

use super::lenient;
use crate::InitError;
use crate::env::{Env, RawSetting};

const GRPC_PORT: u16 = 4317;
const HTTP_PORT: u16 = 4318;
const HTTPS_PORT: u16 = 443;

/// How OTLP is carried.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Protocol {
    /// gRPC, usually on port 4317.
    Grpc,
    /// Protobuf over HTTP, usually on port 4318.
    Http,
}

/// What code has set, for every signal.
#[derive(Clone, Default)]
pub(crate) struct OtlpChoices {
    pub(crate) endpoint: Option<String>,
    pub(crate) protocol: Option<Protocol>,
    pub(crate) headers: Vec<(String, String)>,
}

/// Leaves out what can hold a secret.
impl fmt::Debug for OtlpChoices {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("OtlpChoices").field("protocol", &self.protocol).finish_non_exhaustive()
    }
}

/// Where and how one signal is sent.
#[derive(Clone)]
#[cfg_attr(not(all(feature = "otlp-grpc", feature = "tls")), allow(dead_code))]
pub(crate) struct Destination {
    /// The variable or the method that turned this export on.
    pub(crate) place: String,
    pub(crate) protocol: Protocol,
    pub(crate) url: Uri,
    pub(crate) headers: HeaderMap,
    pub(crate) timeout: Duration,
    pub(crate) gzip: bool,
    /// The certificate authority in PEM, trusted in place of the system's roots.
    pub(crate) authority: Option<Vec<u8>>,
    pub(crate) identity: Option<Identity>,
}

/// A client's certificate and key, in PEM.
#[derive(Clone)]
#[cfg_attr(not(all(feature = "otlp-grpc", feature = "tls")), allow(dead_code))]
pub(crate) struct Identity {
    pub(crate) certificate: Vec<u8>,
    pub(crate) key: Vec<u8>,
}

/// Shows the host and port alone, as the rest can hold a secret.
impl fmt::Debug for Destination {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.url.host().unwrap_or_default())?;
        self.url.port().map_or(Ok(()), |port| write!(f, ":{port}"))
    }
}

/// A variable that makes an export impossible turns that export off, and the program goes on. A
/// mistake in code stays an error.
pub(crate) fn unless_a_variable_is_bad<T>(
    export: Result<Option<T>, InitError>,
    signal: &str,
) -> Result<Option<T>, InitError> {
    match export {
        Err(InitError::Setting { place, problem }) if place.starts_with("OTEL_") => {
            console::warn(format!("{place}: {problem}; no {signal} are sent"));
            Ok(None)
        }
        other => other,
    }
}

/// `signal` is `traces`, `metrics` or `logs`.
pub(super) fn destination(
    signal: &str,
    chosen: &OtlpChoices,
    env: &Env,
) -> Result<Option<Destination>, InitError> {
    unless_a_variable_is_bad(DestinationReader { signal, chosen, env }.destination(), signal)
}

struct DestinationReader<'a> {
    signal: &'a str,
    chosen: &'a OtlpChoices,
    env: &'a Env,
}

impl DestinationReader<'_> {
    fn specific(&self, key: &str) -> Option<RawSetting> {
        self.env.get(&format!("OTEL_EXPORTER_OTLP_{}_{key}", self.signal.to_ascii_uppercase()))
    }

    fn variable(&self, key: &str) -> Option<RawSetting> {
        self.specific(key).or_else(|| self.env.get(&format!("OTEL_EXPORTER_OTLP_{key}")))
    }

    fn destination(&self) -> Result<Option<Destination>, InitError> {
        let exporter = self.env.get(&format!("OTEL_{}_EXPORTER", self.signal.to_ascii_uppercase()));
        let supported: &[_] = match self.signal {
            "metrics" => &["otlp", "none", "prometheus"],
            _ => &["otlp", "none"],
        };
        let exporters = lenient::words(exporter.clone(), supported);
        // A program's logs go elsewhere already, so an endpoint alone doesn't send them.
        let is_on_by_default = self.signal != "logs";
        if !exporters.as_ref().map_or(is_on_by_default, |named| named.contains(&"otlp")) {
            return Ok(None);
        }
        let endpoint = match &self.chosen.endpoint {
            Some(text) => {
                Some(RawSetting { place: "otlp_endpoint".into(), text: text.trim().into() })
            }
            None => self.variable("ENDPOINT"),
        };
        let place = match (&endpoint, exporter) {
            (Some(endpoint), _) => endpoint.place.clone(),
            (None, Some(exporter)) if exporters.is_some() => exporter.place,
            _ => return Ok(None),
        };

        let headers = self.headers()?;
        let (authority, identity) = (self.pem("CERTIFICATE")?, self.identity()?);
        let has_credentials = !headers.is_empty() || authority.is_some() || identity.is_some();
        let Some((protocol, url)) = self.address(endpoint.map(|raw| raw.text), has_credentials)
        else {
            return Err(InitError::setting(
                place,
                "this is not a URL like `http://collector:4318`",
            ));
        };
        Ok(Some(Destination {
            place,
            protocol,
            url,
            headers,
            timeout: lenient::timeout(self.variable("TIMEOUT"), DEFAULT_TIMEOUT.as_millis() as u32),
            gzip: lenient::word(self.variable("COMPRESSION"), &["gzip", "none"]) == Some("gzip"),
            authority,
            identity,
        }))
    }

    fn stated_protocol(&self) -> Option<Protocol> {
        if self.chosen.protocol.is_some() {
            return self.chosen.protocol;
        }
        match lenient::word(self.variable("PROTOCOL"), &[GRPC, HTTP_PROTOBUF])? {
            GRPC => Some(Protocol::Grpc),
            _ => Some(Protocol::Http),
        }
    }

    /// Takes the forms that servers' guides give as well: `grpc://host:4317`, and a bare `host:4317`.
    fn address(&self, endpoint: Option<String>, has_credentials: bool) -> Option<(Protocol, Uri)> {
        let stated = self.stated_protocol();
        let endpoint = endpoint.unwrap_or_else(|| match stated.unwrap_or(usual_protocol(None)) {
            Protocol::Grpc => format!("http://localhost:{GRPC_PORT}"),
            Protocol::Http => format!("http://localhost:{HTTP_PORT}"),
        });
        let (scheme, rest) = endpoint.split_once("://").unwrap_or(("", &endpoint));
        let scheme = scheme.to_ascii_lowercase();
        let port = format!("http://{rest}").parse::<Uri>().ok()?.port_u16();
        let protocol = match &*scheme {
            "grpc" | "grpcs" => Protocol::Grpc,
            _ => stated.unwrap_or(usual_protocol(port)),
        };
        let is_secure = match &*scheme {
            "http" => false,
            "https" | "grpcs" => true,
            "" | "grpc" => match lenient::flag(self.variable("INSECURE")) {
                Some(insecure) => !insecure,
                // A bare `host:port` for gRPC is the one form in the specification, and there the
                // default is TLS.
                None if scheme.is_empty() && stated == Some(Protocol::Grpc) => true,
                None => has_credentials || port.is_none_or(|port| port == HTTPS_PORT),
            },
            _ => return None,
        };

        let mut url = format!("{}://{rest}", if is_secure { "https" } else { "http" });
        let is_a_base = self.chosen.endpoint.is_some()
            || self.specific("ENDPOINT").is_none()
            || (scheme.is_empty() && !rest.contains('/'));
        if protocol == Protocol::Http && is_a_base {
            let (base, query) = url.split_at(url.find('?').unwrap_or(url.len()));
            url = format!("{}/v1/{}{query}", base.trim_end_matches('/'), self.signal);
        }
        let url: Uri = url.parse().ok()?;
        if url.host()?.is_empty() { None } else { Some((protocol, url)) }
    }

    fn headers(&self) -> Result<HeaderMap, InitError> {
        let mut headers = HeaderMap::new();
        for (name, value) in lenient::entries(self.variable("HEADERS"), header) {
            headers.insert(name, value);
        }
        for ((name, value), nth) in self.chosen.headers.iter().zip(1..) {
            let invalid =
                || InitError::setting("otlp_header", format!("header {nth} is not valid"));
            let (name, value) = header(name, value).ok_or_else(invalid)?;
            headers.insert(name, value);
        }
        Ok(headers)
    }

    fn pem(&self, key: &str) -> Result<Option<Vec<u8>>, InitError> {
        let read = |path: &str| match std::fs::read(path) {
            Ok(pem) if memchr::memmem::find(&pem, b"-----BEGIN").is_some() => Ok(pem),
            Ok(_) => Err(format!("{path} is not a PEM file")),
            Err(error) => Err(format!("cannot read {path}: {error}")),
        };
        self.variable(key).map(|path| path.parse(read)).transpose()
    }

    fn identity(&self) -> Result<Option<Identity>, InitError> {
        match (self.pem("CLIENT_CERTIFICATE")?, self.pem("CLIENT_KEY")?) {
            (Some(certificate), Some(key)) => Ok(Some(Identity { certificate, key })),
            (None, None) => Ok(None),
            _ => {
                let given = self.variable("CLIENT_CERTIFICATE").or(self.variable("CLIENT_KEY"));
                let place = given.map(|given| given.place).unwrap_or_default();
                Err(InitError::setting(
                    place,
                    "give both a client certificate and its key, or neither",
                ))
            }
        }
    }
}

/// Python's SDK defaults to gRPC, so guides for model servers name its port and no protocol.
fn usual_protocol(port: Option<u16>) -> Protocol {
    let suits_grpc = port == Some(GRPC_PORT) || !cfg!(feature = "otlp-http");
    if cfg!(feature = "otlp-grpc") && suits_grpc { Protocol::Grpc } else { Protocol::Http }
}

fn header(name: &str, value: &str) -> Option<(HeaderName, HeaderValue)> {
    let mut value = HeaderValue::from_bytes(value.as_bytes()).ok()?;
    value.set_sensitive(true);
    Some((HeaderName::try_from(name).ok()?, value))
}
