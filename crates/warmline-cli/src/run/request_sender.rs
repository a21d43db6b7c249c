//! `--request`, sent by another command of ours to a server that is ready.

use std::time::Duration;

use tokio::runtime::Runtime;

use super::request::FirstRequest;
use super::{ServerOptions, http};
use crate::http_client::Client;

const POLL: Duration = Duration::from_millis(50);
/// The rest of an answer is read, but not kept.
const MAX_ANSWER_BYTES: usize = 1 << 20;

pub(crate) struct RequestSender {
    runtime: Runtime,
    client: Client,
    request: FirstRequest,
}

impl RequestSender {
    /// `None` without `--request`.
    pub(crate) fn new(server: &ServerOptions) -> Result<Option<Self>, String> {
        let Some(request) = server.request()? else { return Ok(None) };
        let cannot = |error: &dyn std::error::Error| format!("cannot send --request: {error}");
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
        let runtime = runtime.map_err(|error| cannot(&error))?;
        let client = http::client().map_err(|error| cannot(&*error))?;
        Ok(Some(Self { runtime, client, request }))
    }

    /// The answer's body, or an error that completes the sentence "the request …".
    pub(crate) fn ask(&self, must_give_up: impl Fn() -> bool) -> Result<Vec<u8>, String> {
        let mut body = Vec::new();
        let keep = |chunk: &[u8]| body.extend(chunk.iter().take(MAX_ANSWER_BYTES - body.len()));
        let given_up = async {
            while !must_give_up() {
                tokio::time::sleep(POLL).await;
            }
        };
        self.runtime.block_on(async {
            tokio::select! {
                sent = self.request.send_and_read(&self.client, keep) => {
                    sent.map_err(|failed| failed.to_string())
                }
                () = given_up => Err("was never answered".into()),
            }
        })?;
        Ok(body)
    }
}
