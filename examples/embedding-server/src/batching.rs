//! The queue in front of the model. Whatever arrives during one batch makes up the next.

use anyhow::{Result, anyhow};
use tokio::sync::{mpsc, oneshot};
use warmline::metrics::{self, Gauge};
use warmline::serving::{Model, Request};

use crate::embedder::Embedder;

// `from_yaml!` makes the struct `EmbeddingInput`, whose one field is its label.
metrics::from_yaml!("metrics.yaml");

const MAX_QUEUED: usize = 256;
const MAX_BATCH: usize = 16;

#[derive(Clone, Debug)]
pub(crate) struct Queue {
    jobs: mpsc::Sender<Job>,
    model: Model,
}

#[derive(Debug)]
struct Job {
    text: String,
    /// Counts as queued until a batch takes it, and as cancelled if it is dropped.
    request: Request,
    reply: oneshot::Sender<Result<Vec<f32>>>,
    span: tracing::Span,
}

impl Queue {
    pub(crate) fn start(embedder: Embedder, model: Model) -> Result<Self> {
        let name = model.name();
        let worker = Worker {
            embedder,
            model: model.clone(),
            // TorchServe's dashboards expect this metric, which exists if the deployment declares
            // it.
            handler_time: metrics::gauge("HandlerTime", ["ModelName"])
                .ok()
                .map(|gauge| gauge.with([name])),
        };
        let (jobs, queued) = mpsc::channel(MAX_QUEUED);
        std::thread::Builder::new().name("model".into()).spawn(move || worker.run(queued))?;
        Ok(Self { jobs, model })
    }

    pub(crate) async fn embed(&self, text: String) -> Result<Vec<f32>> {
        let (reply, embedding) = oneshot::channel();
        let job =
            Job { text, request: self.model.request(), reply, span: tracing::Span::current() };
        if let Err(refused) = self.jobs.try_send(job) {
            refused.into_inner().request.fail();
            return Err(anyhow!("the queue is full"));
        }
        embedding.await?
    }
}

struct Worker {
    embedder: Embedder,
    model: Model,
    handler_time: Option<Gauge>,
}

impl Worker {
    fn run(&self, mut queued: mpsc::Receiver<Job>) {
        let mut jobs = Vec::new();
        while queued.blocking_recv_many(&mut jobs, MAX_BATCH) > 0 {
            jobs.retain(|job| !job.reply.is_closed());
            if !jobs.is_empty() {
                self.serve(std::mem::take(&mut jobs));
            }
        }
    }

    /// A batch belongs to many traces, so its span links to each.
    #[warmline::instrument(follows_from = jobs.iter().map(|job| &job.span))]
    fn serve(&self, mut jobs: Vec<Job>) {
        let mut batch = self.model.batch(jobs.iter_mut().map(|job| &mut job.request));
        let texts: Vec<_> = jobs.iter().map(|job| job.text.as_str()).collect();
        EmbeddingInput { model: self.model.name() }
            .add(texts.iter().map(|text| text.len()).sum::<usize>());

        let embeddings = batch.run(|| {
            let _timer = self.handler_time.as_ref().map(Gauge::start_timer);
            self.embedder.embed(&texts)
        });
        for (index, job) in jobs.into_iter().enumerate() {
            let embedding = match &embeddings {
                Ok(embeddings) => Ok(embeddings[index].clone()),
                Err(error) => Err(anyhow!("{error:#}")),
            };
            job.request.finish(&embedding);
            let _ = job.reply.send(embedding);
        }
    }
}
