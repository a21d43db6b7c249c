//! One request to a model.

use std::sync::Arc;
use std::time::Instant;

use opentelemetry::Context;
use warmline_core::ids::Ids;
use warmline_core::store::{Amount, Series};
use warmline_core::timeline::Outcome;

use super::Model;
use super::model::Labels;
use crate::span_ids::sampled_ids;

/// A request to a [`Model`], from when it is queued until it ends.
///
/// If it is dropped with no call to [`finish`](Self::finish), [`succeed`](Self::succeed) or
/// [`fail`](Self::fail), it counts as `cancelled`, or as `panic` during one. Either way it leaves
/// the queue depth and the count in flight.
#[derive(Debug)]
#[must_use = "dropping a request ends it as cancelled"]
pub struct Request {
    model: Model,
    /// `None` before telemetry is set up.
    queued_at: Option<Instant>,
    started_at: Option<Instant>,
    /// The span that the request was queued in. A batch may end the request on another thread.
    span: Option<Ids>,
    tokens: Option<Tokens>,
    outcome: Option<Outcome>,
    error_type: Option<Box<str>>,
    began_panicking: bool,
}

#[derive(Debug)]
struct Tokens {
    first_at: Instant,
    last_at: Instant,
    after_first: u64,
}

fn step(level: &Option<Arc<Series>>, by: f64) {
    if let Some(series) = level {
        series.record(Amount::Number(by));
    }
}

impl Request {
    pub(super) fn queue(model: Model) -> Self {
        let queued_at = model.meters().map(|meters| {
            let Labels { label: name, version, .. } = model.labels();
            step(&meters.active, 1.0);
            step(&meters.queue_depth, 1.0);
            meters.torchserve.requests.number(&[name, version], 1.0);
            meters.clock.now()
        });
        let began_panicking = std::thread::panicking();
        Self {
            model,
            queued_at,
            started_at: None,
            span: Context::map_current(sampled_ids),
            tokens: None,
            outcome: None,
            error_type: None,
            began_panicking,
        }
    }

    /// Takes the request off the queue. [`Model::batch`] does this for a whole batch.
    pub fn start(&mut self) {
        if let (Some(meters), Some(queued_at), None) =
            (self.model.meters(), self.queued_at, self.started_at)
        {
            let now = *self.started_at.insert(meters.clock.now());
            let (model, waited) = ([self.model.label()], now.saturating_duration_since(queued_at));
            step(&meters.queue_depth, -1.0);
            meters.queue_time.traced_time(&model, waited, || self.span);
            meters.torchserve.queue_time.time(&model, waited);
        }
    }

    /// Counts the tokens of the prompt, or `count` more of them.
    pub fn input_tokens(&mut self, count: u64) {
        if let Some(meters) = self.model.meters() {
            meters.input_tokens.add(self.model.label(), count);
        }
    }

    /// Says that `count` more output tokens are ready. The first call marks the first token, and
    /// the time per token is the mean over the tokens of later calls.
    pub fn tokens(&mut self, count: u64) {
        self.start();
        let Some(meters) = self.model.meters() else { return };
        if count == 0 {
            return;
        }
        let now = meters.clock.now();
        meters.output_tokens.add(self.model.label(), count);
        self.tokens = Some(match self.tokens.take() {
            None => Tokens { first_at: now, last_at: now, after_first: 0 },
            Some(so_far) => Tokens {
                last_at: now,
                after_first: so_far.after_first.saturating_add(count),
                ..so_far
            },
        });
    }

    /// Ends as `ok`.
    pub fn succeed(mut self) {
        self.outcome = Some(Outcome::Ok);
    }

    /// Ends as `error`.
    pub fn fail(mut self) {
        self.outcome = Some(Outcome::Error);
    }

    /// Ends as `error`, with a kind such as `overloaded` or `validation` as its `error.type`. Each
    /// kind makes its own series, so don't give a message.
    pub fn fail_as(mut self, kind: &str) {
        if !kind.is_empty() {
            self.error_type = Some(kind.into());
        }
        self.fail();
    }

    /// Ends as `ok` or `error`, by `result`.
    pub fn finish<T, E>(self, result: &Result<T, E>) {
        if result.is_ok() { self.succeed() } else { self.fail() }
    }
}

impl Drop for Request {
    fn drop(&mut self) {
        let (Some(meters), Some(queued_at)) = (self.model.meters(), self.queued_at) else {
            return;
        };
        let dropped = || {
            if std::thread::panicking() && !self.began_panicking {
                Outcome::Panic
            } else {
                Outcome::Cancelled
            }
        };
        let outcome = self.outcome.unwrap_or_else(dropped);
        let Labels { label: name, version, operation, provider, .. } = self.model.labels();
        let error_type = match outcome {
            Outcome::Ok => "",
            _ => self.error_type.as_deref().unwrap_or(outcome.as_str()),
        };
        let gen_ai = [name.as_str(), operation, provider, error_type];
        let since_queued = |then: Instant| then.saturating_duration_since(queued_at);
        let total = meters.clock.since(queued_at);

        meters.requests.number(&[name, outcome.as_str()], 1.0);
        meters.duration.traced_time(&gen_ai, total, || self.span);
        if self.started_at.is_none() {
            step(&meters.queue_depth, -1.0);
        }
        step(&meters.active, -1.0);

        // OTel's conventions and TorchServe both keep the rest to requests that succeeded.
        if outcome != Outcome::Ok {
            return;
        }
        meters.torchserve.latency.time(&[name, version], total);
        meters
            .torchserve
            .queue_latency
            .time(&[name, version], self.started_at.map(since_queued).unwrap_or_default());
        if let Some(Tokens { first_at, last_at, after_first }) = self.tokens {
            meters.time_to_first_token.traced_time(&gen_ai, since_queued(first_at), || self.span);
            if after_first > 0 {
                let decoding = last_at.saturating_duration_since(first_at);
                let per_token = decoding.div_f64(after_first as f64);
                meters.time_per_token.traced_time(&gen_ai, per_token, || self.span);
            }
        }
    }
}
