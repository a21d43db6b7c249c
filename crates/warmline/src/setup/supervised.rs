//! Telemetry on behalf of a child, for `warmline run`.

use std::fmt;
use std::sync::Arc;

use warmline_core::tracker::Measure;

use super::role::Role;
use super::{Builder, Telemetry};
use crate::InitError;
use crate::inputs::Inputs;

/// The process that the telemetry is about.
pub struct Watched {
    /// The service's name, unless a variable gives one.
    pub command: String,
    /// Whether the child is TorchServe, and so has the port and the metric logs that
    /// `config.properties` names.
    pub is_torchserve: bool,
    /// Reads the counters of the child and its descendants.
    pub measure: Measure,
}

impl fmt::Debug for Watched {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Watched").field("command", &self.command).finish_non_exhaustive()
    }
}

#[derive(Debug)]
pub struct Supervision(Telemetry);

impl Supervision {
    /// Sets telemetry up, and fails on bad settings. The first load counts from now.
    pub fn start(builder: Builder, watched: Watched) -> Result<Self, InitError> {
        builder.start_as(Role::Supervisor(watched)).map(Self)
    }

    pub fn inputs(&self) -> &Arc<Inputs> {
        &self.0.wiring.inputs
    }

    /// Sends what is left, within the deadline. Other threads may still hold this.
    pub fn shut_down(&self) {
        self.0.shutdown();
    }
}
