//! `--request`: a real request to the server. No message here quotes its body, its headers' values
//! or the answer, as any of them may be private.

use std::fmt;
use std::fs::File;
use std::io::Read;

use http::StatusCode;
use http::header::{CONTENT_TYPE, HeaderMap, HeaderName, HeaderValue};
use http_body_util::BodyExt;
use hyper::body::Bytes;
use serde_json::Value;
use tower::BoxError;
use url::Url;

use crate::http_client::{Client, root_cause};

/// Shorter private texts would be found in any message.
const MIN_PRIVATE_BYTES: usize = 4;
const MAX_PRIVATE_TEXTS: usize = 1000;
const MAX_BODY_BYTES: u64 = 64 << 20;

pub(super) enum RequestError {
    Status(StatusCode),
    NoAnswer(BoxError),
}

impl fmt::Display for RequestError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Status(status) => write!(f, "was answered with {status}"),
            Self::NoAnswer(error) => write!(f, "got no whole answer: {}", root_cause(&**error)),
        }
    }
}

pub(super) struct FirstRequest {
    pub(super) url: Url,
    headers: HeaderMap,
    body: Option<Bytes>,
}

impl FirstRequest {
    pub(super) fn new<'a>(
        url: &str,
        body: Option<&str>,
        headers: impl Iterator<Item = &'a str>,
    ) -> Result<Self, String> {
        let url = crate::http_url(url)
            .ok_or("--request: this is not a URL like `http://127.0.0.1:8000/predict`")?;
        let body = body.map(read_body).transpose()?.map(Bytes::from);
        let mut headers = read_headers(headers)?;
        if body.as_deref().and_then(as_json).is_some() {
            headers.entry(CONTENT_TYPE).or_insert(HeaderValue::from_static("application/json"));
        }
        Ok(Self { url, headers, body })
    }

    /// Waits for the whole answer, as a stream's first byte comes before the model has run.
    pub(super) async fn send(&self, client: &Client) -> Result<(), RequestError> {
        self.send_and_read(client, |_| ()).await
    }

    pub(super) async fn send_and_read(
        &self,
        client: &Client,
        mut read: impl FnMut(&[u8]),
    ) -> Result<(), RequestError> {
        let answer = client.send(&self.url, self.headers.clone(), self.body.clone()).await;
        let mut answer = answer.map_err(RequestError::NoAnswer)?;
        if !answer.status().is_success() {
            return Err(RequestError::Status(answer.status()));
        }
        while let Some(frame) = answer.frame().await {
            let frame = frame.map_err(|error| RequestError::NoAnswer(error.into()))?;
            read(&frame.into_data().unwrap_or_default());
        }
        Ok(())
    }

    /// What the server might quote in an error, longest first.
    pub(super) fn private_texts(&self) -> Vec<String> {
        let mut texts = Vec::new();
        for (name, value) in &self.headers {
            if name != CONTENT_TYPE {
                let value = String::from_utf8_lossy(value.as_bytes());
                // A token is often quoted without its scheme.
                texts.extend(value.split_once(' ').map(|(_, token)| token.to_owned()));
                texts.push(value.into());
            }
        }
        if let Some(body) = &self.body {
            texts.push(String::from_utf8_lossy(body).trim().into());
            if let Some(json) = as_json(body) {
                add_strings(json, &mut texts);
            }
        }
        texts.retain(|text| text.len() >= MIN_PRIVATE_BYTES);
        texts.truncate(MAX_PRIVATE_TEXTS);
        texts.sort_by_key(|text| std::cmp::Reverse(text.len()));
        texts
    }
}

fn as_json(body: &[u8]) -> Option<Value> {
    serde_json::from_slice(body).ok()
}

fn add_strings(json: Value, texts: &mut Vec<String>) {
    match json {
        Value::String(text) => texts.push(text),
        Value::Array(items) => items.into_iter().for_each(|item| add_strings(item, texts)),
        Value::Object(fields) => fields.into_values().for_each(|item| add_strings(item, texts)),
        _ => {}
    }
}

fn read_body(flag: &str) -> Result<Vec<u8>, String> {
    let Some(path) = flag.strip_prefix('@') else { return Ok(flag.into()) };
    let cannot = |error| format!("--request-body: cannot read {path}: {error}");
    let mut bytes = Vec::new();
    let file = File::open(path).map_err(cannot)?;
    if file.take(MAX_BODY_BYTES + 1).read_to_end(&mut bytes).map_err(cannot)? as u64
        > MAX_BODY_BYTES
    {
        return Err(format!("--request-body: {path} is over {} MiB", MAX_BODY_BYTES >> 20));
    }
    // Windows saves JSON with a byte order mark, or as UTF-16, and servers take neither.
    let (text, ..) = encoding_rs::UTF_8.decode(&bytes);
    Ok(if as_json(text.as_bytes()).is_some() { text.as_bytes().into() } else { bytes })
}

fn read_headers<'a>(lines: impl Iterator<Item = &'a str>) -> Result<HeaderMap, String> {
    let mut headers = HeaderMap::new();
    for (index, line) in lines.filter(|line| !line.trim().is_empty()).enumerate() {
        let malformed = || format!("--request-header: header {} is not `Name: value`", index + 1);
        let (name, value) = line.split_once(':').ok_or_else(malformed)?;
        let name = HeaderName::try_from(name.trim()).map_err(|_| malformed())?;
        let value = HeaderValue::try_from(value.trim()).map_err(|_| malformed())?;
        headers.try_append(name, value).map_err(|_| "--request-header: there are too many")?;
    }
    Ok(headers)
}
