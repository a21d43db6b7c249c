//! One HTTP/1.1 connection to the Collector, kept between exports.

use std::fmt;
use std::sync::Mutex;

use bytes::Bytes;
use http::header::{HOST, LOCATION, PROXY_AUTHORIZATION};
use http::{HeaderMap, Request, Response, StatusCode, Uri};
use http_body_util::{BodyExt, Full, Limited};
use hyper::client::conn::http1::{self, SendRequest};
use warmline_core::sync::lock;

use super::connect::{BoxError, Connector};
use crate::settings::otel::Destination;

const MAX_REPLY_BYTES: usize = 4 << 20;

pub(super) struct HttpClient {
    connector: Connector,
    to: Destination,
    idle: Mutex<Option<SendRequest<Full<Bytes>>>>,
}

impl fmt::Debug for HttpClient {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Poster").field(&self.to).finish()
    }
}

impl HttpClient {
    pub(super) fn new(to: &Destination) -> Result<Self, Box<dyn std::error::Error>> {
        Ok(Self { connector: Connector::new(to)?, to: to.clone(), idle: Mutex::default() })
    }

    /// Posts the request's body to the destination, with the headers of both.
    pub(super) async fn post(&self, request: Request<Bytes>) -> Result<Response<Bytes>, BoxError> {
        let (mut head, body) = request.into_parts();
        head.headers.extend(self.to.headers.clone());
        let reply = self.post_to(&self.to.url, head.headers.clone(), body.clone()).await?;
        match self.redirect_within_the_server(&reply) {
            Some(moved) => self.post_to(&moved, head.headers, body).await,
            None => Ok(reply),
        }
    }

    /// The target of a 307 or 308 on the same server. Another server would get our headers, and any
    /// other redirect turns the export into a `GET`.
    fn redirect_within_the_server(&self, reply: &Response<Bytes>) -> Option<Uri> {
        let (StatusCode::TEMPORARY_REDIRECT | StatusCode::PERMANENT_REDIRECT) = reply.status()
        else {
            return None;
        };
        let location = reply.headers().get(LOCATION)?.to_str().ok()?;
        let (moved, ours): (Uri, _) = (location.parse().ok()?, &self.to.url);
        let is_a_path = location.starts_with('/') && !location.starts_with("//");
        let is_same = moved.scheme() == ours.scheme() && moved.authority() == ours.authority();
        (is_a_path || is_same).then_some(moved)
    }

    /// Only the path and the query of `url` count.
    async fn post_to(
        &self,
        url: &Uri,
        mut headers: HeaderMap,
        body: Bytes,
    ) -> Result<Response<Bytes>, BoxError> {
        let authority = self.to.url.authority().map_or("", |authority| authority.as_str());
        let host = authority.rsplit_once('@').map_or(authority, |(_user, host)| host);
        headers.entry(HOST).or_insert(host.try_into()?);
        let mut target = url.path_and_query().map_or("/", |path| path.as_str()).to_owned();
        if let Some(proxy) = self.connector.forwarding_proxy() {
            target = format!("http://{host}{target}");
            headers.extend(proxy.basic_auth().map(|auth| (PROXY_AUTHORIZATION, auth.clone())));
        }
        let mut request = Request::post(target).body(Full::new(body))?;
        *request.headers_mut() = headers;

        let mut connection = self.connection().await?;
        let (head, body) = connection.send_request(request).await?.into_parts();
        let body = Limited::new(body, MAX_REPLY_BYTES).collect().await?.to_bytes();
        *lock(&self.idle) = Some(connection);
        Ok(Response::from_parts(head, body))
    }

    async fn connection(&self) -> Result<SendRequest<Full<Bytes>>, BoxError> {
        let idle = lock(&self.idle).take();
        if let Some(mut connection) = idle {
            if connection.ready().await.is_ok() {
                return Ok(connection);
            }
        }
        let (connection, driver) =
            http1::handshake(self.connector.clone().connect().await?).await?;
        tokio::spawn(driver);
        Ok(connection)
    }
}
