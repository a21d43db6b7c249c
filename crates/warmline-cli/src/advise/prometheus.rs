//! A fleet's starts, from Prometheus's query API.

use std::time::Duration;

use http::{HeaderMap, StatusCode};
use http_body_util::BodyExt;
use serde::Deserialize;
use url::Url;

use super::FoundStarts;
use super::series::{self, InstantSample, QueriedStarts, TIME};
use crate::CommandError;
use crate::http_client::{Client, root_cause};

/// A little over Prometheus's own limit for a query, whose error says more than ours.
const TIMEOUT: Duration = Duration::from_secs(130);
const LARGEST_REPLY_MIB: usize = 64;

pub(super) struct Prometheus {
    url: Url,
    /// The URL for messages, without its password and parameters.
    shown: String,
}

#[derive(Deserialize)]
#[serde(tag = "status", rename_all = "lowercase")]
enum Reply {
    Success {
        data: Vector,
        #[serde(default)]
        warnings: Vec<String>,
        /// VictoriaMetrics says this where Thanos and Mimir warn.
        #[serde(default, rename = "isPartial")]
        is_partial: bool,
    },
    Error {
        error: String,
    },
}

#[derive(Deserialize)]
struct Vector {
    result: Vec<InstantSample>,
}

impl Prometheus {
    pub(super) fn at(url: &str) -> Result<Self, CommandError> {
        let mut url = crate::http_url(url).ok_or_else(|| {
            CommandError::Unusable("--prometheus needs a URL such as http://localhost:9090".into())
        })?;
        let path = url.path().trim_end_matches('/').to_owned();
        url.set_path(&format!("{path}/api/v1/query"));
        Ok(Self { shown: url.origin().ascii_serialization() + &path, url })
    }

    /// The starts that ended within `since`.
    pub(super) fn starts(mut self, since: Duration) -> Result<FoundStarts, CommandError> {
        self.url.query_pairs_mut().append_pair("query", &series::query(since.as_secs()));
        let (samples, mut notes) = self.query().map_err(|why| {
            CommandError::Unusable(format!("cannot query Prometheus at {}: {why}", self.shown))
        })?;

        let QueriedStarts { starts, series, unlabelled } = series::starts(&samples);
        if unlabelled > 0 {
            notes.push(format!(
                "{unlabelled} of {series} series of {TIME} are left out, as they lack a model, an \
                 outcome or a trace_id. Does a view or a relabelling drop those?"
            ));
        }
        let why_none = format!(
            "Prometheus at {} has no start that ended in the last {}; check that it has {TIME}, or \
             look further back with --since",
            self.shown,
            humantime::format_duration(since)
        );
        Ok(FoundStarts { starts, notes, why_none })
    }

    /// The samples, and a note for each sign that some are missing.
    fn query(&self) -> Result<(Vec<InstantSample>, Vec<String>), String> {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
        let runtime = runtime.map_err(|error| error.to_string())?;
        let reply = runtime.block_on(async { tokio::time::timeout(TIMEOUT, self.get()).await });
        let (status, body) = reply.map_err(|_| "operation timed out")??;
        match serde_json::from_slice(&body) {
            Ok(Reply::Success { data, warnings, is_partial }) => {
                let warned = warnings.iter().map(|warning| format!("warned {warning:?}"));
                let signs = warned.chain(is_partial.then(|| "gave a partial answer".into()));
                let note =
                    |sign| format!("Starts may be missing, and values too low: Prometheus {sign}.");
                Ok((data.result, signs.map(note).collect()))
            }
            Ok(Reply::Error { error }) => Err(format!("it answered {status}: {error:?}")),
            Err(error) if status.is_success() && error.is_eof() => {
                Err(format!("its answer breaks off after {} bytes", body.len()))
            }
            Err(_) => {
                let start: String =
                    String::from_utf8_lossy(&body).trim().chars().take(80).collect();
                Err(format!(
                    "it answered {status} with {start:?}, which is no query result; is this its base URL?"
                ))
            }
        }
    }

    async fn get(&self) -> Result<(StatusCode, Vec<u8>), String> {
        let client = Client::from_environment(&self.url).map_err(|error| root_cause(&*error))?;
        let response = client.send(&self.url, HeaderMap::new(), None).await;
        let mut response = response.map_err(|error| root_cause(&*error))?;
        let mut body = Vec::new();
        while let Some(frame) = response.frame().await {
            let frame =
                frame.map_err(|error| format!("its answer breaks off: {}", root_cause(&error)))?;
            body.extend_from_slice(&frame.into_data().unwrap_or_default());
            if body.len() > LARGEST_REPLY_MIB << 20 {
                return Err(format!("its answer is over {LARGEST_REPLY_MIB} MiB; shorten --since"));
            }
        }
        Ok((response.status(), body))
    }
}
