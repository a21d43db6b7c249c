//! What an HTTP reply says of the export that it answers.

use std::time::Duration;

use bytes::Bytes;
use http::Response;
use http::header::{CONTENT_TYPE, RETRY_AFTER};
use prost::Message;
use serde_json::{Map, Value};
use warmline_core::clock::Clock;

use super::{Cause, ExportResult, Receipt};

/// One signal's `Export…ServiceResponse`.
pub(super) trait Acknowledgement: Message + Default + Into<Receipt> + 'static {}

impl<T: Message + Default + Into<Receipt> + 'static> Acknowledgement for T {}

/// The part of `google.rpc.Status` that OTLP uses.
#[derive(Message)]
struct Status {
    #[prost(string, tag = "2")]
    message: String,
}

pub(super) fn read<Body: Acknowledgement>(reply: &Response<Bytes>) -> ExportResult {
    let (status, kind) = (reply.status(), content_type(reply));
    let cause = match status.as_u16() {
        200..300 if kind == "text/html" => {
            let why = "it answered with a web page, such as one to sign in on, and not in OTLP";
            return Err(Cause::Refused.because(why));
        }
        200..300 => match receipt::<Body>(reply) {
            Some(receipt) => return Ok(receipt),
            None => {
                let why = format!("it answered {status}, but not in OTLP{}", explanation(reply));
                return Err(Cause::Permanent.because(why));
            }
        },
        429 | 502..=504 => Cause::Busy(retry_after(reply)),
        413 => Cause::TooLarge,
        300..=399 | 401 | 403..=405 | 407 => Cause::Refused,
        _ => Cause::Permanent,
    };
    let hint = if status == 404 { "; only a signal's own endpoint ends in /v1/…" } else { "" };
    Err(cause.because(format!("it answered {status}{}{hint}", explanation(reply))))
}

fn content_type(reply: &Response<Bytes>) -> String {
    let header = reply.headers().get(CONTENT_TYPE).and_then(|value| value.to_str().ok());
    header.and_then(|value| value.split(';').next()).unwrap_or_default().trim().to_ascii_lowercase()
}

/// Some backends acknowledge protobuf in OTLP's JSON.
fn receipt<Body: Acknowledgement>(reply: &Response<Bytes>) -> Option<Receipt> {
    let Ok(mut json) = serde_json::from_slice::<Map<String, Value>>(reply.body()) else {
        let is_text = content_type(reply).starts_with("text/") && !reply.body().is_empty();
        return Body::decode(&reply.body()[..]).ok().filter(|_| !is_text).map(Into::into);
    };
    let part = json.remove("partialSuccess").unwrap_or_default();
    let counts = ["rejectedSpans", "rejectedDataPoints", "rejectedLogRecords"];
    // A 64-bit number may be in quotes.
    let count = |key: &&str| part[*key].to_string().trim_matches('"').parse().ok();
    json.is_empty().then(|| Receipt {
        rejected: counts.iter().find_map(count).unwrap_or(0),
        remark: part["errorMessage"].as_str().unwrap_or_default().into(),
    })
}

/// The server's own words, after a colon, if it has any.
fn explanation(reply: &Response<Bytes>) -> String {
    let body = &reply.body()[..];
    let words = match Status::decode(body) {
        Ok(status) if !status.message.is_empty() => status.message,
        _ if content_type(reply) == "text/html" => String::new(),
        _ => std::str::from_utf8(body).unwrap_or_default().into(),
    };
    if words.trim().is_empty() { String::new() } else { format!(": {}", words.trim()) }
}

fn retry_after(reply: &Response<Bytes>) -> Option<Duration> {
    let text = reply.headers().get(RETRY_AFTER)?.to_str().ok()?;
    text.parse().map(Duration::from_secs).ok().or_else(|| {
        let date = jiff::fmt::rfc2822::DateTimeParser::new().parse_timestamp(text).ok()?;
        std::time::SystemTime::try_from(date).ok()?.duration_since(Clock::System.wall()).ok()
    })
}

#[cfg(test)]
mod tests {
    use opentelemetry_proto::tonic::collector::trace::v1::ExportTraceServiceResponse;

    use super::*;

    fn answer(status: u16, kind: &str, body: impl Into<Bytes>) -> Result<usize, (Cause, String)> {
        let reply = Response::builder().status(status).header(CONTENT_TYPE, kind);
        let answer = read::<ExportTraceServiceResponse>(&reply.body(body.into()).unwrap());
        answer.map(|receipt| receipt.rejected).map_err(|failure| (failure.cause, failure.why))
    }

    #[test]
    fn only_otlps_own_answer_is_a_success() {
        assert_eq!(answer(200, "application/x-protobuf", ""), Ok(0));
        assert_eq!(answer(202, "text/plain", ""), Ok(0));
        assert_eq!(answer(200, "application/json", "{}"), Ok(0));
        assert_eq!(answer(200, "", r#"{"partialSuccess":{"rejectedSpans":"3"}}"#), Ok(3));
        for (kind, body, cause) in [
            ("text/html; charset=utf-8", "<html>Sign in</html>", Cause::Refused),
            ("Text/HTML", "", Cause::Refused),
            ("application/json", r#"{"status":"healthy"}"#, Cause::Permanent),
            // This is valid protobuf too.
            ("text/plain", "hi", Cause::Permanent),
            ("", "<html>", Cause::Permanent),
        ] {
            assert_eq!(answer(200, kind, body).unwrap_err().0, cause, "{body}");
        }
    }

    #[test]
    fn an_error_has_the_servers_message() {
        let status = Status { message: "unknown tenant".into() }.encode_to_vec();
        assert_eq!(
            answer(400, "application/x-protobuf", status),
            Err((Cause::Permanent, "it answered 400 Bad Request: unknown tenant".into()))
        );
        assert_eq!(
            answer(401, "text/plain", "no org id\n"),
            Err((Cause::Refused, "it answered 401 Unauthorized: no org id".into()))
        );
    }
}
