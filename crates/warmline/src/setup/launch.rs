//! Handing a load from a launcher to the server that it starts.

use std::io;
use std::process::Command;

use tracing::Span;
use warmline_core::drops::Reason;
use warmline_core::spans::Tracking;
use warmline_core::store::Registry;

use crate::inputs::Inputs;
use crate::wire::handoff::{Handoff, VARIABLE};

/// Spawns `command`, and hands it the load that is under way.
///
/// The child's first load continues this one: one trace, with this process's phases in its
/// waterfall and metrics, and a total from this process's start. The child records the load, and
/// this process's guard or function then ends nothing. Phases that are open here end now.
///
/// The child also takes over our listener's port and the output files, unless `command` sets its
/// own `WARMLINE_*` variables for them. If the spawn fails, all stays here. If the child dies before
/// it calls `init`, the load is never recorded.
///
/// ```no_run
/// #[warmline::instrument(load = model)]
/// fn launch(model: &str) -> std::io::Result<std::process::Child> {
///     // download(model)?;
///     warmline::hand_off(std::process::Command::new("server").arg(model))
/// }
/// ```
pub fn hand_off<C: Spawn>(command: &mut C) -> io::Result<C::Child> {
    let Some(inputs) = Inputs::current() else {
        return command.spawn();
    };
    let tracker = &inputs.tracker;
    let inside = Tracking::innermost(&Span::current()).filter(|&key| tracker.is_open(key));
    let Some(under_way) = tracker.begin_hand_off(inside.map(|key| key.load)) else {
        return command.spawn();
    };
    let Some(outputs) = &inputs.outputs else {
        // `warmline run` owns the load, and the child will report to it as we did.
        return command.spawn().inspect(|_| tracker.finish_hand_off(&under_way));
    };

    let mut handoff = Handoff::new(&under_way.timeline, under_way.after);
    let (value, left_out) = handoff.encode();
    if left_out > 0 {
        inputs.cache.drops().report(Reason::SpanLimit, left_out, || {
            format!("{left_out} phases don't fit in the hand-off")
        });
    }
    let lacks =
        |name| command.as_std().get_envs().all(|(set, value)| set != name || value.is_none());
    let lent = outputs.lend(lacks);
    let load = [(VARIABLE, value.into()), ("TRACEPARENT", handoff.traceparent().into())];
    let variables: Vec<_> = lent.variables().chain(load).collect();
    command.as_std().envs(variables.iter().cloned());
    let child = command.spawn();
    // A command can be spawned again, and these variables are for one child.
    for (name, _) in variables {
        command.as_std().env_remove(name);
    }
    match &child {
        Ok(_) => tracker.finish_hand_off(&under_way),
        Err(_) => {
            handoff.cancel();
            outputs.take_back(lent);
        }
    }
    child
}

/// A `Command` of the standard library, or tokio's with the `tokio-process` feature.
pub trait Spawn: sealed::Sealed {
    /// The child that it starts.
    type Child;

    #[doc(hidden)]
    fn as_std(&mut self) -> &mut Command;

    #[doc(hidden)]
    fn spawn(&mut self) -> io::Result<Self::Child>;
}

mod sealed {
    pub trait Sealed {}
}

impl sealed::Sealed for Command {}

impl Spawn for Command {
    type Child = std::process::Child;

    fn as_std(&mut self) -> &mut Command {
        self
    }

    fn spawn(&mut self) -> io::Result<Self::Child> {
        Command::spawn(self)
    }
}

#[cfg(feature = "tokio-process")]
impl sealed::Sealed for tokio::process::Command {}

#[cfg(feature = "tokio-process")]
impl Spawn for tokio::process::Command {
    type Child = tokio::process::Child;

    fn as_std(&mut self) -> &mut Command {
        self.as_std_mut()
    }

    fn spawn(&mut self) -> io::Result<Self::Child> {
        tokio::process::Command::spawn(self)
    }
}
