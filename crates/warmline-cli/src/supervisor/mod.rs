//! The owner of a child's start-up and metrics, under `warmline run`. `run` runs the child, and
//! passes on what it says.

mod clients;
pub(crate) mod loads;
mod matching;
mod memory;
mod metric_intake;
mod runners;
mod tag_reader;

use std::sync::{Arc, Mutex, MutexGuard, OnceLock};

pub(crate) use tag_reader::{TagReader, has_a_tag};
use warmline::__private::declarations::Section;
use warmline::__private::drops::Reason;
use warmline::__private::setup::{Supervision, Watched};
use warmline::__private::store::Registry;
use warmline::__private::sync::lock;
use warmline::__private::tracker::LoadView;
use warmline::__private::wire;
use warmline::{Builder, InitError};

use self::loads::Loads;
use crate::profile::Candidates;
use crate::python::{Hook, LiveSteps};
use crate::stacks::Sampler;

/// Telemetry on behalf of a child. Its first load begins now.
#[derive(Debug)]
pub(crate) struct Supervisor {
    loads: Arc<Mutex<Loads>>,
    watches_torchserve: bool,
    telemetry: Supervision,
    sampler: OnceLock<Arc<Sampler>>,
}

impl Supervisor {
    /// Sets telemetry up, and fails on bad settings. `model` is the name that the user gave.
    pub(crate) fn start(
        builder: Builder,
        child: Watched,
        model: Option<String>,
        has_probe: bool,
    ) -> Result<Self, InitError> {
        let (command, watches_torchserve) = (child.command.clone(), child.is_torchserve);
        let telemetry = Supervision::start(builder, child)?;
        crate::watch::start(&telemetry.inputs().tracker);
        let loads = Loads::new(telemetry.inputs().clone(), model, command, has_probe);
        Ok(Self {
            loads: Arc::new(Mutex::new(loads)),
            watches_torchserve,
            telemetry,
            sampler: OnceLock::new(),
        })
    }

    /// The first load's span, for the child's `TRACEPARENT`.
    pub(crate) fn traceparent(&self) -> String {
        wire::traceparent(self.loads().first_ids)
    }

    pub(crate) fn view(&self) -> LoadView {
        LoadView::of(&self.telemetry.inputs().tracker)
    }

    /// What the Python client needs to stand in for TorchServe's cache, as JSON.
    pub(crate) fn client_settings(&self) -> String {
        let metrics = self.telemetry.inputs().cache.metrics();
        let declared = metrics.iter().map(|metric| &metric.profile.declaration);
        let declared =
            declared.filter(|metric| matches!(metric.section, Section::Model | Section::Plain));
        let entries: Vec<_> = declared
            .map(|metric| (&metric.name, metric.kind.key(), &metric.unit, &metric.dimensions))
            .collect();
        serde_json::json!({"model": self.loads().default_model(), "metrics": entries}).to_string()
    }

    /// A reader for the child's standard output or error. The two share their open phases.
    pub(crate) fn output(&self) -> TagReader {
        // TorchServe's frontend quotes its workers' lines in its own.
        TagReader::new(
            self.telemetry.inputs(),
            &self.loads,
            loads::OUTPUT,
            !self.watches_torchserve,
        )
    }

    /// A reader for one connection to our socket. Dropping it fails the phases that it left open.
    pub(crate) fn connection(&self, process: Option<u32>) -> TagReader {
        let id = self.loads().new_sender();
        let mut source = TagReader::new(self.telemetry.inputs(), &self.loads, id, true);
        source.author.process = process;
        source
    }

    /// Reads the child's log from now on, by one of these profiles.
    pub(crate) fn read_log_by(&self, profiles: Candidates) {
        self.loads().read_log_by(profiles);
    }

    /// Adds what this hook finds to the loads.
    pub(crate) fn watch_python(&self, hook: Hook) {
        hook.count_losses_in(self.telemetry.inputs().clone());
        let (hook, tracker) = (Arc::new(hook), &self.telemetry.inputs().tracker);
        let live = LiveSteps { hook: Arc::downgrade(&hook), tracker: Arc::downgrade(tracker) };
        tracker.infer_by(Arc::new(live));
        self.loads().python = Some(hook);
    }

    /// Samples the child's stacks while a load is open. Call it after [`Self::watch_python`].
    pub(crate) fn sample_stacks(&self, stall_after: std::time::Duration) -> std::io::Result<()> {
        let sampler = Sampler::start(&self.telemetry.inputs().tracker, stall_after)?;
        self.sampler.get_or_init(|| sampler);
        Ok(())
    }

    /// Starts the thread that ends the loads which only time can settle.
    pub(crate) fn keep_time(&self) -> std::io::Result<()> {
        let loads = Arc::downgrade(&self.loads);
        let tick = move || {
            while let Some(pause) = loads.upgrade().map(|loads| lock(&loads).tick()) {
                std::thread::park_timeout(pause);
            }
        };
        let ticker = std::thread::Builder::new().name("loads".into()).spawn(tick)?;
        self.loads().ticker = Some(ticker.thread().clone());
        Ok(())
    }

    /// Locks the loads, to report the log, the probe, the request or the child's end to them.
    pub(crate) fn loads(&self) -> MutexGuard<'_, Loads> {
        lock(&self.loads)
    }

    /// The child has been passed a signal to stop, so a worker that leaves now has not failed.
    pub(crate) fn told_to_stop(&self) {
        self.sampler.get().into_iter().for_each(|sampler| sampler.told_to_stop());
        self.loads().told_to_stop = true;
    }

    /// Sends what is left, within the deadline. Other threads may still hold the supervisor.
    pub(crate) fn shut_down(&self) {
        self.telemetry.shut_down();
    }

    /// Counts output that was passed through, but that we were too far behind to read.
    pub(crate) fn output_unread(&self, bytes: u64) {
        let drops = self.telemetry.inputs().cache.drops();
        drops.report(Reason::OutputUnread, bytes as usize, || {
            "fell behind the server's output and skipped some, so steps or metrics may be missing"
        });
    }

    /// Counts a piece of the child's output that could not be passed through.
    pub(crate) fn output_lost(&self, error: &std::io::Error) {
        let drops = self.telemetry.inputs().cache.drops();
        drops.report(Reason::WriteFailed, 1, || {
            format!("cannot pass the child's output on: {error}")
        });
    }
}
