//! Setting telemetry up.

use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use warmline_core::backend;
use warmline_core::spans::report_early_loads;
use warmline_core::sync::lock;

use super::role::{self, Role};
use super::wiring::Wiring;
use super::{Telemetry, install, recovery};
use crate::env::Env;
use crate::export::background::Background;
use crate::settings::{Choices, Settings};
use crate::{InitError, Mode};

/// Sets everything up from the environment: a `tracing` subscriber that also logs to standard
/// error, for the `log` crate too, the listener on `127.0.0.1:9464`, and OTLP if an endpoint is named.
///
/// `init` works inside any tokio runtime, or none. Keep the result until the program ends: dropping
/// it sends what is left.
///
/// ```no_run
/// fn main() -> Result<(), warmline::InitError> {
///     let _telemetry = warmline::init("embedder")?;
///     Ok(())
/// }
/// ```
pub fn init(service_name: impl Into<String>) -> Result<Telemetry, InitError> {
    builder().service_name(service_name).init()
}

/// Starts a set-up with settings made in code, or for a program with its own subscriber or server.
///
/// ```
/// use tracing_subscriber::prelude::*;
///
/// let telemetry = warmline::builder().service_name("embedder").build()?;
/// tracing_subscriber::registry()
///     .with(tracing_subscriber::fmt::layer())
///     .with(telemetry.layer())
///     .init();
/// let app: axum::Router = axum::Router::new().fallback_service(telemetry.routes());
/// # Ok::<(), warmline::InitError>(())
/// ```
pub fn builder() -> Builder {
    Builder(Choices::default())
}

/// Settings made in code. Each wins over its `WARMLINE_*` variable.
#[derive(Debug)]
#[must_use = "nothing is set up until `init` or `build` is called"]
pub struct Builder(pub(crate) Choices);

impl Builder {
    /// Names the service, unless `OTEL_SERVICE_NAME` or `OTEL_RESOURCE_ATTRIBUTES` does. The
    /// default is the command's name.
    pub fn service_name(mut self, name: impl Into<String>) -> Self {
        self.0.service_name = Some(name.into());
        self
    }

    /// Serves our routes on an address such as `0.0.0.0:9464`, or nowhere for `off`.
    pub fn listen(mut self, address: impl Into<String>) -> Self {
        self.0.listen = Some(address.into());
        self
    }

    /// Reads the metric declarations from this file.
    pub fn metrics_config(mut self, path: impl Into<PathBuf>) -> Self {
        self.0.metrics_config = Some(path.into());
        self
    }

    /// Takes this text as the metrics file, unless a setting names another. Give it the `YAML` of
    /// [`from_yaml!`](crate::metrics::from_yaml), so that the file's views apply too.
    pub fn default_metrics(mut self, yaml: impl Into<String>) -> Self {
        self.0.default_declarations = Some(yaml.into());
        self
    }

    /// Reads TorchServe's `config.properties`, and takes on TorchServe's defaults.
    pub fn ts_config(mut self, path: impl Into<PathBuf>) -> Self {
        self.0.ts_config = Some(path.into());
        self
    }

    /// Chooses where metrics come out, beside OTLP.
    pub fn metrics_mode(mut self, mode: Mode) -> Self {
        self.0.mode = Some(mode);
        self
    }

    /// Declares an unknown metric on first sight, where it would be an error.
    pub fn auto_detect(mut self, on: bool) -> Self {
        self.0.auto_detect = Some(on);
        self
    }

    /// Puts the metric logs in this folder, in place of `logs`.
    pub fn log_dir(mut self, folder: impl Into<PathBuf>) -> Self {
        self.0.log_dir = Some(folder.into());
        self
    }

    /// Writes what `/metrics` would say to this file at exit.
    pub fn metrics_out(mut self, path: impl Into<PathBuf>) -> Self {
        self.0.metrics_out = Some(path.into());
        self
    }

    /// Keeps the start-up report in this file, up to date with each phase.
    pub fn report_out(mut self, path: impl Into<PathBuf>) -> Self {
        self.0.report_out = Some(path.into());
        self
    }

    /// Whether the first loads count from the start of the process, as they do by default. Turn it
    /// off in a server that loads on demand.
    pub fn boot(mut self, on: bool) -> Self {
        self.0.boot = Some(on);
        self
    }

    /// Whether each load's waterfall is printed to standard error, as it is by default.
    pub fn waterfall(mut self, on: bool) -> Self {
        self.0.waterfall = Some(on);
        self
    }

    /// Whether each finished phase and load, and each warning, is a `tracing` event with the target
    /// `warmline`, in place of text on standard error. It suits JSON logs.
    pub fn log_events(mut self, on: bool) -> Self {
        self.0.log_events = Some(on);
        self
    }

    /// Makes `/ready` wait for all of these models, and for no other. By default any one will do.
    pub fn required_models(mut self, models: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.0.required_models = Some(models.into_iter().map(Into::into).collect());
        self
    }

    /// Whether CPU, memory, disk and GPUs are measured, as they are by default.
    pub fn host_metrics(mut self, on: bool) -> Self {
        self.0.host_metrics = Some(on);
        self
    }

    /// Limits how long shutdown takes in all. The default is two seconds.
    pub fn shutdown_timeout(mut self, timeout: Duration) -> Self {
        self.0.shutdown_timeout = Some(timeout);
        self
    }

    /// Sets everything up as [`init`](crate::init) does.
    pub fn init(self) -> Result<Telemetry, InitError> {
        let env = Env::of_process();
        self.start(&env, Role::Program, |wiring, settings| {
            install::everything(wiring, settings, &env)
        })
    }

    /// Sets up metrics and exporting, and leaves the rest to the program: it installs no subscriber
    /// and none of OTel's globals, and listens only on an address that code or a variable gave.
    ///
    /// Add [`Telemetry::layer`] to your subscriber, or no load is seen.
    pub fn build(self) -> Result<Telemetry, InitError> {
        self.start_as(Role::Embedded)
    }

    pub(super) fn start_as(self, role: Role) -> Result<Telemetry, InitError> {
        self.start(&Env::of_process(), role, |_, _| Ok(()))
    }

    fn start(
        self,
        env: &Env,
        role: Role,
        install: impl FnOnce(&Wiring, &Settings) -> Result<(), InitError>,
    ) -> Result<Telemetry, InitError> {
        static STARTING: Mutex<()> = Mutex::new(());
        let _one_at_a_time = lock(&STARTING);
        if backend::global().is_some() {
            return Err(InitError::AlreadyInitialized);
        }
        let (settings, wiring) = role.set_up(self.0, env)?;
        let settings = Arc::new(settings);
        let (background, mut started) =
            Background::start(wiring.exports.clone(), settings.clone())?;
        let earlier_loads = std::mem::take(&mut started.earlier_loads);
        let telemetry = Telemetry::new(wiring, background, started, &settings);
        install(&telemetry.wiring, &settings)?;

        // Nothing fails from here on, so a hand-off, which can be claimed only once, is not wasted.
        let inputs = &telemetry.wiring.inputs;
        role::continue_load(inputs, env);
        for load in earlier_loads.into_iter().filter_map(recovery::killed_start) {
            inputs.tracker.recover(load);
        }
        report_early_loads(telemetry.wiring.exports.metrics.drops());
        backend::set_global(telemetry.wiring.inputs.clone());
        Ok(telemetry)
    }
}
