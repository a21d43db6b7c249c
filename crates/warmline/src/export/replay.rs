//! Sends the traces of loads that are long over, with the times that they had.

use std::collections::BTreeMap;
use std::time::Duration;

use opentelemetry_sdk::trace::SpanData;
use warmline_core::timeline::{SERVER, Timeline};

use super::otlp::{Cause, Sender};
use super::push::Retries;
use super::span_data::span_data;
use crate::settings::otel::OtelSettings;

/// How long a busy Collector is waited for, for each batch, while a user waits.
const INTERACTIVE_RETRY_BUDGET: Duration = Duration::from_secs(10);

/// Spans that will not be sent again, and the first reason.
#[derive(Debug)]
pub struct Undelivered {
    pub spans: usize,
    pub why: String,
}

/// Whether OpenTelemetry's settings say where traces go.
pub fn traces_have_a_destination() -> bool {
    OtelSettings::of_process(None).is_ok_and(|settings| settings.traces.is_some())
}

/// Sends each load to where OpenTelemetry's settings say, and waits for the answer.
pub fn export_traces(loads: &[Timeline]) -> Result<(), String> {
    export(loads, || Retries::while_busy(INTERACTIVE_RETRY_BUDGET)).map_err(|lost| lost.why)
}

/// As [`export_traces`], but waits up to `budget` for a Collector that is busy or away. Whatever
/// OTLP allows has then been retried, so the caller must not retry.
pub fn export_traces_patiently(loads: &[Timeline], budget: Duration) -> Result<(), Undelivered> {
    export(loads, || Retries::while_transient(budget))
}

fn export(loads: &[Timeline], retries: impl Fn() -> Retries) -> Result<(), Undelivered> {
    let mut by_server = BTreeMap::<_, Vec<_>>::new();
    for load in loads {
        let spans = (0..load.spans().len()).map(|index| span_data(load, index));
        by_server.entry(load.root().attributes.text(SERVER)).or_default().extend(spans);
    }
    let mut unsent: usize = by_server.values().map(Vec::len).sum();
    let mut refused: Option<Undelivered> = None;
    let send_all = async {
        for (server, spans) in &by_server {
            let (mut sender, batch_size) = sender(*server)?;
            for batch in spans.chunks(batch_size) {
                if let Some(Undelivered { spans, why }) =
                    deliver(&mut sender, batch, retries()).await?
                {
                    refused.get_or_insert(Undelivered { spans: 0, why }).spans += spans;
                }
                unsent -= batch.len();
            }
        }
        Ok(())
    };
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
    match runtime.map_err(|error| error.to_string()).and_then(|runtime| runtime.block_on(send_all))
    {
        Ok(()) => refused.map_or(Ok(()), Err),
        Err(why) => Err(Undelivered { spans: unsent + refused.map_or(0, |lost| lost.spans), why }),
    }
}

/// A sender for one server's spans, and how many it takes at once.
fn sender(server: Option<&str>) -> Result<(Sender<[SpanData]>, usize), String> {
    let settings = OtelSettings::of_process(server.map(String::from));
    let settings = settings.map_err(|error| error.to_string())?;
    // With no host or instance of our own: the load did not happen here.
    let resource = settings.resource_over([]);
    let to = settings.traces.ok_or("traces have nowhere to go; set OTEL_EXPORTER_OTLP_ENDPOINT")?;
    let sender = Sender::of_spans(&to, settings.batching.timeout, &resource);
    Ok((sender.map_err(|error| error.to_string())?, settings.batching.max_batch))
}

/// Returns what the Collector refused of this batch, or an error if it would take no other either.
async fn deliver(
    sender: &mut Sender<[SpanData]>,
    batch: &[SpanData],
    mut retries: Retries,
) -> Result<Option<Undelivered>, String> {
    loop {
        return match sender.send(batch).await {
            Ok(got) if got.rejected == 0 => Ok(None),
            Ok(got) => Ok(Some(Undelivered {
                spans: got.rejected,
                why: got.describe(&sender.to, "spans"),
            })),
            Err(failure) if retries.wait_after(Err(failure.cause)).await => continue,
            Err(failure) if matches!(failure.cause, Cause::Permanent | Cause::TooLarge) => {
                Ok(Some(Undelivered { spans: batch.len(), why: failure.why }))
            }
            Err(failure) => Err(failure.why),
        };
    }
}
