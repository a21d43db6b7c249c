//! Loads and phases as `tracing` spans: the guards that make them, and the layer that tracks them.

mod current;
mod describe;
mod fields;
mod filter;
mod guard;
mod layer;
mod site;
mod tracking;
mod untracked;

pub use current::{annotate, load, phase, progress, ready, step};
pub use describe::FOREIGN_TRACE;
pub use filter::{StartUpFilter, is_start_up, takes_filters};
pub use guard::Guard;
pub use layer::LoadLayer;
pub use site::Parent;
pub(crate) use tracking::OnLoad;
pub use tracking::{SpanExport, Tracking};
pub use untracked::report_early_loads;

/// The field that makes a span a load. Its value is the model.
pub const LOAD_FIELD: &str = "warmline.load";
/// The field that makes a span a phase. Its value is the phase.
pub const PHASE_FIELD: &str = "warmline.phase";
/// A field with no value, which marks a span as a guard's.
pub const GUARD_FIELD: &str = "warmline.guard";
/// Gives a span a name that is not known at compile time, in any tracing-opentelemetry.
const NAME_FIELD: &str = "otel.name";
