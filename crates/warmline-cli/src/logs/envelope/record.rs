//! One entry of a log in JSON, as a logger, a container runtime or a log store writes it.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::io::Write;

use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;

use super::labels;

/// Tools give the same key different types, so values are parsed only once they are wanted.
type Raw<'a> = Option<&'a RawValue>;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(in crate::logs) struct Record<'a> {
    /// Docker's `log` is the line. Filebeat's is an object that says where the line came from.
    #[serde(borrow)]
    log: Raw<'a>,
    // Each name for the message has its own field, as serde refuses a record with two aliases of
    // one.
    message: Raw<'a>,
    msg: Raw<'a>,
    #[serde(rename = "@message", alias = "MESSAGE")]
    indexed_message: Raw<'a>,
    line: Raw<'a>,
    text_payload: Raw<'a>,
    json_payload: Raw<'a>,
    fields: Raw<'a>,
    target: Raw<'a>,
    logger: Raw<'a>,
    span: Raw<'a>,

    time: Raw<'a>,
    #[serde(alias = "__REALTIME_TIMESTAMP")]
    timestamp: Raw<'a>,
    #[serde(rename = "@timestamp")]
    indexed_time: Raw<'a>,
    asctime: Raw<'a>,
    date: Raw<'a>,
    ts: Raw<'a>,

    kubernetes: Raw<'a>,
    resource: Raw<'a>,
    labels: Raw<'a>,
    #[serde(alias = "pod", alias = "pod_name")]
    pod_name: Raw<'a>,
    #[serde(alias = "container", alias = "container_name")]
    container_name: Raw<'a>,
    #[serde(alias = "@logStream", alias = "logStream", alias = "_SYSTEMD_UNIT")]
    log_stream_name: Raw<'a>,
}

/// A line of Docker's own file. It has no other keys, and so is read in one pass.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct DockerLine<'a> {
    #[serde(borrow)]
    pub(super) log: Cow<'a, str>,
    #[serde(rename = "stream")]
    _stream: &'a str,
    pub(super) time: &'a str,
}

impl<'a> DockerLine<'a> {
    pub(super) fn parse(json: &'a [u8]) -> Option<Self> {
        if !json.starts_with(br#"{"log":""#) || !json.ends_with(br#"Z"}"#) {
            return None;
        }
        serde_json::from_str(str::from_utf8(json).ok()?).ok()
    }
}

/// Serde borrows a `Cow` only when it is a field by itself.
#[derive(Deserialize)]
struct Text<'a>(#[serde(borrow)] Cow<'a, str>);

fn parse<'a, T: Deserialize<'a>>(raw: Raw<'a>) -> Option<T> {
    serde_json::from_str(raw?.get()).ok()
}

fn string(raw: Raw<'_>) -> Option<Cow<'_, str>> {
    parse(raw).map(|Text(text)| text)
}

impl<'a> Record<'a> {
    pub(in crate::logs) fn parse(json: &'a [u8]) -> Option<Self> {
        if json.starts_with(b"{") { serde_json::from_slice(json).ok() } else { None }
    }

    /// The entry as its logger would print it in plain text, so that one pattern serves both.
    pub(in crate::logs) fn text(&self) -> Option<Cow<'_, [u8]>> {
        let keys =
            [self.log, self.message, self.msg, self.indexed_message, self.text_payload, self.line];
        let message = match keys.into_iter().find_map(string) {
            Some(message) => message,
            None => parse::<Self>(self.json_payload.or(self.fields))
                .and_then(|inner| String::from_utf8(inner.text()?.into()).ok())?
                .into(),
        };
        let mut text = match message {
            Cow::Borrowed(text) => Cow::from(text.trim_end().as_bytes()),
            Cow::Owned(mut text) => {
                text.truncate(text.trim_end().len());
                Cow::from(text.into_bytes())
            }
        };
        if let Some(target) = string(self.target.or(self.logger)) {
            text = [target.as_bytes(), b": ", &text].concat().into();
        }
        for (key, value) in parse::<BTreeMap<String, Value>>(self.span).unwrap_or_default() {
            if key != "name" {
                let _ = write!(text.to_mut(), " {key}={value}");
            }
        }
        Some(text)
    }

    /// A date, or a count since 1970.
    pub(in crate::logs) fn time(&self) -> Option<&'a [u8]> {
        let time = self.time.or(self.timestamp).or(self.indexed_time).or(self.asctime);
        Some(time.or(self.date).or(self.ts)?.get().trim_matches('"').as_bytes())
    }

    /// The pod, or else the stream, that wrote the entry.
    pub(in crate::logs) fn source(&self) -> Option<String> {
        let in_resource = || parse::<Self>(self.resource)?.labels;
        if let Some(labels) = self.kubernetes.or_else(in_resource).or(self.labels) {
            return labels::source_in_json(labels);
        }
        let container = string(self.container_name);
        match string(self.pod_name) {
            Some(pod) => Some(labels::pod_source(&pod, container.as_deref())),
            None => string(self.log_stream_name).or(container).map(Cow::into_owned),
        }
    }
}
