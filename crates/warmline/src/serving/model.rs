//! A served model, and its batches.

use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use warmline_core::clock::Clock;
use warmline_core::store::{Amount, Feed, Series};
use warmline_core::timeline::kept_name;

use super::{OnceRunning, Request};
use crate::inputs::Inputs;
use crate::torchserve::RequestMeters;

/// One model's request metrics. It is cheap to clone.
///
/// ```
/// # let recorder = warmline::testing::Recorder::new();
/// use warmline::serving::Model;
///
/// let model = Model::new("smol-lm").operation("chat");
///
/// let mut request = model.request(); // queued
/// request.input_tokens(512);
/// request.start();                   // the model takes it
/// request.tokens(1);                 // the first token
/// request.tokens(24);
/// request.succeed();
/// # assert_eq!(recorder.value("model.requests", &[("outcome", "ok")]), Some(1.0));
/// ```
#[derive(Clone, Debug)]
pub struct Model(Arc<ModelInner>);

#[derive(Debug)]
struct ModelInner {
    labels: Labels,
    meters: OnceRunning<Meters>,
}

#[derive(Clone, Debug)]
pub(super) struct Labels {
    name: String,
    /// The name with its secrets redacted, as the model's load has it.
    pub(super) label: String,
    pub(super) version: String,
    pub(super) operation: String,
    pub(super) provider: String,
}

#[derive(Debug)]
pub(super) struct Meters {
    pub(super) clock: Clock,
    pub(super) active: Option<Arc<Series>>,
    pub(super) queue_depth: Option<Arc<Series>>,
    pub(super) requests: Feed,
    pub(super) duration: Feed,
    pub(super) queue_time: Feed,
    pub(super) time_to_first_token: Feed,
    pub(super) time_per_token: Feed,
    pub(super) input_tokens: TokenCounter,
    pub(super) output_tokens: TokenCounter,
    batch_size: Feed,
    pub(super) torchserve: RequestMeters,
}

/// A token counter whose series is made on first use, as not every model has tokens.
#[derive(Debug)]
pub(super) struct TokenCounter {
    feed: Feed,
    token_type: &'static str,
    series: OnceLock<Option<Arc<Series>>>,
}

impl TokenCounter {
    #[inline]
    pub(super) fn add(&self, model: &str, count: u64) {
        if let Some(series) =
            self.series.get_or_init(|| self.feed.series(&[model, self.token_type]))
        {
            series.record(Amount::Number(count as f64));
        }
    }
}

impl Meters {
    fn new(inputs: &Inputs, model: &str) -> Self {
        let feed = |name: &str, labels: &[&str]| inputs.cache.feed(name, labels);
        let gen_ai =
            ["gen_ai.request.model", "gen_ai.operation.name", "gen_ai.provider.name", "error.type"];
        let tokens = |token_type| TokenCounter {
            feed: feed("model.token.usage", &["model", "gen_ai.token.type"]),
            token_type,
            series: OnceLock::new(),
        };
        Self {
            input_tokens: tokens("input"),
            output_tokens: tokens("output"),
            clock: inputs.clock.clone(),
            active: feed("model.active_requests", &["model"]).series(&[model]),
            queue_depth: feed("model.queue.depth", &["model"]).series(&[model]),
            requests: feed("model.requests", &["model", "outcome"]),
            duration: feed("gen_ai.server.request.duration", &gen_ai),
            queue_time: feed("model.queue.time", &["model"]),
            time_to_first_token: feed("gen_ai.server.time_to_first_token", &gen_ai),
            time_per_token: feed("gen_ai.server.time_per_output_token", &gen_ai),
            batch_size: feed("model.batch.size", &["model"]),
            torchserve: RequestMeters::new(feed),
        }
    }
}

impl Model {
    /// The model `name`, which should be the name that its load had.
    pub fn new(name: impl Into<String>) -> Self {
        let name = name.into();
        Self::with(Labels {
            label: kept_name(&name),
            name,
            version: "default".into(),
            operation: String::new(),
            provider: String::new(),
        })
    }

    /// Sets `gen_ai.operation.name`, such as `chat`, `text_completion` or `embeddings`.
    #[must_use]
    pub fn operation(self, operation: impl Into<String>) -> Self {
        Self::with(Labels { operation: operation.into(), ..self.labels().clone() })
    }

    /// Sets `gen_ai.provider.name`, which says whose service this is. It is otherwise left out.
    #[must_use]
    pub fn provider(self, provider: impl Into<String>) -> Self {
        Self::with(Labels { provider: provider.into(), ..self.labels().clone() })
    }

    /// Sets TorchServe's `model_version`, which is otherwise `default`.
    #[must_use]
    pub fn version(self, version: impl Into<String>) -> Self {
        Self::with(Labels { version: version.into(), ..self.labels().clone() })
    }

    fn with(labels: Labels) -> Self {
        let model = Self(Arc::new(ModelInner { labels, meters: OnceRunning::new() }));
        // An autoscaler should see an empty queue before the first request, and not a gap.
        model.meters();
        model
    }

    /// The model's name.
    pub fn name(&self) -> &str {
        &self.labels().name
    }

    pub(super) fn label(&self) -> &str {
        &self.labels().label
    }

    /// Counts a request as queued from now on.
    pub fn request(&self) -> Request {
        Request::queue(self.clone())
    }

    /// Starts each of `requests`, and records how many they are.
    pub fn batch<'a>(&self, requests: impl IntoIterator<Item = &'a mut Request>) -> Batch {
        let size = requests.into_iter().map(Request::start).count();
        let began = self.meters().map(|meters| {
            meters.batch_size.number(&[self.label()], size as f64);
            meters.clock.now()
        });
        Batch { model: self.clone(), began, in_model: None }
    }

    pub(super) fn labels(&self) -> &Labels {
        &self.0.labels
    }

    pub(super) fn meters(&self) -> Option<&Meters> {
        self.0.meters.get(|inputs| Meters::new(&inputs, self.label()))
    }
}

/// A batch in a worker's hands, from [`Model::batch`] until it is dropped.
///
/// Only TorchServe's metrics need it kept: the time in [`run`](Self::run) is `PredictionTime`, and
/// the rest of its life is `WorkerThreadTime`.
#[derive(Debug)]
pub struct Batch {
    model: Model,
    began: Option<Instant>,
    in_model: Option<Duration>,
}

impl Batch {
    /// Runs the model on the batch.
    pub fn run<R>(&mut self, predict: impl FnOnce() -> R) -> R {
        let Some(Meters { clock, .. }) = self.model.meters() else {
            return predict();
        };
        let start = clock.now();
        let result = predict();
        *self.in_model.get_or_insert_default() += clock.since(start);
        result
    }
}

impl Drop for Batch {
    fn drop(&mut self) {
        if let (Some(meters), Some(began), Some(in_model)) =
            (self.model.meters(), self.began, self.in_model)
        {
            let model = [self.model.label()];
            meters.torchserve.prediction_time.time(&model, in_model);
            meters
                .torchserve
                .worker_thread_time
                .time(&model, meters.clock.since(began).saturating_sub(in_model));
        }
    }
}
