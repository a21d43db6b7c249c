//! What a library needs to report its start-up steps and its metrics. A program uses the `warmline`
//! crate, which has all of this at the same paths, and also exports it.
//!
//! ```
//! use warmline_core::metrics::{Counter, Static};
//!
//! static FETCHED: Static<Counter, 1> = Static::counter("hub.fetched", "By", ["source"]);
//!
//! #[warmline_core::instrument(phase = "download")]
//! fn download() -> std::io::Result<()> {
//!     FETCHED.add(["hub"], 91_000_000);
//!     Ok(())
//! }
//! # download().unwrap();
//! ```
//!
//! In a program that doesn't set warmline up, the attribute makes an ordinary `tracing` span, and
//! the metric records nothing. A program that keeps its own telemetry, on any version of
//! OpenTelemetry, can track loads with this crate alone: see [`layer`] and [`ready`].
//!
//! # Stability
//!
//! Code written against this crate keeps working in later releases, except for items that are
//! hidden from these docs.

#![warn(missing_docs)]
#![cfg_attr(
    not(test),
    warn(clippy::unwrap_used, clippy::expect_used, clippy::panic, clippy::print_stderr)
)]

pub mod metrics;

mod ansi;
// The hidden modules are for the `warmline` crate and command.
#[doc(hidden)]
pub mod backend;
#[doc(hidden)]
pub mod clock;
#[doc(hidden)]
pub mod console;
#[doc(hidden)]
pub mod drops;
mod finished;
#[doc(hidden)]
pub mod ids;
mod instrument;
#[doc(hidden)]
pub mod render;
#[doc(hidden)]
pub mod secrets;
#[doc(hidden)]
pub mod spans;
mod standalone;
#[doc(hidden)]
pub mod store;
mod stripes;
#[doc(hidden)]
pub mod sync;
#[doc(hidden)]
pub mod text;
#[doc(hidden)]
pub mod timeline;
#[doc(hidden)]
pub mod tracker;
#[doc(hidden)]
pub mod uplink;
#[doc(hidden)]
pub mod usage;

pub use finished::{FinishedLoad, FinishedPhase};
#[doc(inline)]
pub use spans::{Guard, annotate, load, phase, progress, ready, step};
pub use standalone::{LayerBuilder, layer, metrics_text};
#[doc = include_str!("instrument/attribute.md")]
pub use warmline_macros::instrument;

#[doc(hidden)]
pub use warmline_declarations::SCOPE;

/// What our macros expand to.
#[doc(hidden)]
pub mod __macro {
    pub use warmline_declarations::Section;
    pub use {tracing, tracing_core};

    pub use crate::__startup_site as startup_site;
    pub use crate::instrument::{Call, Site, Timing, probe};
    pub use crate::secrets::redacted;
    pub use crate::spans::Parent;
}
