//! A process's place among others, and what follows from it for its settings and its loads.

use std::sync::Arc;

use warmline_core::clock::Clock;
use warmline_core::drops::Drops;
use warmline_core::tracker::Origin;
use warmline_core::{console, uplink, usage};

use super::wiring::{ProcessContext, Wiring};
use super::{Watched, resource};
use crate::env::Env;
use crate::inputs::Inputs;
use crate::settings::{Choices, Listen, Settings};
use crate::wire::handoff::{self, Handoff};
use crate::wire::{SOCKET_VARIABLE, parse_traceparent};
use crate::{InitError, Mode};

pub(crate) enum Role {
    /// A program that leaves everything to us.
    Program,
    /// A program with its own subscriber or server.
    Embedded,
    /// `warmline run`.
    Supervisor(Watched),
}

impl Role {
    pub(crate) fn set_up(
        self,
        mut choices: Choices,
        env: &Env,
    ) -> Result<(Settings, Wiring), InitError> {
        let (clock, drops) = (Clock::System, Arc::<Drops>::default());
        // First, as anything below may warn.
        let log_events = choices.log_events.or(env.flag("WARMLINE_LOG_EVENTS")?).unwrap_or(false);
        choices.log_events = Some(log_events && !matches!(self, Self::Supervisor(_)));
        console::warn_by_events(choices.log_events == Some(true));
        let pipeline = std::mem::take(&mut choices.pipeline);
        let is_supervisor = matches!(self, Self::Supervisor(_));
        let socket = env.text(SOCKET_VARIABLE).filter(|_| !is_supervisor);
        let uplink = socket.and_then(|path| uplink::connect(&path, drops.clone()));
        let is_embedded = matches!(self, Self::Embedded);
        if uplink.is_some() {
            // The supervisor measures the host, and has the port and logs that a shared file names.
            choices.is_supervised = true;
            choices.host_metrics.get_or_insert(false);
            choices.leaves_torchserves_outputs = true;
        }
        let (origin, measure) = match self {
            Self::Supervisor(Watched { command, is_torchserve, measure }) => {
                choices.leaves_torchserves_outputs = is_torchserve;
                choices.is_supervisor = true;
                choices.service_name = Some(command);
                (Origin { at: clock.now(), usage: measure() }, measure)
            }
            _ => (usage::origin(&clock), Box::new(usage::of_process) as _),
        };

        let mut settings = Settings::resolve(choices, env)?;
        let is_served_elsewhere = settings.otel.leaves_metrics || uplink.is_some();
        match settings.listen {
            Listen::Default(_) if is_embedded => settings.listen = Listen::Off,
            Listen::Default(_) | Listen::Wanted(_) if is_served_elsewhere => {
                settings.listen = Listen::Off
            }
            _ => {}
        }
        let exports_metrics = settings.listen != Listen::Off
            || settings.otel.metrics.is_some()
            || settings.otel.leaves_metrics
            || settings.metrics_out.is_some()
            || settings.mode != Mode::Prometheus;
        if uplink.is_some()
            && !is_embedded
            && !exports_metrics
            && settings.declarations.counts().0 > 0
        {
            console::warn(
                "under `warmline run`, a Rust child's own metrics need OTLP, or WARMLINE_LISTEN of its own",
            );
        }
        let is_supervised = uplink.is_some();
        let origin = (settings.boot && !is_supervised).then_some(origin);
        let exports_spans = settings.otel.traces.is_some()
            || settings.otel.leaves_spans
            || !pipeline.span_processors.is_empty();
        let mut resource = resource::of_place(env);
        // A supervisor's telemetry is about its child, which has not started yet.
        if !is_supervisor {
            resource.extend(resource::of_process());
        }
        let process = ProcessContext {
            clock,
            origin,
            measure,
            resource,
            exports_spans,
            uplink,
            drops,
            pipeline,
        };
        let wiring = Wiring::new(&settings, process)?;

        if let (Some(log), true) = (&wiring.log, is_supervisor) {
            log.enable_backpressure();
        }
        Ok((settings, wiring))
    }
}

/// Goes on with the load that a supervisor or a launcher has begun, if there is one.
pub(super) fn continue_load(inputs: &Inputs, env: &Env) {
    let tracker = &inputs.tracker;
    let is_supervised = inputs.outputs.is_none();
    if is_supervised {
        if let Some(ids) = env.text("TRACEPARENT").and_then(|text| parse_traceparent(&text)) {
            tracker.reserve_ids(ids);
        }
    } else if let Some(value) = env.text(handoff::VARIABLE) {
        match Handoff::claim(&value, tracker.clock().wall()) {
            Ok((load, after)) => tracker.take_over(load, after),
            Err(why) => console::warn(format!("ignoring {}: {why}", handoff::VARIABLE)),
        }
    }
}
