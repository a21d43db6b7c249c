//! One push of metrics, whichever protocol carries its messages.

use opentelemetry_proto::tonic::collector::metrics::v1::ExportMetricsServiceRequest as Message;
use prost::Message as _;

use super::delta::{Delivered, Pending};
use super::split::into_small_messages;
use super::{Cause, ExportResult, Receipt, Sending, Transport};
use crate::export::collected::Collected;
use crate::export::otlp_metrics::last_values;

/// A Collector refuses a message over 4 MiB.
const MAX_MESSAGE_BYTES: usize = 3_500_000;
/// A backend that refuses even this little has another reason.
const MIN_MESSAGE_BYTES: usize = 4096;
/// How many timeouts a delta's answer is awaited for, before the delta is sent again.
const TIMEOUTS_FOR_A_LATE_ANSWER: u32 = 3;

pub(super) trait MetricsClient: Send + 'static {
    fn export(&self, message: Message) -> Sending<'static>;
}

pub(super) struct MetricExporter<C> {
    client: C,
    /// `None` for running totals.
    delivered: Option<Delivered>,
    unsettled: Option<Unsettled>,
    /// The size that messages are split to. It falls when one is refused for its size.
    message_bytes: usize,
}

/// Deltas that may have arrived, and so can never be part of a later push. They are sent again only
/// just as they were, so that a backend can tell a repeat by its times.
struct Unsettled {
    message: Message,
    pending: Pending,
    /// The request in flight. It is kept past a timeout, as its answer may only be late.
    request: Option<Sending<'static>>,
    waits: u32,
    tries: u32,
}

impl<C: MetricsClient> MetricExporter<C> {
    pub(super) fn new(client: C, as_deltas: bool) -> Self {
        let delivered = as_deltas.then(Delivered::default);
        Self { client, delivered, unsettled: None, message_bytes: MAX_MESSAGE_BYTES }
    }

    async fn push(&mut self, metrics: &Collected) -> ExportResult {
        let mut all = self.settle().await?;
        let mut waiting = self.messages(metrics);
        let mut permanent = None;
        while let Some(message) = waiting.next() {
            let half = message.encoded_len().min(self.message_bytes) / 2;
            match self.send_message(message).await {
                Ok(Receipt { rejected, remark }) => {
                    all.rejected = all.rejected.saturating_add(rejected);
                    if all.remark.is_empty() {
                        all.remark = remark;
                    }
                }
                Err(failure) if failure.cause == Cause::TooLarge && half >= MIN_MESSAGE_BYTES => {
                    self.message_bytes = half;
                    waiting = self.messages(metrics);
                }
                Err(failure) if failure.cause == Cause::Permanent => permanent = Some(failure),
                Err(failure) => return Err(failure),
            }
        }
        // The size creeps back up, in case the refusal was temporary.
        self.message_bytes = MAX_MESSAGE_BYTES.min(self.message_bytes + self.message_bytes / 16);
        if let Some(delivered) = &mut self.delivered {
            delivered.end_push();
        }
        permanent.map_or(Ok(all), Err)
    }

    /// The last values of ended series come first, as a series may have begun again since.
    fn messages(&self, metrics: &Collected) -> impl Iterator<Item = Message> + use<C> {
        let (current, bytes) = (Message::from(metrics), self.message_bytes);
        let whole = [last_values(&metrics.last_values, &current), Some(current)];
        whole.into_iter().flatten().flat_map(move |message| into_small_messages(message, bytes))
    }

    async fn send_message(&mut self, mut message: Message) -> ExportResult {
        let Some(delivered) = &mut self.delivered else {
            return self.client.export(message).await;
        };
        let pending = delivered.subtract_from(&mut message);
        if has_metrics(&message) {
            self.unsettled =
                Some(Unsettled { message, pending, request: None, waits: 0, tries: 0 });
        }
        self.settle().await
    }

    /// Sends the unsettled deltas. A timeout drops this future, so its state is all in `self`.
    async fn settle(&mut self) -> ExportResult {
        let (Some(deltas), Some(delivered)) = (&mut self.unsettled, &mut self.delivered) else {
            return Ok(Receipt::default());
        };
        let request = match deltas.request.take() {
            Some(request) if deltas.waits < TIMEOUTS_FOR_A_LATE_ANSWER => request,
            _ => {
                (deltas.waits, deltas.tries) = (0, deltas.tries + 1);
                self.client.export(deltas.message.clone())
            }
        };
        deltas.waits += 1;
        let answer = deltas.request.insert(request).await;
        deltas.request = None;

        let receipt = match answer {
            Ok(receipt) => receipt,
            // The Collector has not read these deltas, so the next push can include them.
            Err(failure)
                if deltas.tries == 1
                    && matches!(failure.cause, Cause::Refused | Cause::TooLarge) =>
            {
                self.unsettled = None;
                return Err(failure);
            }
            Err(failure) if failure.cause.is_transient() || failure.cause == Cause::Refused => {
                return Err(failure);
            }
            Err(failure) => Receipt { rejected: deltas.pending.len(), remark: failure.why },
        };
        delivered.confirm(std::mem::take(&mut deltas.pending));
        self.unsettled = None;
        Ok(receipt)
    }
}

impl<C: MetricsClient> Transport<Collected> for MetricExporter<C> {
    fn send<'a>(&'a mut self, metrics: &'a Collected) -> Sending<'a> {
        Box::pin(self.push(metrics))
    }
}

fn has_metrics(message: &Message) -> bool {
    let mut scopes = message.resource_metrics.iter().flat_map(|resource| &resource.scope_metrics);
    scopes.any(|scope| !scope.metrics.is_empty())
}
